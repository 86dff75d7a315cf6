"""A linear-chain conditional random field (Lafferty et al. 2001) over sequences laid end to end."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.kernels.cpu import chain


class _Posterior(NamedTuple):
    log_partition: float
    potentials: np.ndarray
    links: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    scale: np.ndarray
    counts: np.ndarray


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(np.float64)


def _posterior(scores: np.ndarray, links: np.ndarray, lengths: np.ndarray) -> _Posterior:
    peaks = scores.max(1, keepdims=True)
    # The floor keeps a legal path alive however much the scores favour an illegal one.
    potentials, weights = np.exp(np.maximum(scores - peaks, -100)), np.exp(links)
    tables = np.zeros_like(scores), np.zeros_like(scores), np.zeros(len(scores)), np.zeros_like(links)
    total = chain.forward_backward(potentials, weights, lengths, *tables)
    return _Posterior(total + peaks.sum(), potentials, weights, *tables)


def best_paths(scores: Tensor, links: Tensor, lengths: np.ndarray) -> np.ndarray:
    """The best tag (N,) of each position. A score or a link of minus infinity is never used."""
    path = np.zeros(len(scores), np.int64)
    chain.viterbi(_array(scores), _array(links), lengths, np.zeros(scores.shape[1]), path)
    return path


def best_legal_paths(scores: Tensor, starts: np.ndarray, may_end: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The same without scores on links, in time that is linear in K. See `chain.legal_viterbi`."""
    path = np.zeros(len(scores), np.int64)
    chain.legal_viterbi(_array(scores), starts, may_end, lengths, path)
    return path


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, links: Tensor, lengths: np.ndarray) -> Tensor:
        with np.errstate(all="ignore"):  # if the weights have diverged, the loss is not finite, and the fit says so
            found = _posterior(_array(scores), _array(links), lengths)
            ctx.save_for_backward(scores.new_tensor(found.alpha * found.beta), scores.new_tensor(found.counts))
        return scores.new_tensor(found.log_partition)

    @staticmethod
    def backward(ctx: Any, d_total: Tensor) -> Any:
        return *(expected * d_total for expected in ctx.saved_tensors), None


class Crf(nn.Module):
    """`legal` (K + 1, K + 1) says which tag may follow which; index K is the start or the end of a sequence."""

    def __init__(self, legal: np.ndarray) -> None:
        super().__init__()
        self._illegal = ~legal
        self.transitions = nn.Parameter(torch.zeros(legal.shape))

    def _links(self) -> Tensor:
        return self.transitions.masked_fill(torch.as_tensor(self._illegal, device=self.transitions.device), -np.inf)

    def log_partition(self, scores: Tensor, lengths: np.ndarray) -> Tensor:
        """Summed over the sequences."""
        return _LogPartition.apply(scores, self._links(), lengths)

    def loss(self, scores: Tensor, tags: np.ndarray, lengths: np.ndarray) -> Tensor:
        """The negative log probability of `tags` (N,), summed over the sequences."""
        links, edge = self._links(), scores.shape[1]
        joined = np.insert(tags, np.cumsum([0, *lengths]), edge)
        uses = torch.as_tensor(joined[:-1] * (edge + 1) + joined[1:], device=scores.device)
        emitted = scores.gather(1, torch.as_tensor(tags, device=scores.device).unsqueeze(1)).sum()
        return _LogPartition.apply(scores, links, lengths) - emitted - links.flatten().index_select(0, uses).sum()

    def decode(self, scores: Tensor, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best tags, the probability of each, and its probability given the tag before it."""
        links = self._links()
        path, found = best_paths(scores, links, lengths), _posterior(_array(scores), _array(links), lengths)
        alpha, beta, potential = (
            table[np.arange(len(path)), path] for table in (found.alpha, found.beta, found.potentials)
        )
        follows = found.links[np.roll(path, 1), path] * potential * beta / found.scale / np.roll(beta, 1)
        return path, alpha * beta, follows
