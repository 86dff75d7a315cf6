"""Attention from one text to another."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.tasks.arrays import NEVER, grid, ranges
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.parts.matching import MATCHES

_BLOCK = 256  # words of a long text that attend together
_MAX_PAIRS = 1 << 21  # pairs of words that are compared at once

Texts = Sequence[np.ndarray]  # the starts (B,) and lengths (B,) of texts among N rows


class Attention(nn.Module):
    """Dot-product attention from one text to another, with a learned bonus for each kind of match.

    With a `window`, it sees only that many of a longer text's words: those at the same relative position.
    """

    def __init__(self, width: int, window: int = 0) -> None:
        super().__init__()
        self._window = window
        self.emphasis = nn.Parameter(torch.full((width,), 4 * width**-0.5))
        self.sameness = nn.Parameter(torch.ones(MATCHES))

    def _blocks(self, queries: Texts, keys: Texts) -> np.ndarray:
        """(4, blocks): the start and length of each block of queries, and of the keys that it sees."""
        counts = -(-queries[1] // _BLOCK)
        start, length, key_start, key_length = (np.repeat(part, counts) for part in (*queries, *keys))
        offset, seen = _BLOCK * ranges(0 * counts, counts), np.minimum(key_length, self._window or key_length)
        size = np.minimum(length - offset, _BLOCK)
        first = ((2 * offset + size) * key_length // length - seen) // 2
        return np.stack([start + offset, size, key_start + first.clip(0, key_length - seen), seen])

    def forward(
        self, h: Tensor, codes: np.ndarray, queries: Texts, keys: Texts, ctx: Context
    ) -> tuple[Tensor, np.ndarray]:
        """For the M words of `queries` in h (N, width): what they attend to (M, width), and matches (M, MATCHES)."""
        blocks, attended, matches = self._blocks(queries, keys), [], []
        step = max(_MAX_PAIRS // (blocks[1].max() * blocks[3].max()), 1)
        for first in range(0, blocks.shape[1], step):
            part = blocks[:, first : first + step]
            (rows, mask), (key_rows, key_mask) = grid(*part[:2]), grid(*part[2:])
            same = codes[rows][:, :, None] == codes[key_rows][:, None]  # (B, T, U, MATCHES)
            values = ctx.gather(h, key_rows)
            scores = ctx.gather(h, rows) @ (values * self.emphasis).mT + ctx.tensor(same).to(h.dtype) @ self.sameness
            weights = (scores + ctx.tensor(np.where(key_mask, 0, NEVER).astype(np.float32)).unsqueeze(1)).softmax(2)
            attended.append(ctx.gather((weights @ values).flatten(0, 1), np.flatnonzero(mask)))
            matches.append(same.any(2)[mask])
        return torch.cat(attended), np.concatenate(matches).astype(np.float32)
