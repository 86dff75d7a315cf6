"""Raw text for self-training: a random sample of it, in examples like the labelled ones."""

import heapq
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from elmo_cli.documents.document import Document, Tally, from_words
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.formats.memory import Texts
from elmo_cli.documents.lines import files_in
from elmo_cli.documents.source import Input, Layout, Rows
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import checks
from elmo_cli.tasks.datasets import Examples
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.folder import Fitted

_MAX_CHARACTERS = 4_000_000  # about 700,000 words, whose states take a gigabyte or two of disk


def _sample(documents: Iterable[Document], seed: int) -> list[Document]:
    """In random order, and in memory that does not grow with the file."""
    generator, heap, size, count = random.Random(seed), list[tuple[float, int, int, Document]](), 0, 0
    for count, document in enumerate(documents, 1):
        length = len(document.text) + (len(document.second.text) if document.second else 0)
        heapq.heappush(heap, (generator.random(), count, length, replace(document, fields={}, group="")))
        size += length
        while size > _MAX_CHARACTERS and len(heap) > 1:
            size -= heapq.heappop(heap)[2]
    if count > len(heap):
        log.warning(f"Of the {count:,} unlabelled texts, {len(heap):,} are taken at random: more would not be used.")
    return [document for *_, document in sorted(heap)]


def _sentences(document: Document) -> Iterator[Document]:
    start = 0
    for length in document.sentence_lengths():
        yield replace(from_words(document.words[start : (start := start + length)]), place=document.place)


def segmented(task: Fitted, raw: Examples, dev: Examples, backend: Backend) -> Examples:
    """A parser's examples, in random order, once its segmenter can cut the texts into sentences."""
    assert task.segmenter
    texts = (part.whole for example in raw if (part := example.documents[0].part) and part.is_last)
    kept = _without_dev(task.kind.examples(task.segmenter.segment(texts, backend)), checks.digests(dev))
    random.Random(task.settings.seed).shuffle(kept)
    return kept


def _without_dev(sentences: Iterable[Example[object]], held: frozenset[str]) -> Examples:
    kept = Examples()
    with Tally() as tally:
        for example in sentences:
            if checks.digest(example.documents[0]) in held:
                tally.add("unlabelled sentences that are also dev examples, left out", example.place)
            else:
                kept.append(example)
    return kept


def _read(task: Fitted, given: Input | Texts, layout: Layout, encoding: str | None) -> Iterator[Document]:
    if isinstance(given, Texts):
        name, documents = given.name, given.documents(task.wanted)
    else:
        source = open_source(given, encoding=encoding, streamed=True)
        if source.format in ("csv", "json", "doccano"):  # the flags name columns, and raw text has none
            source = replace(source, layout=Layout(text=layout.text, header=layout.header))
        name, documents = source.name, read_documents(source, task.wanted._replace(usual=task.columns))[0]
    document = None
    for document in (document for document in documents if document.text.strip()):
        yield document
    if document is None:
        raise ElmoError(f"{name} is empty, so --unlabelled has nothing to learn from. Give raw text.")


def read_unlabelled(
    task: Fitted, inputs: Sequence[Input | Texts], layout: Layout, encoding: str | None, dev: Examples
) -> Examples:
    """Any labels in the files are ignored. Texts that are among the `dev` examples are left out."""
    each = [own for given in inputs for own in ([given] if isinstance(given, Rows | Texts) else files_in([given]))]
    documents = (document for given in each for document in _read(task, given, layout, encoding))
    kept, held = list[Document](), checks.digests(dev)
    with Tally() as tally:
        for raw in _sample(documents, task.settings.seed):
            document = raw if task.kind.annotation == "trees" else raw.split(task.splitter)
            is_cut = task.kind.annotation in ("tags", "frames") and not raw.words and checks.digest(raw) not in held
            for part in _sentences(document) if is_cut else [document]:
                if checks.digest(part) in held:
                    tally.add("unlabelled texts that are also dev examples, left out", part.place)
                else:
                    kept.append(part)
    has_words = task.kind.annotation != "trees"  # a parser's texts are not split yet
    if not (
        examples := [
            example for example in _without_dev(task.kind.examples(kept), held) if not (example.is_blank and has_words)
        ]
    ):
        raise ElmoError("All the unlabelled text is also among the dev examples. Give other text to --unlabelled.")
    return examples
