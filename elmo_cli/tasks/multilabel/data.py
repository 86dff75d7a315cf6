"""The target is a set of labels, and a prediction has the independent probabilities of the likeliest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.classify.data import baseline_schema as baseline_schema
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema, label_set
from elmo_cli.tasks.likeliest import Likeliest, by_label

Labels = Sequence[str]

THRESHOLDS = np.arange(1, 40) / 40  # that are tried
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


def chosen(found: Likeliest | None, schema: Schema) -> list[str]:
    """The labels that reach their thresholds."""
    pairs = zip(found.ids.tolist(), found.probabilities.tolist(), strict=True) if found else ()
    return [schema["labels"][index] for index, probability in pairs if probability >= schema["thresholds"][index]]


def annotate(example: Example[Labels], found: Likeliest | None, schema: Schema) -> list[Document]:
    probabilities = by_label(found, schema["labels"]) if found else {}
    return [replace(example.documents[0], labels=chosen(found, schema), probabilities=probabilities)]
