"""Using a fitted task: the work of `elmo predict`."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from elmo_cli.documents import outputs
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Document, Place, Record, Tally, joined, sure_sentences, with_words_of
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.formats.conllu import tag_column
from elmo_cli.documents.formats.memory import document_of, is_table, rows_of
from elmo_cli.documents.marks import marked, without_mark
from elmo_cli.documents.records import record_of
from elmo_cli.documents.source import Layout, Source, Wanted
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.calibration import calibrated
from elmo_cli.tasks.datasets import Examples, examples_of
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.folder import Fitted
from elmo_cli.tokens.splitter import Splitter
from elmo_cli.tokens.words import SPLITS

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


def predictions_for(
    task: Fitted, examples: Iterable[Example[object]], backend: Backend, batch_size: int, advance: Advance
) -> Iterator[tuple[Example[object], object]]:
    def work(chunk: Examples, backend: Backend) -> tuple[Examples, Sequence[object]]:
        with closing(task.states()) as states:
            states.add_examples(chunk, backend, task.settings.document_context)
            return chunk, task.network.predict(chunk, states, backend, batch_size)

    with Tally() as tally:
        for chunk, predictions in backend.overlap(work, _chunks(examples), ahead=2):
            advance(sum(example.size for example in chunk))
            task.kind.check_inputs(chunk, task.schema, tally)
            yield from zip(chunk, predictions, strict=True)


def predict(
    task: Fitted,
    documents: Iterable[Document],
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
) -> Generator[Document, None, None]:
    """Each document with its prediction, in order."""
    documents = task.segmenter.segment(documents, backend) if task.segmenter else _from_raw_text(task, documents)
    pairs = predictions_for(task, examples_of(task.kind, documents, task.splitter), backend, batch_size, advance)
    annotated = (document for pair in pairs for document in task.kind.annotate(*pair, task.schema))
    for document in joined(calibrated(document, task.kind.annotation, task.schema) for document in annotated):
        yield marked(document, task.kind.annotation)


def _from_raw_text(task: Fitted, documents: Iterable[Document]) -> Iterator[Document]:
    """A tagger reads raw text a sentence at a time, as it was fitted."""
    is_cut = task.kind.annotation == TAGS and not task.schema.get("residues")
    must_warn = isinstance(task.splitter, Splitter) and task.splitter.is_approximate
    for document in documents:
        if must_warn and document.text and not document.words:
            must_warn = False
            log.warning(
                "In the training file, spaces do not mark where words end. Raw text is split by matching its words, "
                'so others may be cut wrongly. To be exact, give the words, as in {"words": ["...", "..."]}.'
            )
        yield from sure_sentences(document.split(task.splitter)) if is_cut and not document.words else [document]


def records_of(task: Fitted, documents: Iterable[Document]) -> list[Record]:
    return [record_of(document, task.kind.annotation) for document in documents]


def read_inputs(task: Fitted, source: Source) -> Iterator[Document]:
    """Raw text, or any format that the task is fitted from, with or without its labels."""
    document = None
    for document in read_documents(source, task.wanted._replace(usual=task.columns))[0]:
        yield document
    if document is None:
        raise source.no_examples()


def at_spaces(documents: Iterable[Document]) -> Iterator[Document]:
    """For text whose words have spaces between them already."""
    return (document.split(SPLITS["whitespace"]) for document in documents)


def documents_in(task: Fitted, inputs: Iterable[object]) -> Iterator[Document]:
    """From a table in memory, or from texts and rows."""
    runs = [(True, inputs)] if is_table(inputs) and not isinstance(inputs, list | tuple) else None
    for are_rows, run in runs or groupby(inputs, lambda value: isinstance(value, Mapping)):
        if not are_rows:
            yield from (document_of(value, task.wanted, Place()) for value in run)
        elif (rows := rows_of(run, "inputs")).records:
            yield from read_inputs(task, open_source(rows))


def fits_tool(task: Fitted, tool: str) -> bool:
    return task.wanted.texts == 1 and outputs.tool_holds(tool, task.kind.annotation, task.marks_spans)


def inputs_for(task: Fitted, source: Source, format: str) -> Iterator[Document]:
    """From CoNLL-U to CoNLL-U, a tagger keeps all but its own column."""
    if (task.kind.annotation, source.format, format) != (TAGS, "conllu", ".conllu"):
        return read_inputs(task, source)
    return (with_words_of(tree, d) for d in read_documents(source, Wanted(TREES))[0] for tree in d.trees or ())


def files_of(path: Path) -> list[Path]:
    """All that reading it may open: brat keeps a text and its annotations side by side."""
    pair = [path.with_suffix(".txt"), path.with_suffix(".ann")] if path.suffix in (".txt", ".ann") else []
    return [path, *pair * all(map(Path.is_file, pair))]


def deliver(
    task: Fitted,
    documents: Iterable[Document],
    out: Path | IO[bytes] | None,
    format: str,
    overwrite: bool,
    inputs: Sequence[Path],
) -> dict[str, Any]:
    """Write the predictions, having checked the output before the first is made; or without one, return them."""
    if format in outputs.TOOLS and not fits_tool(task, format):
        raise ElmoError(f"{format}'s format has no place for what this {task.kind.name} task predicts. Write .jsonl.")
    column = tag_column(task.columns, task.schema.get("labels", ()), task.marks_spans)
    writer = outputs.writer_for(task.kind.annotation, format, column)
    if out is None:
        if format not in ("", ".jsonl"):
            raise ElmoError("--json holds the predictions itself, so --out-format needs a file. Add --out.")
        return {"predictions": records_of(task, documents)}
    with outputs.opened(out, format, writer, overwrite, inputs) as write:
        project = (task.columns and task.columns.project) or {}  # the input's own names win over the training file's
        write(replace(d, project={**project, **(d.project or {})}) for d in documents)
    return {}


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
    out_format: str = "auto",
) -> dict[str, Any]:
    """Without an `out`, the result holds the predictions. `others` are inputs too, and may not be replaced."""
    began, result, format = time.monotonic(), dict[str, Any](examples=0, words=0), outputs.format_for(out, out_format)

    # Scorers pair these files' lines with those of the gold file, so a line for the mark would break them.
    is_for_scorers = task.kind.annotation != TREES and (task.kind.annotation, format) in outputs.WRITERS

    def predicted() -> Generator[Document, None, None]:
        source = open_source(path, layout, encoding, streamed=True)
        if pretokenized and source.format == "text":  # a line is a sentence, however full it is
            source = replace(source, layout=replace(layout, format="text"))
        documents = inputs_for(task, source, format)
        for document in predict(task, at_spaces(documents) if pretokenized else documents, backend, batch_size, count):
            result["examples"] += 1
            yield without_mark(document) if is_for_scorers else document

    def count(words: int) -> None:
        result["words"] += words
        advance(words)

    with closing(predicted()) as documents:
        result |= deliver(task, documents, out, format, overwrite, [*files_of(path), *others])
    return result | {"words_per_second": result["words"] / (time.monotonic() - began)}
