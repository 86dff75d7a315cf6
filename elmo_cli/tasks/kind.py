"""What a task's file provides to the one loop that fits them all."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, NamedTuple

from torch import Tensor, nn

from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Dataset, Example, Reading, Record, Split
from elmo_cli.tasks.layers import Pass
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.settings import Settings
from elmo_cli.text.source import Source

KINDS = ("tag", "classify", "pair", "srl", "qa", "coref")

Schema = dict[str, Any]  # what a head takes from its training data, such as "labels"; stored as JSON
Writer = Callable[[Iterable[Record]], Iterator[str]]

_MOST_LABELS = 10_000
MOST_SPAN_LABELS = 500  # decoding's work grows with the square


class Head(nn.Module, ABC):
    """`x` (N, width) has a row for each word of each text of each example, in order. No example is blank."""

    @abstractmethod
    def loss(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, int]:
        """Its sum, and the number of things that it is summed over."""

    @abstractmethod
    def predict(self, x: Tensor, examples: Sequence[Example], run: Pass) -> list[Any]:
        """A prediction for each example, which depends on that example alone."""


class Kind(NamedTuple):
    """In `score` and `records`, the prediction for a blank example is None."""

    name: str
    defaults: Settings
    read: Callable[[Source, Reading], Dataset]
    example: Callable[[Any, Split], Example]  # from one input without labels
    labels: Callable[[Example, Schema], Iterable[str]]  # that a head must know to get this example right
    schema: Callable[[Sequence[Example], str], Schema]  # from the training examples and their file's name
    head: Callable[[int, Schema, Settings], Head]
    score: Callable[[Sequence[Example], Sequence[Any], Schema], Score]
    records: Callable[[Example, Any, Schema], list[Record]]
    writers: dict[str, Writer]  # by suffix, beside JSON lines
    has_words: bool = False  # its files give the words, so raw text is split to resemble them
    texts: int = 1  # in an input
    inputs: Callable[[Iterator[str]], Iterable[Any]] = iter  # from the lines of a plain text file


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise ElmoError(f"There is no task called {name}. Choose {', '.join(KINDS)}.")
    kind: Kind = import_module(f"elmo_cli.tasks.{name}").KIND
    return kind


def check_schema(schema: Schema) -> Schema:
    """Of a stored task, before a head is built to its sizes."""
    labels = schema.get("labels", [])
    most = MOST_SPAN_LABELS if schema.get("scheme") else _MOST_LABELS
    if len(labels) > most or not all(isinstance(label, str) for label in labels):
        raise ValueError(f"its labels must be at most {most:,} strings")
    if not 0 < schema.get("longest", 1) <= 1e6:
        raise ValueError("its longest span is out of range")
    return schema


def label_set(labels: Iterable[str], name: str, least: int = 2, most: int = _MOST_LABELS) -> list[str]:
    found = sorted(Counter(labels))
    if len(found) < least:
        has = f"a single class, {found[0]!r}" if found else "no labels"
        raise ElmoError(f"{name} has {has}, so there is nothing to tell apart. Check the file, or give --label.")
    if len(found) > most:
        raise ElmoError(
            f"{name} has {len(found):,} labels, such as {found[0][:30]!r}, and the limit is {most:,}. "
            "Name the right column with --label."
        )
    return found
