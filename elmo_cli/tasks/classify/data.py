"""The target is a label, and a prediction is an array (labels,) of probabilities."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import log
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema, label_set


def examples(documents: Iterable[Document]) -> Iterator[Example[str]]:
    return (Example([document], document.label or "", document.label is not None) for document in documents)


def labels(example: Example[str], _schema: Schema) -> list[str]:
    return [example.gold]


def schema(examples: Sequence[Example[str]], name: str, _layout: Layout) -> Schema:
    found = label_set((example.gold for example in examples), name)
    if len(found) > max(len(examples) / 2, 20):
        log.warning(f"{name} has {len(found):,} labels for {len(examples):,} examples. Is --label the right column?")
    return {"labels": found}


def annotate(example: Example[str], probabilities: np.ndarray | None, schema: Schema) -> list[Document]:
    if probabilities is None:
        return [replace(example.documents[0], label=None)]
    by_label = dict(zip(schema["labels"], probabilities.tolist(), strict=True))
    return [replace(example.documents[0], label=schema["labels"][probabilities.argmax()], probabilities=by_label)]
