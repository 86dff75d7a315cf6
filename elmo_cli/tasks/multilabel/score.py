"""Micro F1, with macro F1 beside it, and the thresholds that are best for them."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import structs

from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.multilabel.data import FIRST_THRESHOLD, THRESHOLDS, Labels, LabelsSchema
from elmo_cli.tasks.multilabel.decode import chosen
from elmo_cli.tasks.parts.likeliest import Likeliest

_SHARED_WEIGHT = 20  # dev examples of a label, at which its own best threshold counts as much as that of all


def score(
    examples: Sequence[Example[Labels]], predictions: Sequence[Likeliest | None], schema: LabelsSchema
) -> metrics.Score:
    """Macro F1 is over the gold and the predicted labels."""

    def numbered(sets: Iterable[Labels | None]) -> metrics.Labelled:
        return {((n, label), label) for n, labels in enumerate(sets) for label in labels or ()}

    found = (chosen(likeliest, schema) for likeliest in predictions)
    result = metrics.span_f1_by_example(numbered(e.gold for e in examples), numbered(found), len(examples))
    macro = sum(row["f1"] for row in result.labels.values()) / max(len(result.labels), 1)
    return result._replace(metric="micro_f1", others=result.others | {"macro_f1": macro}, confusions={})


def with_thresholds(
    examples: Sequence[Example[Labels]], predictions: Sequence[Likeliest | None], schema: LabelsSchema
) -> LabelsSchema:
    """Each is between the best for its label's F1 and the best for micro F1: the rarer the label, the nearer that."""
    ids = schema.label_ids
    right, found = np.zeros((2, len(THRESHOLDS), len(ids)), np.int64)  # at each threshold, for each label
    support = np.zeros(len(ids), np.int64)
    for example, likeliest in zip(examples, predictions, strict=True):
        if likeliest:
            gold = [ids[label] for label in set(example.gold) if label in ids]
            reaches = likeliest.probabilities >= THRESHOLDS[:, None]
            support[gold] += 1
            found[:, likeliest.ids] += reaches
            right[:, likeliest.ids] += reaches & np.isin(likeliest.ids, gold)

    def best(f1: np.ndarray) -> np.ndarray:
        """Smoothed over neighbouring thresholds, since a peak may be chance."""
        near = np.exp(-0.5 * ((THRESHOLDS[:, None] - THRESHOLDS) / 0.05) ** 2)
        return THRESHOLDS[((near / near.sum(1, keepdims=True)) @ f1).argmax(0)]

    shared = best(right.sum(1) / (found.sum(1) + support.sum() + 1e-9))
    shared += (FIRST_THRESHOLD - shared) * _SHARED_WEIGHT / (support.sum() + _SHARED_WEIGHT)
    weight = support / (support + _SHARED_WEIGHT)
    thresholds = weight * best(right / (found + support + 1e-9)) + (1 - weight) * shared
    return structs.replace(schema, thresholds=thresholds.round(3).tolist())
