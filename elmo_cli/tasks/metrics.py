"""Scores that several tasks share, all from 0 to 100."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from elmo_cli.documents.trees import Tree

Labelled = set[tuple[Hashable, str]]  # items, such as spans or positions, each with its label
Confusions = Mapping[tuple[str | None, str | None], int]  # true and predicted labels; None for a missing item


class Score(NamedTuple):
    metric: str
    score: float
    others: dict[str, Any]
    labels: dict[str, dict[str, float]]  # precision, recall, f1 and support of each label
    confusions: Confusions = MappingProxyType({})
    trees: Sequence[Tree] = ()  # a few predicted ones, for the report

    def as_dict(self) -> dict[str, Any]:
        return {"metric": self.metric, "score": self.score, **self.others, "labels": self.labels}


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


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


def accuracy(gold: Sequence[str], predicted: Sequence[str | None]) -> Score:
    """Accuracy, and macro F1 over the gold and predicted labels. A prediction of None counts as wrong."""
    wanted: Labelled = set(enumerate(gold))
    found: Labelled = {(index, label) for index, label in enumerate(predicted) if label is not None}
    labels, score = _by_label(wanted, found), percent(len(wanted & found), len(wanted))
    macro = sum(row["f1"] for row in labels.values()) / max(len(labels), 1)
    return Score("accuracy", score, {"accuracy": score, "macro_f1": macro}, labels, _confusions(wanted, found))


def span_f1(gold: Labelled, predicted: Labelled) -> Score:
    """A span is right when its bounds and its label are."""
    overall = _agreement(len(gold & predicted), len(predicted), len(gold))
    return Score("span_f1", overall["f1"], overall, _by_label(gold, predicted), _confusions(gold, predicted))
