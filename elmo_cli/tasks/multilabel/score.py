"""Micro F1, with macro F1 beside it, and the thresholds that are best for them."""

from collections.abc import Iterable, Sequence

import numpy as np

from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.multilabel.data import FIRST_THRESHOLD, Labels, annotate

_THRESHOLDS = np.arange(1, 40) / 40
_SHARED_WEIGHT = 20  # dev examples of a label, at which its own best threshold counts as much as that of all


def score(
    examples: Sequence[Example[Labels]], predictions: Sequence[np.ndarray | None], schema: Schema
) -> metrics.Score:
    """Macro F1 is over the gold and the predicted labels."""

    def numbered(sets: Iterable[Labels | None]) -> metrics.Labelled:
        return {((n, label), label) for n, labels in enumerate(sets) for label in labels or ()}

    found = (annotate(*pair, schema)[0].labels for pair in zip(examples, predictions, strict=True))
    result = metrics.span_f1_by_example(numbered(e.gold for e in examples), numbered(found), len(examples))
    macro = sum(row["f1"] for row in result.labels.values()) / max(len(result.labels), 1)
    return result._replace(metric="micro_f1", others=result.others | {"macro_f1": macro}, confusions={})


def with_thresholds(
    examples: Sequence[Example[Labels]], predictions: Sequence[np.ndarray | None], schema: Schema
) -> Schema:
    """Each is between the best for its label's F1 and the best for micro F1: the rarer the label, the nearer that."""
    pairs = [(set(example.gold), own) for example, own in zip(examples, predictions, strict=True) if own is not None]
    gold = np.array([[label in own for label in schema["labels"]] for own, _ in pairs])
    probabilities = np.array([own for _, own in pairs])
    right, found = (
        np.stack([(mask & (probabilities >= least)).sum(0) for least in _THRESHOLDS]) for mask in (gold, True)
    )
    support = gold.sum(0)

    def best(f1: np.ndarray) -> np.ndarray:
        """Smoothed over neighbouring thresholds, since a peak may be chance."""
        near = np.exp(-0.5 * ((_THRESHOLDS[:, None] - _THRESHOLDS) / 0.05) ** 2)
        return _THRESHOLDS[((near / near.sum(1, keepdims=True)) @ f1).argmax(0)]

    shared = best(right.sum(1) / (found.sum(1) + support.sum() + 1e-9))
    shared += (FIRST_THRESHOLD - shared) * _SHARED_WEIGHT / (support.sum() + _SHARED_WEIGHT)
    own = support / (support + _SHARED_WEIGHT)
    return {
        **schema,
        "thresholds": (own * best(right / (found + support + 1e-9)) + (1 - own) * shared).round(3).tolist(),
    }
