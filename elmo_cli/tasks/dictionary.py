"""The user's list of terms, kept as hashes, and the features that a word gets from the terms that cover it."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import regex
import safetensors.numpy

from elmo_cli import storage
from elmo_cli.documents.reading.visible import clean
from elmo_cli.tasks.arrays import ranges
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tokens.cache import by_word
from elmo_cli.tokens.folding import ODD_APOSTROPHES, without_accents

LONGEST_TERM = 200  # characters of its loose key

_VALUE = np.uint64((1 << 24) - 1)  # a hash is the 40 bits above these, which may hold a number that goes with it
_BASE, _SALT = 0x9E3779B97F4A7C15, np.uint64(0xBF58476D1CE4E5B9)
_BLOCK = 4096  # words whose runs are looked up at once
_PLACES = 16  # features: loose or strict, inside a longer match or not, and a term's middle, first, last or only word
_SCALE = 4  # of a feature, so that the head learns from it before it has the training words by heart
_HIDDEN = 0.9  # how often training hides a term that only one document has

_JOINERS = regex.compile(rf"['’{ODD_APOSTROPHES}′＇_−\p{{Pd}}]")
_PIECE = regex.compile(r"(?V1)[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]]+|\S")


class Keys(NamedTuple):
    """A text's keys are those of its words, joined, so it does not matter how its punctuation was split."""

    loose: str  # without case, accents, spaces, hyphens and apostrophes
    strict: str  # with accents, spaces, and capitals after a word's first letter: `AS` is not `as`, but `As` is


def keys_of(text: str) -> Keys:
    pieces = _PIECE.findall(unicodedata.normalize("NFKD", _JOINERS.sub(" ", clean(text))))
    loose = without_accents("".join(pieces).casefold())
    return Keys(loose, "".join([f"{piece[0].lower()}{piece[1:]} " for piece in pieces]))


_keys_of_word = by_word(keys_of)


class _Runs:
    """The polynomial hash of any run of some strings, from sums over their prefixes (Karp and Rabin 1987)."""

    def __init__(self, strings: Sequence[str]) -> None:
        codes = np.frombuffer(f"\0{''.join(strings)}".encode("utf-32-le", "replace"), "<u4")
        powers, inverses = (np.full(len(codes), pow(_BASE, n, 1 << 64), np.uint64).cumprod() for n in (1, -1))
        self.bounds = np.cumsum([0, *map(len, strings)])
        self._sums, self._inverses = (codes * powers).cumsum()[self.bounds], inverses[self.bounds] * _SALT

    def hashes(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (self._sums[ends] - self._sums[starts]) * self._inverses[starts] & ~_VALUE


def hashes_of(strings: Sequence[str]) -> np.ndarray:
    places = np.arange(len(strings))
    return _Runs(strings).hashes(places, places + 1)


def _find(table: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry of the sorted `table` that has one of the hashes: that hash's index, and the entry's number."""
    firsts = table.searchsorted(hashes)
    found = np.flatnonzero(table.take(firsts, mode="clip") & ~_VALUE == hashes) if len(table) else firsts[:0]
    counts = table.searchsorted(hashes[found] | _VALUE, "right") - firsts[found]
    return found.repeat(counts), (table[ranges(firsts[found], counts)] & _VALUE).astype(np.int64)


class Matches(NamedTuple):
    """A row for each label of each run of words that is a term. Words are counted through all the texts."""

    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray
    hashes: np.ndarray
    are_strict: np.ndarray

    def where(self, chosen: np.ndarray) -> "Matches":
        return Matches(*(column[chosen] for column in self))


@dataclass(frozen=True, eq=False)
class Dictionary:
    terms: np.ndarray  # the sorted hashes of their loose keys, each with a label's number from 1, or 0 for none
    spellings: np.ndarray  # those of their strict keys
    longest: int  # of the loose keys
    documents: np.ndarray | None = None  # only in a fit: its training text's terms, with how many documents have each

    @property
    def size(self) -> int:
        """The number of terms, of which one may have several labels."""
        return 1 + int(np.count_nonzero(np.diff(self.terms & ~_VALUE)))

    @cached_property
    def width(self) -> int:
        """The number of features."""
        return _PLACES + int((self.terms & _VALUE).max())

    def count_listed(self, texts: Iterable[str]) -> int:
        return len(set(_find(self.terms, hashes_of([keys_of(text).loose for text in texts]))[0]))

    def matches(self, texts: Sequence[Sequence[str]]) -> Matches:
        keys, lengths = list(map(_keys_of_word, chain(*texts))), np.array(list(map(len, texts)))
        loose, strict = _Runs([key.loose for key in keys]), _Runs([key.strict for key in keys])
        words = np.flatnonzero(np.diff(loose.bounds))  # a match does not start or end at a hyphen
        reach = loose.bounds.searchsorted(loose.bounds[words] + self.longest, "right") - 1
        pasts, found = words.searchsorted(np.minimum(reach, lengths.cumsum().repeat(lengths)[words])), []
        for firsts in np.array_split(np.arange(len(words)), len(words) // _BLOCK + 1):
            counts = pasts[firsts] - firsts
            starts, ends = words[firsts].repeat(counts), words[ranges(firsts, counts)] + 1
            rows, labels = _find(self.terms, loose.hashes(starts, ends))
            found.append((starts[rows], ends[rows], labels))
        starts, ends, labels = map(np.concatenate, zip(*found, strict=True))
        are_strict = np.zeros(len(starts), bool)
        are_strict[_find(self.spellings, strict.hashes(starts, ends))[0]] = True
        return Matches(starts, ends, labels, loose.hashes(starts, ends), are_strict)

    def for_training(self, train: Rarity) -> Self:
        texts, numbers = [text.words for text, _ in train.texts], np.array([n for _, n in train.texts], np.uint64)
        found = self.matches(texts)
        pairs = np.unique(found.hashes | numbers.repeat(list(map(len, texts)))[found.starts])
        hashes, counts = np.unique(pairs & ~_VALUE, return_counts=True)
        return replace(self, documents=hashes | counts.astype(np.uint64))

    def features(self, texts: Sequence[Sequence[str]], generator: np.random.Generator | None = None) -> np.ndarray:
        """(N, width): each word's places in the matches that cover it, and the labels of the outermost.

        A list that was made from the training text has all of its names and few new ones. So training, which gives a
        `generator`, mostly hides a term that few documents have: without them, it might not have been listed.
        """
        lengths, found = list(map(len, texts)), self.matches(texts)
        if generator and self.documents is not None:
            rates, (rows, counts) = np.zeros(len(found.starts)), _find(self.documents, found.hashes)
            rates[rows] = _HIDDEN / counts
            found = found.where(generator.spawn(1)[0].random(len(texts)).repeat(lengths)[found.starts] >= rates)
        x = np.zeros((sum(lengths), self.width), np.float32)
        for is_strict, (starts, ends, labels, *_) in enumerate((found, found.where(found.are_strict))):
            furthest = np.zeros(len(x) + 1, np.int64)  # the end of the longest match from the word before
            np.maximum.at(furthest, starts + 1, ends)
            is_outer = (ends == furthest[starts + 1]) & (ends > np.maximum.accumulate(furthest)[starts])
            words, match = ranges(starts, ends - starts), np.arange(len(starts)).repeat(ends - starts)
            places = (words == starts[match]) + 2 * (words == ends[match] - 1)
            x[words, 8 * is_strict + 4 * is_outer[match] + places] = _SCALE
            shown = (is_outer & (labels > 0))[match]
            x[words[shown], _PLACES - 1 + labels[match[shown]]] = _SCALE
        return x

    def as_bytes(self) -> bytes:
        longest = np.array([self.longest], np.uint64)
        return safetensors.numpy.save({"terms": self.terms, "spellings": self.spellings, "longest": longest})

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            arrays = safetensors.numpy.load(storage.read_bytes(path))
            terms, spellings, longest = (arrays[name] for name in ("terms", "spellings", "longest"))
        except (safetensors.SafetensorError, KeyError) as error:
            raise storage.damaged(path, repr(error)) from None
        if any(array.dtype != np.uint64 or array.ndim != 1 or not len(array) for array in arrays.values()):
            raise storage.damaged(path, "it does not hold lists of hashes")
        return cls(terms, spellings, min(int(longest[0]), LONGEST_TERM))
