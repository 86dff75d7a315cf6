"""Sampled softmax: the ids from which training estimates the softmax's denominator."""

from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    ids: np.ndarray  # (K,)
    log_weight: np.ndarray  # (K,) added to each logit, so that the denominator's estimate is unbiased
    row_of: np.ndarray  # (V,) where an id is in `ids`, or -1


class Sampler:
    """Draws `size` distinct ids, each with a probability in proportion to its count to the power 3/4.

    Frequent ids reach a probability of 1. The draw ignores the batch: putting the batch's own targets
    among its negatives would teach the model to avoid words that fit the topic.
    """

    def __init__(self, counts: np.ndarray, size: int) -> None:
        weights, self._inclusion = (counts + 0.5) ** 0.75, np.ones(len(counts))  # (V,) each
        if 0 < size < len(counts):
            ranked = np.sort(weights)[::-1]
            # scales[k] turns weights into probabilities if the k most frequent ids were certain.
            scales = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
            self._inclusion = np.minimum(weights * scales[np.argmax(ranked[:size] * scales <= 1)], 1)
        self._log_weights = -np.log(self._inclusion).astype(np.float32)

    def draw(self, rng: np.random.Generator) -> Sample:
        """Systematic sampling: shuffle the ids, and take each whose cumulative probability passes an integer."""
        order = rng.permutation(len(self._inclusion))
        passed = np.floor(np.cumsum(self._inclusion[order]) + rng.random())
        ids = np.sort(order[np.diff(passed, prepend=0) > 0])
        row_of = np.full(len(order), -1)
        row_of[ids] = np.arange(len(ids))
        return Sample(ids, self._log_weights[ids], row_of)
