"""The target is a set of labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta

from elmo_cli.documents.source import Layout
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import label_set
from elmo_cli.tasks.parts.whole_text import TextSchema

Labels = Sequence[str]

THRESHOLDS = np.arange(1, 40) / 40  # that are tried
FIRST_THRESHOLD = 0.3  # until the dev examples choose; F1 is best at about half its own value


class LabelsSchema(TextSchema, kw_only=True):
    shares: list[Annotated[float, Meta(gt=0, lt=1)]]  # of the training examples that have each label
    thresholds: list[float]  # the least probability, before calibration, at which each label is given

    def __post_init__(self) -> None:
        super().__post_init__()
        if not len(self.labels) == len(self.shares) == len(self.thresholds):
            raise ValueError("its labels, shares and thresholds differ in number")


def schema(examples: Sequence[Example[Labels]], name: str, layout: Layout) -> LabelsSchema:
    counts = Counter(label for example in examples for label in example.gold)
    labels = label_set(counts, name, 1)
    shares = [counts[label] / (len(examples) + 1) for label in labels]
    return LabelsSchema(labels=labels, shares=shares, thresholds=[FIRST_THRESHOLD] * len(labels))


def targets(examples: Sequence[Example[Labels]], schema: LabelsSchema) -> Arrays:
    gold = np.zeros((len(examples), len(schema.labels)), np.float32)
    for row, example in zip(gold, examples, strict=True):
        row[[schema.label_ids[label] for label in example.gold]] = 1
    return {"labels": gold}
