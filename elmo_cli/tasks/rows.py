"""What `classify` and `pair` share: a row of a table has one or two texts, and one label."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from elmo_cli.errors import log
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Dataset, Example, Reading, Record, as_id, text_of
from elmo_cli.tasks.kind import Head, Schema, Writer, label_set
from elmo_cli.tasks.layers import Pass
from elmo_cli.text.columns import as_label, as_text, is_words, named, read_columns
from elmo_cli.text.source import Source
from elmo_cli.text.tables import is_number

_TEXT_KEYS = {1: ["text"], 2: ["text_a", "text_b"]}


def read(count: int, source: Source, reading: Reading) -> Dataset:
    source.format = source.format if source.format in ("json", "fasttext") else "csv"
    table, columns = read_columns(source, count, reading.labelled, reading.usual)
    ids = named(table, ["id"])

    def example(place: str, row: list[Any]) -> Example:
        cells = [row[column] if is_words(row[column]) else as_text(row[column]) for column in columns.text]
        texts = [text_of(c, reading.split) for c in (cells if len(cells) == count else [" ".join(map(as_text, cells))])]
        label = None if columns.label is None else row[columns.label]
        if isinstance(label, list | dict) and (len(label) != 1 or isinstance(label, dict)):
            raise source.error(place, f"the label is {as_text(label)[:40]!r}, and an example can have one. Keep one.")
        kept = {"id": as_id(row[ids[0]])} if ids else {}
        others = {name: row[n] for n, name in enumerate(table.names or []) if name and n not in columns.text}
        return Example(place, texts, as_label(label) or None, kept=kept, other_columns=others)

    return Dataset(starmap(example, table.every()), columns)


def labels(example: Example, _schema: Schema) -> list[str]:
    return [example.gold]


def schema(examples: Sequence[Example], name: str) -> Schema:
    found = label_set((example.gold for example in examples), name)
    if len(found) > max(len(examples) / 2, 20):
        log.warning(f"{name} has {len(found):,} labels for {len(examples):,} examples. Is --label the right column?")
    spellings: dict[Any, str] = {}
    for label in found:
        same = float(label.replace(",", ".")) if is_number(label) else label.casefold()
        if (first := spellings.setdefault(same, label)) != label:
            log.warning(f"{name} has both {first!r} and {label!r} as labels, and they count as two classes.")
    return {"labels": found}


class RowHead(Head):
    """`forward` gives each example's scores (B, labels). A prediction is their softmax."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.ids = {label: index for index, label in enumerate(schema["labels"])}

    def loss(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, int]:
        gold = run.tensor([self.ids[example.gold] for example in examples])
        return functional.cross_entropy(self(x, examples, run), gold, reduction="sum"), len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example], run: Pass) -> list[np.ndarray]:
        return list(self(x, examples, run).softmax(1).cpu().numpy())


def score(examples: Sequence[Example], predictions: Sequence[np.ndarray | None], schema: Schema) -> metrics.Score:
    chosen = [None if chances is None else schema["labels"][chances.argmax()] for chances in predictions]
    return metrics.accuracy([example.gold for example in examples], chosen)


def records(example: Example, chances: np.ndarray | None, schema: Schema) -> list[Record]:
    record = example.kept | {
        key: text.string for key, text in zip(_TEXT_KEYS[len(example.texts)], example.texts, strict=True)
    }
    if chances is None:
        return [record | {"label": None, "confidence": None, "probabilities": {}}]
    shown = {label: round(float(chance), 4) for label, chance in zip(schema["labels"], chances, strict=True)}
    label = schema["labels"][chances.argmax()]
    return [record | {"label": label, "confidence": shown[label], "probabilities": shown}]


def _cell(value: Any) -> str:
    """A space before what a spreadsheet would run as a formula; readers, ours too, take it off again."""
    text = as_text(value)
    return f" {text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number(text) else text


def _table(delimiter: str, records: Iterable[Record]) -> Iterator[str]:
    keys: list[str] = []
    for record in records:
        writer = csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n")
        if not keys:
            writer.writerow(keys := [key for key in record if key != "probabilities"])
        writer.writerow(_cell(record.get(key)) for key in keys)
        yield line.getvalue()


WRITERS: dict[str, Writer] = {".csv": partial(_table, ","), ".tsv": partial(_table, "\t")}
