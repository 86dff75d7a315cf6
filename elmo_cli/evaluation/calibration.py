"""Fitting the curve that calibrates confidences, on the dev examples, and measuring how well they are calibrated."""

from itertools import chain
from typing import Any

import numpy as np

from elmo_cli.documents.annotations.base import Annotation, Pairs
from elmo_cli.tasks.calibration import log_odds, tempered
from elmo_cli.tasks.kind import Schema

_PRIOR = 2.0  # the pull towards changing nothing, which decides where the dev examples are few
_BINS = 10

Curve = tuple[float, float]  # the slope and the offset of the log odds


def _trials(pairs: Pairs, annotation: Annotation[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The confidence of each prediction, and whether it is right."""
    rows = (trial for pair in pairs for trial in annotation.trials(*pair))
    confidences, are_right = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 2).T
    return confidences, are_right


def _temperature(pairs: Pairs, annotation: Annotation[Any], schema: Schema) -> Curve:
    slopes, labels = np.geomspace(0.2, 5, 65), set(schema.labels)
    losses = _PRIOR * np.log(slopes) ** 2
    for gold, found in pairs:
        if found.probabilities and (label := annotation.of(gold)) in labels:
            column = list(found.probabilities).index(label) if label in found.probabilities else -1
            losses -= np.log(tempered(found.probabilities, slopes[:, None])[:, column] + 1e-7)
    return round(float(slopes[losses.argmin()]), 3), 0


def _sigmoid(confidences: np.ndarray, are_right: np.ndarray) -> Curve:
    """Logistic regression by Newton's method, with steps of limited length."""
    x, curve = np.stack([log_odds(confidences), np.ones(len(confidences))], 1), np.array([1.0, 0.0])
    for _ in range(50):
        chances = 0.5 + 0.5 * np.tanh(x @ curve / 2)
        gradient = x.T @ (chances - are_right) + _PRIOR * (curve - [1, 0])
        step = np.linalg.solve((x.T * (chances * (1 - chances))) @ x + _PRIOR * np.eye(2), gradient)
        curve -= step / max(abs(step).max() / 0.2, 1)
    return max(round(float(curve[0]), 3), 0.05), round(float(curve[1]), 3)


def fit_curve(pairs: Pairs, annotation: Annotation[Any], schema: Schema) -> Curve:
    return _temperature(pairs, annotation, schema) if annotation.is_exclusive else _sigmoid(*_trials(pairs, annotation))


def calibration_error(pairs: Pairs, annotation: Annotation[Any]) -> float | None:
    """The expected gap between confidence and accuracy, over ten bins of equal width. None without confidences."""
    confidences, are_right = _trials(pairs, annotation)
    if not len(confidences):
        return None
    bins = np.minimum((confidences * _BINS).astype(int), _BINS - 1)
    return float(abs(np.bincount(bins, confidences - are_right)).sum() / len(confidences))
