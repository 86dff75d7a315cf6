"""The best tag sequences of a linear chain, and their probabilities. `cpu/chain.py` describes the arrays."""

from typing import Any, NamedTuple

import numpy as np

try:
    from elmo_cli.kernels.cpu import chain
except (ImportError, OSError):  # an exported task has no LLVM, and some systems will not run it
    from elmo_cli.kernels import numpy_chain as chain  # type: ignore[no-redef]

_SURELY_INSIDE = 0.05  # a word's probability of O


class Posterior(NamedTuple):
    log_partition: float
    potentials: np.ndarray
    links: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    scale: np.ndarray
    counts: np.ndarray


def _doubles(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64, order="C")


def posterior(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> Posterior:
    """From `scores` (N, K) and `links` (K + 1, K + 1). See `chain.forward_backward`."""
    scores, links = _doubles(scores), _doubles(links)
    peaks = scores.max(1, keepdims=True)
    # The floor keeps a legal path alive however much the scores favour an illegal one.
    potentials, weights = np.exp(np.maximum(scores - peaks, -100)), np.exp(links)
    alpha, beta, counts = np.zeros_like(scores), np.zeros_like(scores), np.zeros_like(links)
    scale, endings = np.zeros((2, len(scores)))
    chain.forward_backward(potentials, weights, lengths, alpha, beta, scale, endings, counts)
    total = np.log(scale).sum() + np.log(endings[np.cumsum(lengths)[lengths > 0] - 1]).sum() + peaks.sum()
    return Posterior(total, potentials, weights, alpha, beta, scale, counts)


def best_paths(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The best tag (N,) of each position. A score or a link of minus infinity is never used."""
    path = np.zeros(len(scores), np.int64)
    chain.viterbi(_doubles(scores), _doubles(links), lengths, np.zeros(scores.shape[1]), path)
    return path


def best_legal_paths(scores: np.ndarray, starts: np.ndarray, may_end: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The same without scores on links, in time that is linear in K. See `chain.legal_viterbi`."""
    path = np.zeros(len(scores), np.int64)
    chain.legal_viterbi(_doubles(scores), starts, may_end, lengths, path)
    return path


def likely_spans(found: Posterior, lengths: np.ndarray, threshold: Any) -> np.ndarray:
    """The tags (N,) of the spans whose probability is over `threshold`; of two that overlap, the likelier.

    Tag 0 is O, and then each kind has B, I, E and S. The best path misses a name whose kind or end is in doubt.
    """
    marginals, is_last = found.alpha * found.beta, np.zeros(len(found.alpha), bool)
    is_last[np.cumsum(lengths) - 1] = True
    words, kinds = np.nonzero(marginals[:, 4::4] > threshold)
    spans = [*zip(-marginals[words, 4 * kinds + 4], words, words, 4 * kinds + 1, strict=True)]
    starts, kinds = np.nonzero(marginals[:, 1::4] > threshold)
    words, begin = starts, 4 * kinds + 1
    tags, forward = begin, found.alpha[starts, begin]  # of each open span's last word so far
    while (is_open := (forward * found.beta[words, tags] > threshold) & ~is_last[words]).any():
        starts, words, begin, tags, forward = (each[is_open] for each in (starts, words + 1, begin, tags, forward))
        forward, closed = (
            forward * found.links[tags, tag] * found.potentials[words, tag] / found.scale[words]
            for tag in (begin + 1, begin + 2)
        )
        closed, tags = closed * found.beta[words, begin + 2], begin + 1
        spans += zip(*(each[closed > threshold] for each in (-closed, starts, words, begin)), strict=True)
    path = np.zeros(len(is_last), np.int64)
    for _, first, last, tag in sorted(spans):
        if not path[first : last + 1].any():
            path[first : last + 1] = [tag + 3] if first == last else [tag, *[tag + 1] * (last - first - 1), tag + 2]
    return path


def decode(
    scores: np.ndarray, links: np.ndarray, lengths: np.ndarray, threshold: Any = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best tags or the `likely_spans`, the probability of each tag, and its probability given the tag before it.

    A long span with doubtful ends has no likely reading. A sequence that would lose one gets its best tags.
    """
    found = posterior(scores, links, lengths)
    path = likely_spans(found, lengths, threshold) if threshold else best_paths(scores, links, lengths)
    if threshold and (is_dropped := (path == 0) & (found.alpha[:, 0] * found.beta[:, 0] < _SURELY_INSIDE)).any():
        sequence = np.repeat(np.arange(len(lengths)), lengths)
        path = np.where(np.isin(sequence, sequence[is_dropped]), best_paths(scores, links, lengths), path)
    alpha, beta, potential = (
        table[np.arange(len(path)), path] for table in (found.alpha, found.beta, found.potentials)
    )
    follows = found.links[np.roll(path, 1), path] * potential * beta / found.scale / np.roll(beta, 1)
    return path, alpha * beta, follows
