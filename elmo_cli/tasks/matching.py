"""Comparing two texts: exact-match features, and attention from one to the other."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Document
from elmo_cli.documents.visible import clean
from elmo_cli.tasks.layers import NEVER, Context, grid, ranges

MATCHES = 3  # kinds of match between two words: exact, ignoring case, and in the first four letters

_BLOCK = 256  # words of a long text that attend together
_MAX_PAIRS = 1 << 21  # pairs of words that are compared at once

Texts = Sequence[np.ndarray]  # the starts (B,) and lengths (B,) of texts among N rows


def word_codes(texts: Sequence[Document]) -> np.ndarray:
    """(N, MATCHES): an id for each word and kind of match. Two words match if their ids are equal."""
    words = [word for text in texts for word in text.words]
    distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
    composed = [clean(word) for word in distinct]
    forms: list[Callable[[str], str]] = [str, str.casefold, lambda word: word.casefold()[:4]]
    codes = []
    for form in forms:
        seen: dict[str, int] = {}
        codes.append([seen.setdefault(form(word), len(seen)) for word in composed])
    return np.array(codes).T[[distinct[word] for word in words]]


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
