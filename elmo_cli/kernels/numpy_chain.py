"""The functions of `cpu/chain.py` in NumPy, for where there is no LLVM. A step is of all the sequences at once."""

import numpy as np


def _steps(lengths: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """The rows of the sequences' first positions, those of each later step, and those of their last positions."""
    lengths = lengths[lengths > 0]
    starts = np.cumsum(lengths) - lengths
    return starts, [starts[lengths > step] + step for step in range(1, lengths.max())], starts + lengths - 1


def forward_backward(
    potentials: np.ndarray,
    links: np.ndarray,
    lengths: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    scale: np.ndarray,
    endings: np.ndarray,
    counts: np.ndarray,
) -> None:
    (firsts, later, lasts), inner = _steps(lengths), links[:-1, :-1]
    for rows in (firsts, *later):
        weights = (links[-1, :-1] if rows is firsts else alpha[rows - 1] @ inner) * potentials[rows]
        scale[rows] = weights.sum(1)
        alpha[rows] = weights / scale[rows, None]
    endings[lasts] = alpha[lasts] @ links[:-1, -1]
    beta[lasts] = links[:-1, -1] / endings[lasts, None]
    for rows in reversed(later):
        onward = potentials[rows] * beta[rows] / scale[rows, None]
        beta[rows - 1] = onward @ inner.T
        counts[:-1, :-1] += inner * (alpha[rows - 1].T @ onward)
    counts[-1, :-1] += (alpha[firsts] * beta[firsts]).sum(0)
    counts[:-1, -1] += (alpha[lasts] * beta[lasts]).sum(0)


def viterbi(best: np.ndarray, links: np.ndarray, lengths: np.ndarray, reach: np.ndarray, path: np.ndarray) -> None:
    firsts, later, lasts = _steps(lengths)
    best[firsts] += links[-1, :-1]
    for rows in later:
        best[rows] += (best[rows - 1, :, None] + links[:-1, :-1]).max(1)
    path[lasts] = (best[lasts] + links[:-1, -1]).argmax(1)
    for rows in reversed(later):
        path[rows - 1] = (best[rows - 1] + links[:-1, path[rows]].T).argmax(1)


def legal_viterbi(
    best: np.ndarray, starts: np.ndarray, may_end: np.ndarray, lengths: np.ndarray, path: np.ndarray
) -> None:
    firsts, later, _ = _steps(lengths)
    best[firsts] += np.where(starts < 0, 0, -np.inf)
    for rows in later:
        before = best[rows - 1]
        ended = before[:, may_end].max(1, keepdims=True)
        best[rows] += np.where(starts < 0, ended, np.maximum(before[:, starts], before[:, starts + 1]))
    path[:] = np.where(may_end, best, -np.inf).argmax(1)
    for rows in reversed(later):
        first = starts[path[rows]]
        within = first + (best[rows - 1, first + 1] > best[rows - 1, first])
        path[rows - 1] = np.where(first < 0, path[rows - 1], within)
