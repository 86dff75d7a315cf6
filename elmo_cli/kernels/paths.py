"""The best tag sequences of a linear chain, and their probabilities. `cpu/chain.py` describes the arrays."""

from typing import NamedTuple

import numpy as np

from elmo_cli.kernels.cpu import chain


class Posterior(NamedTuple):
    log_partition: float
    potentials: np.ndarray
    links: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    scale: np.ndarray
    counts: np.ndarray


def posterior(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> Posterior:
    """From `scores` (N, K) and `links` (K + 1, K + 1). See `chain.forward_backward`."""
    scores, links = scores.astype(np.float64), links.astype(np.float64)
    peaks = scores.max(1, keepdims=True)
    # The floor keeps a legal path alive however much the scores favour an illegal one.
    potentials, weights = np.exp(np.maximum(scores - peaks, -100)), np.exp(links)
    tables = np.zeros_like(scores), np.zeros_like(scores), np.zeros(len(scores)), np.zeros_like(links)
    total = chain.forward_backward(potentials, weights, lengths, *tables)
    return Posterior(total + peaks.sum(), potentials, weights, *tables)


def best_paths(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The best tag (N,) of each position. A score or a link of minus infinity is never used."""
    path = np.zeros(len(scores), np.int64)
    chain.viterbi(scores.astype(np.float64), links.astype(np.float64), lengths, np.zeros(scores.shape[1]), path)
    return path


def best_legal_paths(scores: np.ndarray, starts: np.ndarray, may_end: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The same without scores on links, in time that is linear in K. See `chain.legal_viterbi`."""
    path = np.zeros(len(scores), np.int64)
    chain.legal_viterbi(scores.astype(np.float64), starts, may_end, lengths, path)
    return path


def decode(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best tags, the probability of each, and its probability given the tag before it."""
    path, found = best_paths(scores, links, lengths), posterior(scores, links, lengths)
    alpha, beta, potential = (
        table[np.arange(len(path)), path] for table in (found.alpha, found.beta, found.potentials)
    )
    follows = found.links[np.roll(path, 1), path] * potential * beta / found.scale / np.roll(beta, 1)
    return path, alpha * beta, follows
