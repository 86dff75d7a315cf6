"""Using a fitted task: the work of `elmo predict` and of `elmo eval TASK`."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.datasets import read_labelled
from elmo_cli.tasks.example import Example, Record
from elmo_cli.tasks.folder import Fitted
from elmo_cli.tasks.kind import Kind, Writer
from elmo_cli.tasks.states import States
from elmo_cli.text.columns import as_text, read_columns
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.source import Layout, Source, open_source
from elmo_cli.text.tables import no_examples

_CHUNK_WORDS = 20_000  # that are worked on at once

Advance = Callable[[int], None]  # hears how many more words are done


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    chunk, words = [], 0
    for example in examples:
        chunk.append(example)
        if (words := words + example.size + 1) >= _CHUNK_WORDS:
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk


def _predictions(
    task: Fitted, examples: Iterable[Example], backend: Backend, batch_size: int, advance: Advance
) -> Iterator[tuple[Example, Any]]:
    for chunk in _chunks(examples):
        with closing(States(task.model, task.layers)) as states:
            states.add((text for example in chunk for text in example.texts), backend)
            predictions = task.network.predict(chunk, states, backend, batch_size)
        advance(sum(example.size for example in chunk))
        yield from zip(chunk, predictions, strict=True)


def predict(
    task: Fitted, examples: Iterable[Example], backend: Backend, batch_size: int = 64, advance: Advance = lambda _: None
) -> Iterator[Record]:
    """A record for each input, in order."""
    for example, prediction in _predictions(task, examples, backend, batch_size, advance):
        yield from task.kind.records(example, prediction, task.schema)


def evaluate(
    task: Fitted,
    paths: Iterable[Path],
    layout: Layout,
    encoding: str | None,
    backend: Backend,
    batch_size: int = 64,
    advance: Advance = lambda _: None,
) -> dict[str, Any]:
    datasets = (read_labelled(task.kind, path, layout, encoding, task.reading(), task.schema) for path in paths)
    examples = [example for dataset in datasets for example in dataset.examples]
    predictions = [prediction for _, prediction in _predictions(task, examples, backend, batch_size, advance)]
    score = task.kind.score(examples, predictions, task.schema)
    return {
        "task": task.kind.name,
        **score.as_dict(),
        "examples": len(examples),
        "words": sum(e.size for e in examples),
    }


def read_inputs(task: Fitted, path: Path, layout: Layout, encoding: str | None) -> Iterator[Example]:
    """Raw text, or any format that the task is fitted from, with or without its labels."""
    source, kind, reading = open_source(path, layout, encoding), task.kind, task.reading(labelled=False)
    if source.format == "text" and not layout.text:
        examples: Iterable[Example] = _from_raw(task, source, kind.inputs(source.lines))
    elif source.format == "fasta":
        records = read_sequences(source)
        examples = (replace(e := kind.example(text, list), kept=e.kept | {"id": name}) for name, text in records)
    elif kind.has_words and source.format not in ("conll", "conllu", "json"):  # raw text in a table's column
        table, columns = read_columns(source, 1, labelled=False)
        examples = _from_raw(task, source, (" ".join(as_text(row[c]) for c in columns.text) for row in table.rows))
    else:
        examples = kind.read(source, reading).examples
    example = None
    for example in examples:
        yield example
    if example is None:
        raise no_examples(source)


def _from_raw(task: Fitted, source: Source, inputs: Iterable[Any]) -> Iterator[Example]:
    split = task.reading().split
    for number, value in enumerate(inputs, 1):
        try:
            example = task.kind.example(value, split)
        except ElmoError as error:
            raise source.error(f"line {number}", str(error)) from None
        yield example


def _json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def writer_for(kind: Kind, out: Path | None) -> Writer:
    """JSON lines, unless the name's suffix is that of another format that the task reads."""
    suffix = out.suffix.lower() if out else ""
    if suffix in (".conll", ".conllu", ".csv", ".tsv", ".xlsx", ".gz", ".bz2", ".xz") and suffix not in kind.writers:
        raise ElmoError(
            f"A {kind.name} task cannot write {suffix}. End --out in {' or '.join(['.jsonl', *kind.writers])}."
        )
    return kind.writers.get(suffix, _json_lines)
