"""The target is a number, and a prediction is an array (1,) of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.classify import data as classify
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.pair.data import WINDOW


def examples(documents: Iterable[Document]) -> Iterator[Example[float]]:
    return (Example([document], document.value or 0.0, document.value is not None) for document in documents)


def schema(examples: Sequence[Example[float]], name: str, _layout: Layout) -> Schema:
    values = np.array([example.gold for example in examples])
    if not np.ptp(values):
        raise ElmoError(f"Every value in {name} is {values[0]:g}, so there is nothing to learn. Check --label.")
    found: Schema = {"mean": float(values.mean()), "spread": float(values.std())}
    return {**found, "pairs": True, "window": WINDOW} if examples[0].documents[0].second else found


def baseline_schema(examples: Sequence[Example[Any]], found: Schema) -> Schema:
    if found.get("pairs"):
        return found
    bag = classify.baseline_schema(examples, {"labels": ["value"]})
    return {**found, "idf": bag["idf"], "documents": bag["documents"]}


def annotate(example: Example[float], value: np.ndarray | None, _schema: Schema) -> list[Document]:
    return [replace(example.documents[0], value=None if value is None else float(value[0]))]
