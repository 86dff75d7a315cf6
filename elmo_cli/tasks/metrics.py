"""Scores that several tasks share, all from 0 to 100."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

Labelled = set[tuple[Any, str]]  # items, such as spans or positions, each with its label
Confusions = Mapping[tuple[str | None, str | None], int]  # true and predicted labels; None for a missing item


class Score(NamedTuple):
    metric: str
    score: float
    others: dict[str, Any]
    labels: dict[str, dict[str, float]]  # precision, recall, f1 and support of each label
    confusions: Confusions = MappingProxyType({})
    of_sample: Callable[[np.ndarray], float] = lambda _: np.nan  # the score, given how often each example is counted

    def as_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "score": self.score, **self.others, "labels": self.labels}


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def ratio(parts: Sequence[float] | np.ndarray, wholes: Sequence[float] | np.ndarray) -> Callable[[np.ndarray], float]:
    """`of_sample` for a score that is one sum over the examples divided by another."""
    table = np.array([parts, wholes], np.float64)
    return lambda weights: percent(*(table @ weights).tolist())


def counts_of(numbers: Iterable[int], examples: int) -> np.ndarray:
    """How often each example's number occurs."""
    return np.bincount(np.fromiter(numbers, np.int64), minlength=examples)


def with_f1(precision: float, recall: float) -> dict[str, float]:
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"precision": precision, "recall": recall, "f1": f1}


def _agreement(right: int, predicted: int, gold: int) -> dict[str, float]:
    return with_f1(percent(right, predicted), percent(right, gold))


def _by_label(gold: Labelled, predicted: Labelled) -> dict[str, dict[str, float]]:
    right, found, wanted = (Counter(label for _, label in part) for part in (gold & predicted, predicted, gold))
    return {
        label: _agreement(right[label], found[label], wanted[label]) | {"support": wanted[label]}
        for label in sorted({*found, *wanted})
    }


def _confusions(gold: Labelled, predicted: Labelled) -> Confusions:
    true, found = dict(gold), dict(predicted)
    return Counter((true.get(item), found.get(item)) for item in true | found)


def accuracy(gold: Sequence[str], predicted: Sequence[str | None], sizes: Sequence[int] | None = None) -> Score:
    """Accuracy, and macro F1 over the gold and predicted labels. A prediction of None counts as wrong.

    `sizes` has the number of labels in each example, if that is not one.
    """
    wanted: Labelled = set(enumerate(gold))
    found: Labelled = {(index, label) for index, label in enumerate(predicted) if label is not None}
    labels, score = _by_label(wanted, found), percent(len(wanted & found), len(wanted))
    macro = sum(row["f1"] for row in labels.values()) / max(len(labels), 1)
    sizes = [1] * len(gold) if sizes is None else sizes
    right = counts_of(np.repeat(np.arange(len(sizes)), sizes)[[index for index, _ in wanted & found]], len(sizes))
    others = {"accuracy": score, "macro_f1": macro}
    return Score("accuracy", score, others, labels, _confusions(wanted, found), of_sample=ratio(right, sizes))


def span_f1(gold: Labelled, predicted: Labelled) -> Score:
    """A span is right when its bounds and its label are."""
    overall = _agreement(len(gold & predicted), len(predicted), len(gold))
    return Score("span_f1", overall["f1"], overall, _by_label(gold, predicted), _confusions(gold, predicted))


def span_f1_by_example(gold: Labelled, predicted: Labelled, examples: int) -> Score:
    """The same, where each item is a tuple that starts with its example's number."""
    right, *both = (counts_of((item[0] for item, _ in side), examples) for side in (gold & predicted, gold, predicted))
    return span_f1(gold, predicted)._replace(of_sample=ratio(2 * right, both[0] + both[1]))
