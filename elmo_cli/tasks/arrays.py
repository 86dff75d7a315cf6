"""Index arithmetic for batches. B sequences of `lengths` (B,) lie end to end in N rows, with no padding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

NEVER = -1e9  # the logit of a masked position: its softmax is exactly 0

_BATCH_WORDS = 6000  # a batch of long examples ends here, whatever its size

Arrays = dict[str, np.ndarray]  # features, targets or scores, by name
T = TypeVar("T")


def prefixed(prefix: object, values: Mapping[str, T]) -> dict[str, T]:
    """Names for the arrays of one part of a head, which `unprefixed` takes out again."""
    return {f"{prefix}.{name}": value for name, value in values.items()}


def unprefixed(prefix: object, values: Mapping[str, T]) -> dict[str, T]:
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in values.items() if name.startswith(start)}


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of arange(start, start + length) for each start and length."""
    return np.arange(lengths.sum()) + np.repeat(starts - starts_of(lengths), lengths)


def cut(values: Any, lengths: Iterable[int]) -> list[Any]:
    """Split `values` into consecutive slices of these lengths."""
    ends = np.cumsum([0, *lengths]).tolist()
    return [values[start:end] for start, end in pairwise(ends)]


def grid(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row indices (B, T) of a padded batch, and a mask (B, T) that is false at padding, which repeats the last row."""
    steps = np.arange(lengths.max())
    return starts[:, None] + np.minimum(steps, lengths[:, None] - 1), steps < lengths[:, None]


def in_batches(order: Iterable[int], sizes: Sequence[int], most: int, least: int) -> Iterator[list[int]]:
    """`most` examples at a time; or, where they are long, as few as `least`."""
    batch: list[int] = []
    words = 0
    for index in order:
        if len(batch) >= most or (len(batch) >= least and words + sizes[index] > _BATCH_WORDS):
            yield batch
            batch, words = [], 0
        batch.append(index)
        words += sizes[index]
    if batch:
        yield batch
