"""The probabilities of an example's labels."""

from collections.abc import Sequence

import numpy as np

Likeliest = np.ndarray


def by_label(found: Likeliest, labels: Sequence[str]) -> dict[str, float]:
    return dict(zip(labels, found.tolist(), strict=True))
