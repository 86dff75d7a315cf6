"""A linear-chain conditional random field (Lafferty et al. 2001) over sequences laid end to end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.kernels.paths import posterior


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, links: Tensor, lengths: np.ndarray) -> Tensor:
        with np.errstate(all="ignore"):  # if the weights have diverged, the loss is not finite, and the fit says so
            found = posterior(scores.detach().cpu().numpy(), links.detach().cpu().numpy(), lengths)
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

    def links(self) -> Tensor:
        return self.transitions.masked_fill(torch.as_tensor(self._illegal, device=self.transitions.device), -np.inf)

    def log_partition(self, scores: Tensor, lengths: np.ndarray) -> Tensor:
        """Summed over the sequences."""
        return _LogPartition.apply(scores, self.links(), lengths)

    def loss(self, scores: Tensor, tags: np.ndarray, lengths: np.ndarray) -> Tensor:
        """The negative log probability of `tags` (N,), summed over the sequences."""
        links, edge = self.links(), scores.shape[1]
        joined = np.insert(tags, np.cumsum([0, *lengths]), edge)
        uses = torch.as_tensor(joined[:-1] * (edge + 1) + joined[1:], device=scores.device)
        emitted = scores.gather(1, torch.as_tensor(tags, device=scores.device).unsqueeze(1)).sum()
        return _LogPartition.apply(scores, links, lengths) - emitted - links.flatten().index_select(0, uses).sum()
