"""How far a score may be off by chance: the documents are drawn again, with replacement (Efron 1979)."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.metrics import Score

_SAMPLES = 1000
_LEAST_GROUPS = 20  # with fewer articles than this, their examples are drawn one by one


def units_of(examples: Sequence[Example[Any]]) -> list[object]:
    """What each example is drawn with. Two tasks that cut a document differently still agree on its unit."""
    wholes = [first.part.whole if first.part else first for first in (example.documents[0] for example in examples)]
    groups = [(whole.place.file, whole.group) if whole.group else whole.place for whole in wholes]
    if len(set(groups)) >= _LEAST_GROUPS:
        return list(groups)
    return [(e.place, part.start if (part := e.documents[0].part) else 0) for e in examples]


def resamples(*sides: Sequence[object]) -> Iterator[list[np.ndarray]]:
    """For each sample, how often each example of each side is in it. The samples are the same on every run."""
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(unit for side in sides for unit in side))}
    indices, generator = [np.array([numbers[unit] for unit in side]) for side in sides], np.random.default_rng(0)
    for _ in range(_SAMPLES):
        counts = np.bincount(generator.integers(len(numbers), size=len(numbers)), minlength=len(numbers)).astype(float)
        yield [counts[side] for side in indices]


def _middle(values: Sequence[float] | np.ndarray) -> list[float]:
    return list(map(float, np.percentile(values, [2.5, 97.5])))


def interval(score: Score, units: Sequence[object]) -> list[float]:
    """The 95% interval. That of an accuracy takes in Wilson's, since samples of a few dozen hardly differ near 100."""
    low, high = _middle([score.of_sample(weights) for (weights,) in resamples(units)])
    if score.metric == "accuracy" and (count := sum(label["support"] for label in score.labels.values())):
        right, z = score.score / 100 * count, 1.96
        middle, margin = right + z * z / 2, z * math.sqrt(max(right * (count - right), 0) / count + z * z / 4)
        ends = [100 * end / (count + z * z) for end in (middle - margin, middle + margin)]
        return [max(min(low, ends[0]), 0.0), min(max(high, ends[1]), 100.0)]
    return [low, high]


def interval_of_mean(scores: Sequence[Score], units: Sequence[Sequence[object]]) -> list[float]:
    """The same for the mean of several scores, on different examples. Each counts as often as those were drawn."""
    means = []
    for sample in resamples(*units):
        drawn = [(score.of_sample(n), n.mean()) for score, n in zip(scores, sample, strict=True) if n.any()]
        means.append(sum(value * weight for value, weight in drawn) / sum(weight for _, weight in drawn))
    return _middle(means)


def paired_test(first: Score, second: Score, units: Sequence[object], other_units: Sequence[object]) -> dict[str, Any]:
    """Both are scored on each sample. The p-value is two-sided: how often chance alone moves the difference so far."""
    difference = first.score - second.score
    samples = np.array([first.of_sample(a) - second.of_sample(b) for a, b in resamples(units, other_units)])
    as_far = int(np.count_nonzero(abs(samples - difference) >= abs(difference) - 1e-9))
    return {"difference": difference, "difference_interval": _middle(samples), "p_value": (as_far + 1) / (_SAMPLES + 1)}
