"""A model's static word vectors: means of hashed character n-grams, as in fastText (Bojanowski et al. 2017).

Tasks read them beside the mix, as the ELMo paper's read GloVe. They know rare words better than pieces do.
"""

import functools
import zlib
from collections.abc import Sequence

import numpy as np

from elmo_cli.tokens.tokenizer import Tokenizer
from elmo_cli.tokens.words import key_of

# Stored vectors depend on these and on `rows_of`.
_NGRAM_LENGTHS = (3, 4, 5)
_WHOLE_WORD_REPEATS = 3  # how many n-grams each of the whole word's rows counts for
_END_CHARACTERS = 20  # a longer word has the n-grams of this many characters at each end


def rows_of(key: str, count: int) -> list[int]:
    """Which of a table's `count` rows make up a word, given as its `key_of`."""
    marked = f"<{key}>"
    # The whole word has two rows, so that a collision in one does not make two words alike.
    whole = [zlib.crc32(marked[::step].encode(errors="replace"), 1) for step in (1, -1)] * _WHOLE_WORD_REPEATS
    if len(marked) > 2 * _END_CHARACTERS:
        marked = marked[:_END_CHARACTERS] + marked[-_END_CHARACTERS:]
    ngrams = (marked[start : start + n] for n in _NGRAM_LENGTHS for start in range(len(marked) - n + 1))
    return [code % count for code in (*whole, *(zlib.crc32(ngram.encode(errors="replace")) for ngram in ngrams))]


class WordVectors:
    """`table` (rows, 2, S) is float16. One half was learned from a word's neighbours, and the other from its topic."""

    def __init__(self, table: np.ndarray, tokenizer: Tokenizer) -> None:
        self.table, self._tokenizer, self.size = table, tokenizer, 2 * table.shape[2]
        self._cached = functools.lru_cache(1 << 16)(self._vector)

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, Tokenizer]]:
        return WordVectors, (self.table, self._tokenizer)

    def _vector(self, word: str) -> bytes:
        """Each half has a mean square of 1. A word that was pretrained in parts, such as `U.S.`, is their mean."""
        parts = [rows_of(key_of(part), len(self.table)) for part in self._tokenizer.parts(word)]
        total = np.sum([self.table[rows].astype(np.float32).sum(0) / len(rows) for rows in parts], 0)
        return bytes((total / np.sqrt(np.square(total).mean(1, keepdims=True) + 1e-12)).astype(np.float16))

    def of(self, words: Sequence[str]) -> np.ndarray:
        """(words, size), in float16."""
        return np.frombuffer(bytearray().join(map(self._cached, words)), np.float16).reshape(len(words), self.size)
