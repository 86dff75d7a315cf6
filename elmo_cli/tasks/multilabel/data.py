"""The target is a set of labels, and a prediction is an array (labels,) of independent probabilities."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.classify.data import baseline_schema as baseline_schema
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema, label_set

Labels = Sequence[str]

FIRST_THRESHOLD = 0.3  # until the dev examples choose; F1 is best at about half its own value


def examples(documents: Iterable[Document]) -> Iterator[Example[Labels]]:
    return (Example([document], document.labels or (), document.labels is not None) for document in documents)


def labels(example: Example[Labels], _schema: Schema) -> Labels:
    return example.gold


def schema(examples: Sequence[Example[Labels]], name: str, _layout: Layout) -> Schema:
    counts = Counter(label for example in examples for label in example.gold)
    found = label_set(counts, name, 1)
    shares = [counts[label] / (len(examples) + 1) for label in found]
    return {"labels": found, "shares": shares, "thresholds": [FIRST_THRESHOLD] * len(found)}


def annotate(example: Example[Labels], probabilities: np.ndarray | None, schema: Schema) -> list[Document]:
    if probabilities is None:
        return [replace(example.documents[0], labels=[])]
    chosen = [schema["labels"][index] for index in np.flatnonzero(probabilities >= schema["thresholds"])]
    by_label = dict(zip(schema["labels"], probabilities.tolist(), strict=True))
    return [replace(example.documents[0], labels=chosen, probabilities=by_label)]
