"""Reading one text in the light of another: which words they share, and attention between them."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Split, Text, text_of
from elmo_cli.tasks.layers import NEVER, Pass, grid

MATCHES = 3


def two_texts(value: Any, split: Split, what: str) -> list[Text]:
    """From two texts, or from one line with a tab between them. A blank line is two blank texts."""
    parts = (value.split("\t") if value.strip() else ["", ""]) if isinstance(value, str) else value
    if not isinstance(parts, Sequence) or len(parts) != 2:
        raise ElmoError(f"{str(value)[:40]!r} is not {what}. Give the two, in a file with a tab between them.")
    return [text_of(part, split) for part in parts]


def word_codes(texts: Sequence[Text]) -> np.ndarray:
    """(N, MATCHES): numbers that are equal where words are the same; the same but for case; and begin alike."""
    words = [word for text in texts for word in text.words]
    distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
    composed = [unicodedata.normalize("NFC", word) for word in distinct]
    forms: list[Callable[[str], str]] = [str, str.casefold, lambda word: word.casefold()[:4]]
    codes = []
    for form in forms:
        seen: dict[str, int] = {}
        codes.append([seen.setdefault(form(word), len(seen)) for word in composed])
    return np.array(codes).T[[distinct[word] for word in words]]


class Attention(nn.Module):
    """Each word of a text weighs the words of another by their likeness, and by whether they are the same."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.emphasis = nn.Parameter(torch.full((width,), 4 * width**-0.5))
        self.sameness = nn.Parameter(torch.ones(MATCHES))

    def forward(
        self, h: Tensor, codes: np.ndarray, own: Sequence[np.ndarray], other: Sequence[np.ndarray], run: Pass
    ) -> tuple[Tensor, np.ndarray]:
        """`own` and `other` are the starts and lengths of B texts in h (N, width).

        Returns, for the words of `own` end to end, what each found, and which kinds of match the other text has.
        """
        (rows, real), (other_rows, other_real) = grid(*own), grid(*other)
        same = codes[rows][:, :, None] == codes[other_rows][:, None]  # (B, T, U, MATCHES)
        values = run.rows(h, other_rows)
        scores = run.rows(h, rows) @ (values * self.emphasis).mT + run.tensor(same).to(h.dtype) @ self.sameness
        found = (scores + run.tensor(np.where(other_real, 0, NEVER).astype(np.float32)).unsqueeze(1)).softmax(
            2
        ) @ values
        return run.rows(found.flatten(0, 1), np.flatnonzero(real)), same.any(2)[real].astype(np.float32)
