"""Using a fitted task: the work of `elmo predict` and of `elmo eval TASK`."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.datasets import read_labelled
from elmo_cli.tasks.example import Example, Record
from elmo_cli.tasks.folder import Fitted
from elmo_cli.tasks.kind import Kind, Writer
from elmo_cli.tasks.states import States
from elmo_cli.text.columns import KNOWN_NAMES, as_text, read_columns
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.running import is_plain
from elmo_cli.text.source import AUTOMATIC, Layout, Source, open_source
from elmo_cli.text.tables import plain_name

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
        for record in task.kind.records(example, prediction, task.schema):
            yield record | {name: cell for name, cell in example.other_columns.items() if name not in record}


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
        "examples": sum(example.count for example in examples),
        "words": sum(e.size for e in examples),
    }


def _is_raw(task: Fitted, source: Source) -> bool:
    """Plain lines; for a task of two texts, also lines of two with a tab between and no names above them."""
    if source.format == "csv" and source.is_guessed and task.kind.texts == 2 and source.layout == AUTOMATIC:
        known = {*KNOWN_NAMES, "passage", *map(plain_name, (task.columns and task.columns.names) or [])}
        rows = [line.split("\t") for line in source.head if line.strip()]
        return len(rows[0]) == 2 and not all(plain_name(cell) in known for cell in rows[0])
    return is_plain(source)


def read_inputs(task: Fitted, path: Path, layout: Layout, encoding: str | None) -> Iterator[Example]:
    """Raw text, or any format that the task is fitted from, with or without its labels."""
    source, kind = open_source(path, layout, encoding, streamed=True), task.kind
    examples: Iterable[Example]
    is_raw, columns = _is_raw(task, source), None
    source.keeps_rows = True
    if is_raw:
        examples = _from_raw(task, source, kind.inputs(source.lines))
    elif source.format == "fasta":
        records = read_sequences(source)
        examples = (replace(e := kind.example(text, list), kept=e.kept | {"id": name}) for name, text in records)
    elif kind.has_words and source.format not in ("conll", "conllu", "json"):  # raw text in a table's column
        table, columns = read_columns(source, 1, labelled=False)
        places = columns.text
        examples = _from_raw(task, source, (" ".join(as_text(row[c]) for c in places) for _, row in table.every()))
    else:
        examples, columns = kind.read(source, task.reading(labelled=False))
    if not is_raw and (columns or source.is_guessed):
        plain = " --format text reads every line as it is." if source.is_guessed else ""
        log.warning(f"Reading {source}{f', with {columns}' if columns else ''}.{plain}")
    example = None
    for example in examples:
        yield example
    if example is None:
        raise source.no_examples()


def _from_raw(task: Fitted, source: Source, inputs: Iterable[Any]) -> Iterator[Example]:
    split = task.reading().split
    for number, value in enumerate(inputs, 1):
        try:
            example = task.kind.example(value, split)
        except ElmoError as error:
            raise source.error(f"line {number}", str(error)) from None
        yield example


def _json_lines(records: Iterable[Record]) -> Iterator[str]:
    return (json.dumps(record, ensure_ascii=False, default=str) + "\n" for record in records)


def writer_for(kind: Kind, out: Path | None) -> Writer:
    """JSON lines, unless the name's suffix is that of another format that the task reads."""
    suffix = out.suffix.lower() if out else ""
    if suffix in (".conll", ".conllu", ".csv", ".tsv", ".xlsx", ".gz", ".bz2", ".xz") and suffix not in kind.writers:
        raise ElmoError(
            f"A {kind.name} task cannot write {suffix}. End --out in {' or '.join(['.jsonl', *kind.writers])}."
        )
    return kind.writers.get(suffix, _json_lines)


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
) -> dict[str, Any]:
    """Without an `out`, the result holds the predictions. `others` are inputs too, and may not be replaced."""
    began, result = time.monotonic(), dict[str, Any](examples=0, words=0)

    def count(words: int) -> None:
        result["words"] += words
        advance(words)

    write = writer_for(task.kind, out if isinstance(out, Path) else None)
    records = predict(task, read_inputs(task, path, layout, encoding), backend, batch_size, count)
    with ExitStack() as stack:
        if isinstance(out, Path):
            stack.enter_context(storage.claim(out))
            storage.check_file_output(out, overwrite, [path, *others])
            out = stack.enter_context(stack.enter_context(storage.new_file(out)).open("wb"))
        if out is None:
            result |= {"predictions": (kept := list(records)), "examples": len(kept)}
        else:
            for text in write(records):
                out.write(text.encode())
                result["examples"] += 1
            out.flush()
    return result | {"words_per_second": result["words"] / (time.monotonic() - began)}
