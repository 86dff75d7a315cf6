"""Using a fitted task: the work of `elmo predict` and of `elmo eval TASK`."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from elmo_cli import storage
from elmo_cli.documents.annotations import record_of
from elmo_cli.documents.document import Document, Place, Record, joined, with_words_of
from elmo_cli.documents.files import open_source, read_documents, writer_for
from elmo_cli.documents.formats.conllu import tag_column
from elmo_cli.documents.formats.memory import document_of, is_table, rows_of
from elmo_cli.documents.source import Input, Layout, Source, Wanted
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import checks
from elmo_cli.tasks.datasets import Examples, examples_of, read_labelled
from elmo_cli.tasks.example import Example, count_documents
from elmo_cli.tasks.folder import Fitted
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.parse.running_text import raw_paragraphs
from elmo_cli.tasks.parse.score import compare as compare_trees
from elmo_cli.tasks.states import States
from elmo_cli.tokens.splitter import Splitter

_CHUNK_WORDS = 9000  # the states of two chunks are held at once

Advance = Callable[[int], None]  # is called with the number of words that were just done


def _chunks(examples: Iterable[Example[object]]) -> Iterator[Examples]:
    """An article stays in one chunk, since each of its sentences needs the states of all."""
    chunk, words = [], 0
    for example in examples:
        chunk.append(example)
        words += example.size + 1
        if words >= _CHUNK_WORDS and not (example.article and example.article[-1] is not example.documents[0]):
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk


def _predictions(
    task: Fitted, examples: Iterable[Example[object]], backend: Backend, batch_size: int, advance: Advance
) -> Iterator[tuple[Example[object], object]]:
    def work(chunk: Examples, backend: Backend) -> tuple[Examples, Sequence[object]]:
        with closing(States(task.model, task.layers)) as states:
            states.add_examples(chunk, backend, task.settings.document_context)
            return chunk, task.network.predict(chunk, states, backend, batch_size)

    for chunk, predictions in backend.overlap(work, _chunks(examples), ahead=2):
        advance(sum(example.size for example in chunk))
        yield from zip(chunk, predictions, strict=True)


def predict(
    task: Fitted,
    documents: Iterable[Document],
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
) -> Generator[Document, None, None]:
    """Each document with its prediction, in order."""
    documents = task.segmenter.segment(documents, backend) if task.segmenter else _warning_of_raw_text(task, documents)
    pairs = _predictions(task, examples_of(task.kind, documents, task.splitter), backend, batch_size, advance)
    yield from joined(document for pair in pairs for document in task.kind.annotate(*pair, task.schema))


def _warning_of_raw_text(task: Fitted, documents: Iterable[Document]) -> Iterator[Document]:
    must_warn = isinstance(task.splitter, Splitter) and task.splitter.is_approximate
    for document in documents:
        if must_warn and document.text and not document.words:
            must_warn = False
            log.warning(
                "In the training file, spaces do not mark where words end. Raw text is split by matching its words, "
                'so others may be cut wrongly. To be exact, give the words, as in {"words": ["...", "..."]}.'
            )
        yield document


def records_of(task: Fitted, documents: Iterable[Document]) -> list[Record]:
    return [record_of(document, task.kind.annotation) for document in documents]


def score_of(
    task: Fitted,
    examples: Sequence[Example[Any]],
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
    gold_words: bool = False,
) -> Score:
    """A parser starts from the raw text, unless it is given the `gold_words`."""
    if task.segmenter and not gold_words:
        parsed = predict(task, raw_paragraphs(examples), backend, batch_size, advance)
        found = [tree for document in parsed for tree in document.trees or ()]
        return compare_trees([example.gold for example in examples], found, task.schema)
    predictions = [prediction for _, prediction in _predictions(task, examples, backend, batch_size, advance)]
    return task.kind.score(examples, predictions, task.schema)


def evaluate(
    task: Fitted,
    paths: Iterable[Input],
    layout: Layout,
    encoding: str | None,
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
    gold_words: bool = False,
) -> dict[str, Any]:
    if gold_words and not task.segmenter:
        raise ElmoError(f"--gold-words is for a parser, and this task is {task.kind.name}. Leave it out.")
    sources = (open_source(path, layout, encoding) for path in paths)
    examples = [e for s in sources for e in read_labelled(task.kind, s, task.splitter, task.columns, task.schema)[0]]
    checks.warn_of_overlap(examples, task.trained_on)
    checks.warn_of_overlap(examples, task.unlabelled, "the unlabelled text")
    score = score_of(task, examples, backend, batch_size, advance, gold_words)
    words = sum(example.size for example in examples)
    return {"task": task.kind.name, **score.as_dict(), "examples": count_documents(examples), "words": words}


def read_inputs(task: Fitted, source: Source) -> Iterator[Document]:
    """Raw text, or any format that the task is fitted from, with or without its labels."""
    document = None
    for document in read_documents(source, task.kind.wanted._replace(usual=task.columns))[0]:
        yield document
    if document is None:
        raise source.no_examples()


def at_spaces(documents: Iterable[Document]) -> Iterator[Document]:
    """For text whose words have spaces between them already."""
    return (document.split(str.split) for document in documents)


def documents_in(task: Fitted, inputs: Iterable[object]) -> Iterator[Document]:
    """From a table in memory, or from texts and rows."""
    runs = [(True, inputs)] if is_table(inputs) and not isinstance(inputs, list | tuple) else None
    for are_rows, run in runs or groupby(inputs, lambda value: isinstance(value, Mapping)):
        if not are_rows:
            yield from (document_of(value, task.kind.wanted, Place()) for value in run)
        elif (rows := rows_of(run, "inputs")).records:
            yield from read_inputs(task, open_source(rows))


def predict_file(
    task: Fitted,
    path: Path,
    out: Path | IO[bytes] | None,
    layout: Layout,
    encoding: str | None,
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
    overwrite: bool = False,
    others: Sequence[Path] = (),
    pretokenized: bool = False,
) -> dict[str, Any]:
    """Without an `out`, the result holds the predictions. `others` are inputs too, and may not be replaced."""
    began, result = time.monotonic(), dict[str, Any](examples=0, words=0)

    def predicted() -> Generator[Document, None, None]:
        source = open_source(path, layout, encoding, streamed=True)
        if pretokenized and source.format == "text":  # a line is a sentence, however full it is
            source = replace(source, layout=replace(layout, format="text"))
        documents = read_inputs(task, source)
        if (task.kind.annotation, source.format) == ("tags", "conllu") and suffix == ".conllu":  # all else is kept
            documents = (with_words_of(t, d) for d in read_documents(source, Wanted("trees"))[0] for t in d.trees or ())
        for document in predict(task, at_spaces(documents) if pretokenized else documents, backend, batch_size, count):
            result["examples"] += 1
            yield document

    def count(words: int) -> None:
        result["words"] += words
        advance(words)

    suffix = out.suffix.lower() if isinstance(out, Path) else ""
    column = tag_column(task.columns, task.schema.get("labels", ()), bool(task.schema.get("scheme")))
    write = writer_for(task.kind.annotation, out if isinstance(out, Path) else None, column)
    with ExitStack() as stack:
        if isinstance(out, Path):
            out = stack.enter_context(storage.output_file(out, overwrite, [path, *others]))
        documents = stack.enter_context(closing(predicted()))
        if out is None:
            result["predictions"] = records_of(task, documents)
        else:
            out.writelines(text.encode() for text in write(documents))
            out.flush()
    return result | {"words_per_second": result["words"] / (time.monotonic() - began)}
