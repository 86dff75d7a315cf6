"""`make fuzz`: coverage-guided bytes into every reader. Only a result or an ElmoError may come out.

The first byte chooses the reader, and the second the file's name. Arguments go to libFuzzer.
"""

import logging
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

sys.path.append(str(Path(__file__).parents[1]))
from helpers import labelled

with atheris.instrument_imports(include=["elmo_cli"]):
    from elmo_cli.api.types import TaskName
    from elmo_cli.config import gather
    from elmo_cli.documents.files import open_source, read_documents
    from elmo_cli.documents.rows.records import record_of
    from elmo_cli.documents.running import running_text
    from elmo_cli.documents.source import Layout
    from elmo_cli.errors import ElmoError
    from elmo_cli.tasks.datasets import examples_of, labelled_examples, read_gold
    from elmo_cli.tasks.kind import kind_named
    from elmo_cli.tasks.vocabulary import Vocabulary, read_vectors
    from elmo_cli.tokens.words import SPLITS

    TASKS = [kind_named(name) for name in TaskName.__args__]

NAMES = ["a.txt", "a.csv", "a.tsv", "a.jsonl", "a.conll", "a.conllu", "a.fasta"]
SEEDS = [
    labelled.as_conll(labelled.tagged(2)),
    labelled.as_csv(labelled.classified(5)),
    labelled.as_csv(labelled.paired(3), "premise,hypothesis,label").replace(",", "\t"),
    labelled.roles(2),
    labelled.as_jsonl(labelled.questions(1)),
    labelled.as_jsonl(labelled.documents(1)),
    labelled.as_jsonl({"words": words, "tags": tags} for words, tags in labelled.tagged(2)),
    '{"words": ["a", "b"], "frames": [{"predicate": {"start_word": 0, "end_word": 1}, "arguments": []}]}',
    '{"data": [{"paragraphs": [{"context": "a b", "qas": [{"question": "c", "answers": [{"text": "a"}]}]}]}]}',
    "#begin document (d); part 0\nd 0 0 a (1|(2)\nd 0 1 b 1)\n\n#end document\n",
    "# text = du\n1-2\tdu" + "\t_" * 8 + "\n1\tde\t_\tADP" + "\t_" * 6 + "\n\n",
    'sep=;\ntitle;\ntext;label\n"a\n""b""";x\nc;y\n',
    "__label__a one\n__label__b two\n",
    ">one\nMKVLA\n",
    "2 2\na 0.5 1\nb 1 2\n",
    "width = 3\nfilters = [[1, 2]]\npace = [[0, 1]]\n",
]


def labelled_reader(kind):
    def read(path):
        with suppress(ElmoError):
            documents = read_documents(open_source(path, streamed=True), kind.wanted())[0]
            list(examples_of(kind, documents, Vocabulary.of([]).splitter(True)))
        examples = labelled_examples(kind, read_gold(kind, [open_source(path)]).documents, SPLITS["unicode"])
        schema = kind.schema(examples, "a", Layout())
        return [record_of(d, kind.annotation) for e in examples if e.is_blank for d in kind.annotate(e, None, schema)]

    return read


READERS = [
    *map(labelled_reader, TASKS),
    lambda path: "".join(running_text(path, None, Layout())).encode(),
    lambda path: read_vectors(Vocabulary.of([]), path, None),
    lambda path: gather(str(path)),
]


def one(data):
    if len(data) > 1:
        (path := FOLDER / NAMES[data[1] % len(NAMES)]).write_bytes(data[2:])
        with suppress(ElmoError):
            READERS[data[0] % len(READERS)](path)


if __name__ == "__main__":
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        (seeds := FOLDER / "seeds").mkdir()
        for reader in range(len(READERS)):
            for number, seed in enumerate(SEEDS):
                (seeds / f"{reader}-{number}").write_bytes(bytes([reader, 0]) + seed.encode())
        atheris.Setup([*sys.argv, str(seeds), "-max_len=1000", "-timeout=20"], one)
        atheris.Fuzz()
