"""An example's likeliest labels. Keeping every label's probability would take memory for labels times examples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MOST_LABELS = 100
_BINS_PER_NAT = 8  # of the tail's histogram: its sum is then within 0.4% for slopes up to 3, and 0.02% below 1
_NO_TAIL = np.zeros((2, 0), np.float32)


class Likeliest(NamedTuple):
    ids: np.ndarray  # (K,) places in the schema's labels, in rising order
    probabilities: np.ndarray  # (K,)
    tail: np.ndarray = _NO_TAIL  # (2, bins) of the other labels: a mean probability, and how many have about that


class Probabilities(dict[str, float]):
    """By label, with the `tail` that calibration needs to normalise them again."""

    tail = _NO_TAIL


def tail_of(probabilities: object) -> np.ndarray:
    return getattr(probabilities, "tail", _NO_TAIL)


def at_least(probabilities: np.ndarray, least: float = np.inf) -> Likeliest:
    """The `MOST_LABELS` likeliest of independent labels, and any more whose probability reaches `least`."""
    is_kept = probabilities >= least
    is_kept[np.argpartition(-probabilities, min(MOST_LABELS, len(probabilities)) - 1)[:MOST_LABELS]] = True
    ids = np.flatnonzero(is_kept).astype(np.int32)
    return Likeliest(ids, probabilities[ids])


def with_tail(probabilities: np.ndarray) -> Likeliest:
    """The `MOST_LABELS` likeliest of a distribution, and a histogram of the rest."""
    kept = at_least(probabilities)
    others = np.delete(probabilities, kept.ids)
    others = others[others > 0]
    if not len(others):
        return kept
    bins = (-_BINS_PER_NAT * np.log(others)).astype(np.int64)
    counts, sums = np.bincount(bins), np.bincount(bins, others)
    used = counts > 0
    return kept._replace(tail=np.array([sums[used] / counts[used], counts[used]], np.float32))


def by_label(found: Likeliest, labels: Sequence[str]) -> Probabilities:
    named = Probabilities(zip(map(labels.__getitem__, found.ids.tolist()), found.probabilities.tolist(), strict=True))
    named.tail = found.tail
    return named
