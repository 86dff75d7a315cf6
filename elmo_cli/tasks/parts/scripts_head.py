"""The layer that scores the edit scripts that fit each word."""

import numpy as np
from torch import Tensor, nn

from elmo_cli.tasks.arrays import NEVER, Arrays, grid, starts_of
from elmo_cli.tasks.layers import Context, Dense, random_weight


class ScriptChooser(nn.Module):
    """Its features and targets are those of `Scripts`."""

    def __init__(self, width: int, scripts: int, size: int = 64) -> None:
        super().__init__()
        self.query, self.table = Dense(width, size), random_weight(scripts, size + 1, 0.02)

    def forward(self, h: Tensor, features: Arrays, ctx: Context) -> Tensor:
        """(N, most scripts)."""
        counts = features["counts"]
        rows, (places, is_script) = ctx.gather(self.table, features["scripts"]), grid(starts_of(counts), counts)
        queries = ctx.gather(self.query(h, ctx), np.repeat(np.arange(len(counts)), counts))
        scores = ctx.gather((rows[:, 1:] * queries).sum(1) + 4 * rows[:, 0], places)
        return scores.masked_fill(ctx.tensor(~is_script), NEVER)

    def loss(self, h: Tensor, targets: Arrays, ctx: Context) -> Tensor:
        scores, counts = self(h, targets, ctx), targets["counts"]
        is_right = targets["is_right"][grid(starts_of(counts), counts)[0]]
        is_right |= ~is_right.any(1, keepdims=True)  # a word without a target has no loss
        return (scores.logsumexp(1) - scores.masked_fill(ctx.tensor(~is_right), NEVER).logsumexp(1)).sum()
