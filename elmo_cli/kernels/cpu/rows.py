"""Adding the states of pieces to their words."""

import numpy as np

from elmo_cli.kernels.cpu.jit import kernel


@kernel
def add_rows(out: np.ndarray, part: int, targets: np.ndarray, rows: np.ndarray, scales: np.ndarray) -> None:
    """out[targets[n], part] += rows[n] * scales[n], in order. A negative target is skipped."""
    for n in range(len(targets)):
        if targets[n] >= 0:
            target, row, scale = out[targets[n], part], rows[n], scales[n]
            for j in range(len(row)):
                target[j] += row[j] * scale
