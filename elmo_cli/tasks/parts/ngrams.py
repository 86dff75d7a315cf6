"""A text's n-grams, as 32-bit hashes: runs of characters within a word, and pairs of words.

They are the same whatever the case and the accents, and a pair is the same whatever marks stand between its words.
Stored tasks depend on these hashes.
"""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from elmo_cli.documents.reading.visible import clean
from elmo_cli.tokens.cache import by_word
from elmo_cli.tokens.folding import without_accents
from elmo_cli.tokens.words import LONG_NUMBER, key_of

PAIR = 1 << 31  # the bit that a pair's hash has, and a run of characters' lacks

_LENGTHS = (2, 3, 4, 5)
_NOT_ZERO = re.compile(r"[^\D0]")
_LONG_NUMBER_IN_WORDS = re.compile(r"\d(?:\D{0,4}\d){4,}")  # as in (555) 123-4567, once it is split


def _plain(word: str) -> str:
    """In lower case, without accents and apostrophes."""
    return without_accents(unicodedata.normalize("NFKC", word).lower()).replace("'", "")


@partial(by_word, most=1 << 17)
def _folded(word: str) -> str:
    """With 0 for each digit, too."""
    return _plain(key_of(word))


def are_marks(words: Sequence[str]) -> list[bool]:
    """Whether each is what a cleaner would strip: punctuation, an emoji or the name in a @handle."""
    keys = list(map(_folded, words))
    return ["@" in (before, key[:1]) or not any(map(str.isalnum, key)) for before, key in pairwise(["", *keys])]


def _runs(word: str) -> list[str]:
    spaced = f" {word} "
    return [spaced[start : start + n] for n in _LENGTHS for start in range(len(spaced) - n + 1)]


def character_hashes(word: str) -> list[int]:
    """A short number has the runs of its shape, and of its own digits. Pairs have no digits, or they would join up."""
    runs = _runs(_folded(word))
    if _NOT_ZERO.search(word) and not LONG_NUMBER.search(word := _plain(clean(word))):
        runs += filter(_NOT_ZERO.search, _runs(word))
    return [zlib.crc32(run.encode(errors="replace")) % PAIR for run in runs]


def without_long_numbers(words: Sequence[str]) -> list[str]:
    """With 0 for their digits, even where they are written in groups."""
    return _LONG_NUMBER_IN_WORDS.sub(lambda number: _NOT_ZERO.sub("0", number[0]), "\0".join(words)).split("\0")


def pair_hashes(words: Sequence[str], marks: Sequence[bool]) -> list[int]:
    kept = [_folded(word) for word, is_mark in zip(words, marks, strict=True) if not is_mark]
    return [zlib.crc32(f"{first} {second}".encode(errors="replace")) | PAIR for first, second in pairwise(kept)]
