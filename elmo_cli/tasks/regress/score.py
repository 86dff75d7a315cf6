"""Spearman's correlation, with Pearson's and the root mean square error beside it."""

from collections.abc import Sequence

import numpy as np

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.metrics import Score, percent
from elmo_cli.tasks.regress.data import ValueSchema


def _pearson(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """0 if either is constant."""
    a, b = (x - x[weights.argmax()] for x in (a, b))  # so that a constant is exactly 0
    a, b = (x - np.average(x, weights=weights) for x in (a, b))
    return percent(float(weights @ (a * b)), float(np.sqrt((weights @ a**2) * (weights @ b**2))))


def score(examples: Sequence[Example[float]], predictions: Sequence[float | None], schema: ValueSchema) -> Score:
    """A blank text is given the training file's mean."""
    gold = np.array([example.gold for example in examples])
    found = np.array([schema.mean if value is None else value for value in predictions])
    orders, ones = [np.unique(values, return_inverse=True)[1] for values in (gold, found)], np.ones(len(gold))

    def spearman(weights: np.ndarray) -> float:
        counts = [np.bincount(order, weights) for order in orders]
        a, b = ((np.cumsum(count) - count / 2)[order] for count, order in zip(counts, orders, strict=True))
        return _pearson(a, b, weights)

    others = {"pearson": _pearson(gold, found, ones), "rmse": float(np.sqrt(np.mean((gold - found) ** 2)))}
    return Score("spearman", spearman(ones), others, {}, of_sample=spearman)
