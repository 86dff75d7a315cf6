"""From a file to a file of predictions: the work of `elmo predict`."""

import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from elmo_cli.documents import outputs
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Document, Place, Record, with_words_of
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.formats.conllu import tag_column
from elmo_cli.documents.formats.memory import document_of, is_table, rows_of
from elmo_cli.documents.marks import without_mark
from elmo_cli.documents.records import record_of
from elmo_cli.documents.source import Layout, Source, Wanted
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.pipeline import Pipeline, Running
from elmo_cli.tokens.words import SPLITS


@dataclass(frozen=True)
class Output:
    """Where predictions go. Without a `target`, they are returned."""

    target: Path | IO[bytes] | None
    format: str = "auto"  # as --out-format names it
    overwrite: bool = False
    protected: Sequence[Path] = ()  # inputs beside the file that is read, which may not be replaced either


def records_of(task: Pipeline, documents: Iterable[Document]) -> list[Record]:
    return [record_of(document, task.kind.annotation) for document in documents]


def read_inputs(task: Pipeline, source: Source) -> Iterator[Document]:
    """Raw text, or any format that the task is fitted from, with or without its labels."""
    document = None
    for document in read_documents(source, task.wanted._replace(usual=task.columns))[0]:
        yield document
    if document is None:
        raise source.no_examples()


def at_spaces(documents: Iterable[Document]) -> Iterator[Document]:
    """For text whose words have spaces between them already."""
    return (document.split(SPLITS["whitespace"]) for document in documents)


def documents_in(task: Pipeline, inputs: Iterable[object]) -> Iterator[Document]:
    """From a table in memory, or from texts and rows."""
    runs = [(True, inputs)] if is_table(inputs) and not isinstance(inputs, list | tuple) else None
    for are_rows, run in runs or groupby(inputs, lambda value: isinstance(value, Mapping)):
        if not are_rows:
            yield from (document_of(value, task.wanted, Place()) for value in run)
        elif (rows := rows_of(run, "inputs")).records:
            yield from read_inputs(task, open_source(rows))


def fits_tool(task: Pipeline, tool: str) -> bool:
    return task.wanted.texts == 1 and outputs.tool_holds(tool, task.kind.annotation, task.marks_spans)


def inputs_for(task: Pipeline, source: Source, format: str) -> Iterator[Document]:
    """From CoNLL-U to CoNLL-U, a tagger keeps all but its own column."""
    if (task.kind.annotation, source.format, format) != (TAGS, "conllu", ".conllu"):
        return read_inputs(task, source)
    return (with_words_of(tree, d) for d in read_documents(source, Wanted(TREES))[0] for tree in d.trees or ())


def files_of(path: Path) -> list[Path]:
    """All that reading it may open: brat keeps a text and its annotations side by side."""
    pair = [path.with_suffix(".txt"), path.with_suffix(".ann")] if path.suffix in (".txt", ".ann") else []
    return [path, *pair * all(map(Path.is_file, pair))]


def deliver(
    task: Pipeline,
    documents: Iterable[Document],
    output: Output,
    format: str,
    inputs: Sequence[Path],
) -> dict[str, Any]:
    """Write the predictions, having checked the output before the first is made; or without one, return them."""
    if format in outputs.TOOLS and not fits_tool(task, format):
        raise ElmoError(f"{format}'s format has no place for what this {task.kind.name} task predicts. Write .jsonl.")
    column = tag_column(task.columns, task.schema.labels, task.marks_spans)
    writer = outputs.writer_for(task.kind.annotation, format, column)
    if output.target is None:
        if format not in ("", ".jsonl"):
            raise ElmoError("--json holds the predictions itself, so --out-format needs a file. Add --out.")
        return {"predictions": records_of(task, documents)}
    with outputs.opened(output.target, format, writer, output.overwrite, [*inputs, *output.protected]) as write:
        project = (task.columns and task.columns.project) or {}  # the input's own names win over the training file's
        write(replace(d, project={**project, **(d.project or {})}) for d in documents)
    return {}


def predict_file(
    task: Pipeline,
    path: Path,
    layout: Layout,
    encoding: str | None,
    output: Output,
    running: Running,
    pretokenized: bool = False,
) -> dict[str, Any]:
    began, result = time.monotonic(), dict[str, Any](examples=0, words=0)
    format = outputs.format_for(output.target, output.format)

    # Scorers pair these files' lines with those of the gold file, so a line for the mark would break them.
    is_for_scorers = task.kind.annotation != TREES and (task.kind.annotation, format) in outputs.WRITERS

    def predicted() -> Generator[Document, None, None]:
        source = open_source(path, layout, encoding, streamed=True)
        if pretokenized and source.format == "text":  # a line is a sentence, however full it is
            source = replace(source, layout=replace(layout, format="text"))
        documents = inputs_for(task, source, format)
        for document in task.predict(
            at_spaces(documents) if pretokenized else documents, replace(running, advance=count)
        ):
            result["examples"] += 1
            yield without_mark(document) if is_for_scorers else document

    def count(words: int) -> None:
        result["words"] += words
        running.advance(words)

    with closing(predicted()) as documents:
        result |= deliver(task, documents, output, format, files_of(path))
    return result | {"words_per_second": result["words"] / (time.monotonic() - began)}
