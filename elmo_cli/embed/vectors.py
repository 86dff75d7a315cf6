"""Sentences to arrays in memory: one row per word, pooled or padded."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from elmo_cli.errors import log
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.tokens.tokenizer import UNKNOWN, UNKNOWN_WORD


def has_closed_vocabulary(model: Pretrained) -> bool:
    return model.tokenizer.unit == "word" and not model.network.token_encoder.open_vocabulary


class UnknownWords:
    """Counts the words that a model reads as <unk>."""

    def __init__(self, model: Pretrained) -> None:
        self._tokenizer = model.tokenizer if has_closed_vocabulary(model) else None
        self._words, self._unknown, self._first = 0, 0, ""

    def count(self, words: list[str]) -> list[str]:
        if self._tokenizer:
            ids = self._tokenizer.encode_words([words])[0][0]
            unknown = [words[index] for index in np.flatnonzero(ids == UNKNOWN) if words[index] != UNKNOWN_WORD]
            self._first = self._first or next(iter(unknown), "")
            self._words, self._unknown = self._words + len(words), self._unknown + len(unknown)
        return words

    def report(self) -> None:
        if self._unknown:
            log.warning(
                f"{self._unknown:,} of the {self._words:,} words (first: {self._first[:40]!r}) are not in the model's "
                "vocabulary, and were read as <unk>. A model of pieces (--unit piece) reads any word."
            )


def pool_lines(vectors: np.ndarray, lengths: Sequence[int], how: str) -> np.ndarray:
    """From (words, ...) to (lines, ...): the `mean` or `max` of each line's words, or zeros for a blank line."""
    pooled = np.zeros((len(lengths), *vectors.shape[1:]), np.float32)
    for index, part in enumerate(np.split(vectors, np.cumsum(lengths)[:-1])):
        if len(part):
            pooled[index] = part.max(0) if how == "max" else part.mean(0, dtype=np.float64)
    return pooled


def pad_lines(arrays: Sequence[np.ndarray], row: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """From one (words, *row) array per line to zero-padded (lines, longest, *row), and a mask (lines, longest)."""
    lengths = torch.tensor([len(array) for array in arrays])
    padded = torch.zeros(len(arrays), max(map(len, arrays), default=0), *row)
    for line, array in zip(padded, arrays, strict=True):
        line[: len(array)] = torch.from_numpy(array)
    return padded, torch.arange(padded.shape[1]) < lengths.unsqueeze(1)


def embed_sentences(encoder: Encoder, lines: Iterable[Sequence[str]], pool: str = "none") -> list[np.ndarray]:
    """One (words, layers, 2D) array for each line. Pooling drops the word axis, and some `Layers` the layer axis."""
    arrays = list[np.ndarray]()
    for chunk in encoder.chunks(lines):
        vectors, lengths = encoder.layers.finish(encoder.encode(chunk, len(arrays))), [len(words) for words in chunk]
        arrays.extend(
            np.split(vectors, np.cumsum(lengths)[:-1]) if pool == "none" else pool_lines(vectors, lengths, pool)
        )
    return arrays
