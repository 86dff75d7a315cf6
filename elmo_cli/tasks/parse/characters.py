"""A text as the segmenter sees it: its characters without the spaces, each with hashes of what is around it."""

import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from elmo_cli.tokens.words import key_of, spaced_characters

NO_GAP, SPACE, OTHER_SPACES, BLANK_LINE = range(4)

# Stored segmenters depend on these, and on `features`.
_PRIME = np.int64(0x2545F4914F6CDD1D)
_LONGEST_WORD = 8  # characters of a known word that is looked for
LONGEST_RARE = 4  # the same, of a rare one


class Characters(NamedTuple):
    """Each array has an item for each character, as a reader counts them."""

    starts: np.ndarray  # in code points
    ends: np.ndarray
    gaps: np.ndarray  # what follows it
    codes: np.ndarray
    keys: np.ndarray  # the same, whatever its case or digit
    kinds: np.ndarray  # Unicode's category, and its block
    is_alphanumeric: np.ndarray


@lru_cache(1 << 16)
def _describe(piece: str) -> tuple[int, ...]:
    character = piece.rstrip()
    gap, composed = piece[len(character) :], unicodedata.normalize("NFC", character)
    is_blank_line = gap.count("\n") > 1 or gap.count("\r") > 1 or "\u2029" in gap
    kind = BLANK_LINE if is_blank_line else SPACE if gap == " " else OTHER_SPACES if gap else NO_GAP
    category = unicodedata.category(composed[0]) + str((ord(composed[0]) >> 11).bit_length())
    hashes = (zlib.crc32(text.encode()) for text in (composed, key_of(composed), category))
    return len(piece), len(character), kind, *hashes, composed[0].isalnum()


def characters_of(text: str) -> Characters:
    pieces = spaced_characters(text)
    numbers = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    table = np.array(list(map(_describe, numbers)), np.int64).reshape(-1, 7).T
    sizes, lengths, *rest = table[:, np.fromiter(map(numbers.__getitem__, pieces), np.int64, len(pieces))]
    starts = len(text) - sizes.sum() + np.cumsum(sizes) - sizes
    return Characters(starts, starts + lengths, *rest)


def _shifted(values: np.ndarray, by: int) -> np.ndarray:
    """The value `by` places on, or 0 past an end."""
    padding = np.zeros(abs(by), values.dtype)
    return np.concatenate([values, padding])[by:] if by >= 0 else np.concatenate([padding, values])[:by]


def _hashed(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    for other in others:
        first = first * _PRIME + other
    return first


def span_hashes(keys: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """A hash of each of the runs into which `firsts` cuts the keys."""
    lengths = np.diff(firsts, append=len(keys))
    remaining = np.repeat(firsts + lengths - 1, lengths) - np.arange(len(keys))
    return np.add.reduceat(keys * _PRIME**remaining, firsts)


class Index:
    """A hash table of sorted hashes. Only those that share a slot need a binary search, which is much slower."""

    def __init__(self, known: np.ndarray) -> None:
        self._known, self._shift = np.append(0, known), 61 - len(known).bit_length()
        slots, firsts, counts = np.unique(self._slots(known), return_index=True, return_counts=True)
        self._table = np.zeros(1 << (64 - self._shift), np.int32)
        self._table[slots] = np.where(counts == 1, firsts + 1, -1)

    def _slots(self, hashes: np.ndarray) -> np.ndarray:
        return hashes * _PRIME >> self._shift  # a negative one counts from the table's end

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """Each one's place among the known, counted from 1; or 0."""
        places = self._table[self._slots(hashes)]
        is_shared = places < 0
        places[is_shared] = np.searchsorted(self._known[1:], hashes[is_shared], "right")
        return np.where(self._known[places] == hashes, places, 0)


class Lexicon:
    """The sorted hashes of the common tokens; and packed bits, of which each short rare token sets one.

    Those are a Bloom filter, which also answers yes for a great many strings that no text had, so it lists no word.
    """

    def __init__(self, words: np.ndarray, rare: np.ndarray) -> None:
        self._words, self._bits = Index(words), np.unpackbits(rare.astype(np.uint8)).astype(bool)

    def has(self, hashes: np.ndarray, length: int) -> np.ndarray:
        found = self._words.find(hashes) > 0
        return found | self._bits[hashes % len(self._bits)] if self._bits.size and length <= LONGEST_RARE else found


def _known_words(keys: np.ndarray, words: Lexicon, hidden: np.ndarray | None) -> Iterable[np.ndarray]:
    """The lengths of the longest known words that start after each character, end at it, and go on past it."""
    starting, ending, crossing = np.zeros((3, len(keys)), np.int64)
    hashes = keys
    for length in range(2, min(_LONGEST_WORD, len(keys)) + 1):
        hashes = _hashed(hashes[:-1], keys[length - 1 :])
        at = np.flatnonzero(words.has(hashes, length) & (keys[: len(hashes)] != 0))  # none starts between two texts
        at = at if hidden is None else at[hidden[at] != length]
        starting[at], ending[at + length - 1] = length, length
        for inside in range(length - 1):
            crossing[at + inside] = length
    return _shifted(starting, 1), ending, crossing


def _as_last_seen(text: Characters, is_spaced: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """For a mark, the spaces around it now and the time before: so a straight quote is known to open or to close."""
    spacing, marks = 1 + 2 * _shifted(is_spaced, -1) + is_spaced, np.flatnonzero(text.is_alphanumeric == 0)
    keys, before = text.keys + (owners << 32), np.zeros_like(spacing)
    order = marks[np.argsort(keys[marks], kind="stable")]
    before[order] = _shifted(spacing[order], -1) * (_shifted(keys[order], -1) == keys[order])
    return _hashed(text.keys, spacing, before) * (1 - text.is_alphanumeric)


def features(texts: Sequence[Characters], words: Lexicon, hidden: np.ndarray | None = None) -> np.ndarray:
    """Hashes (characters, features) for the texts end to end, none affected by another. `words` are the known tokens.

    In training, `hidden` has the length, at its start, of each token that is not to count as known there.
    """
    sizes = np.array([len(text.gaps) for text in texts])
    ends = np.cumsum(sizes + 1) - 1  # after each text comes a character that is all zeros
    text = Characters(*np.insert(np.concatenate(texts, 1), np.cumsum(sizes), 0, 1))
    is_spaced = (text.gaps > NO_GAP).astype(np.int64)
    is_spaced[ends - 1] = (np.add.reduceat(is_spaced, ends - sizes) / sizes >= 0.03) | (sizes == 1)
    keys, kinds = 2 * text.keys + is_spaced, 2 * text.kinds + is_spaced
    joins = text.is_alphanumeric & _shifted(text.is_alphanumeric & (1 - is_spaced), -1)
    firsts = np.flatnonzero(joins == 0)
    runs, run_of = span_hashes(text.keys, firsts), np.cumsum(joins == 0) - 1
    starting, ending, crossing = _known_words(text.keys, words, hidden)
    columns = [
        text.codes,
        _hashed(_shifted(kinds, -1), kinds, _shifted(text.kinds, 1)),
        _hashed(_shifted(keys, -1), keys),
        _hashed(keys, _shifted(text.keys, 1)),
        _hashed(_shifted(keys, -1), keys, _shifted(text.keys, 1)),
        runs[run_of],
        _hashed(_shifted(runs, -1)[run_of], keys) * (1 - text.is_alphanumeric),
        _hashed(starting, ending, is_spaced),
        _hashed(crossing, is_spaced),
        _as_last_seen(text, is_spaced, np.repeat(np.arange(len(texts)), sizes + 1)),
    ]
    return _hashed(np.delete(np.stack(columns, 1), ends, 0), np.arange(len(columns)))
