"""The sample of the vocabulary that stands in for the softmax's denominator during training."""

from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    ids: np.ndarray  # (K,)
    log_weight: np.ndarray  # (K,) added to each logit, so that the denominator's estimate is unbiased
    row_of: np.ndarray  # (V,) where an id is in `ids`, or -1


class Sampler:
    """Draws `size` distinct ids, each with a chance that grows as its count to the power 3/4.

    Frequent ids reach a chance of 1 and are always in. The draw ignores the batch: putting the
    batch's own targets among its negatives would teach the model to shun words that are topical.
    """

    def __init__(self, counts: np.ndarray, size: int) -> None:
        weights = (counts + 0.5) ** 0.75
        self.chances = np.ones(len(counts))
        if 0 < size < len(counts):
            ranked = np.sort(weights)[::-1]
            # scales[k] would share the remaining draws out if the k most frequent ids were certain.
            scales = (size - np.arange(size)) / np.cumsum(ranked[::-1])[::-1][:size]
            self.chances = np.minimum(weights * scales[np.argmax(ranked[:size] * scales <= 1)], 1)
        self._log_weights = -np.log(self.chances).astype(np.float32)

    def draw(self, random: np.random.Generator) -> Sample:
        """Systematic sampling: lay the chances end to end, shuffled, and take a hit at each whole number."""
        order = random.permutation(len(self.chances))
        hits = np.floor(np.cumsum(self.chances[order]) + random.random())
        ids = np.sort(order[np.diff(hits, prepend=0) > 0])
        row_of = np.full(len(order), -1)
        row_of[ids] = np.arange(len(ids))
        return Sample(ids, self._log_weights[ids], row_of)
