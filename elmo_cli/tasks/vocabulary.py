"""A task's own words: their ids, their spellings, vectors to start them from, and splitting raw text to match."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.example import Text
from elmo_cli.text.read import files_in, read_lines
from elmo_cli.text.words import SPLITS

UNKNOWN, _BEGIN, _END = 0, 1, 2  # of characters; 0 is also the unknown word

_MOST_LEARNED = 50_000  # words; rarer ones are unknown, though the language models still read them
_MOST_GIVEN = 100_000  # words of a vector file that are kept though the training text lacks them
_MOST_JOINED = 12  # parts of a known word, such as the five of 1996-08-22
_DIGIT = re.compile(r"\d")


@functools.lru_cache(1 << 17)
def key_of(word: str) -> str:
    """Words that differ only in case or in their digits share a vector."""
    return _DIGIT.sub("0", unicodedata.normalize("NFC", word).lower())


class Vocabulary:
    """`counts` is of keys in the training text, commonest first, and then of given words that it lacks, as 0."""

    def __init__(self, counts: dict[str, int], characters: str) -> None:
        self.counts, self.characters = counts, characters
        self.learned = 1 + sum(count > 0 for count in counts.values())  # ids that training sees
        self._ids = {key: index for index, key in enumerate(counts, 1)}
        self._character_ids = {character: index for index, character in enumerate(characters, _END + 1)}
        self.spelling_size = len(characters) + _END + 1

    @classmethod
    def of(cls, texts: Iterable[Text]) -> "Vocabulary":
        keys, characters = Counter[str](), Counter[str]()
        for word, count in Counter(word for text in set(texts) for word in text.words).items():
            keys[key_of(word)] += count
            for character in unicodedata.normalize("NFC", word):
                characters[character] += count
        common = sorted(keys.items(), key=lambda item: (-item[1], item[0]))[:_MOST_LEARNED]
        # A character seen once stands in for those that were never seen.
        return cls(dict(common), "".join(sorted(character for character, count in characters.items() if count > 1)))

    def ids(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self._ids.get(key_of(word), UNKNOWN) for word in words], np.int64)

    def spelling(self, word: str) -> list[int]:
        known = self._character_ids
        return [
            _BEGIN,
            *(known.get(character, UNKNOWN) for character in unicodedata.normalize("NFC", word) or " "),
            _END,
        ]

    def _knows(self, word: str) -> bool:
        return self.counts.get(key_of(word), 0) > 0

    def split(self, line: str) -> list[str]:
        """Unicode words, joined and cut again as the training text has them: `U.S.` stays, and `isn't` may part."""
        words = []
        for chunk in line.split():
            parts = SPLITS["unicode"](chunk)[::-1]
            while parts:
                joined = ("".join(parts[: -count - 1 : -1]) for count in range(min(len(parts), _MOST_JOINED), 1, -1))
                words += self._without_clitic(word := next(filter(self._knows, joined), parts[-1]))
                while word:
                    word = word.removeprefix(parts.pop())
        return words

    def _without_clitic(self, word: str) -> list[str]:
        mark = max(word.rfind("'"), word.rfind("’"))
        if mark > 0 and not self._knows(word):
            for cut in (mark - 1, mark, mark + 1):  # is n't, cat 's, l' eau
                clitic = word[cut:] if cut <= mark else word[:cut]
                if 0 < cut < len(word) and any(self._knows(clitic.replace("’", form)) for form in "'’"):
                    return [word[:cut], word[cut:]]
        return [word]


def with_vectors(vocabulary: Vocabulary, path: Path, encoding: str | None) -> tuple[Vocabulary, np.ndarray]:
    """From a GloVe or word2vec text file: the vocabulary with the file's commonest words, and a row for each id."""
    found, size, passed = dict[str, np.ndarray](), 0, 0
    for number, line in enumerate(read_lines(files_in([path])[0], encoding), 1):
        if not line.strip() or (number == 1 and re.fullmatch(r"\d+ \d+\s*", line)):
            continue
        size = size or len(line.split()) - 1
        word, *numbers = line.replace("\t", " ").rstrip(" ").rsplit(" ", size)
        if key_of(word) in found:
            continue
        if len(found) >= _MOST_GIVEN and key_of(word) not in vocabulary.counts:
            passed += 1
            continue
        try:
            found[key_of(word)] = vector = np.array(numbers, np.float32)
        except ValueError:
            vector = np.zeros(0, np.float32)
        if not size or len(vector) != size or not np.isfinite(vector).all():
            raise ElmoError(
                f"{path}, line {number}: a word and {size or 'its'} numbers are needed, as in GloVe's text files."
            )
    if not found:
        raise ElmoError(f"{path} is empty: it has no vectors. Give a GloVe or word2vec text file.")
    shared = sum(key in found for key in vocabulary.counts)
    rest = f" Its {passed:,} rarest other words are left out." if passed else ""
    log.warning(f"{path} has vectors for {shared:,} of the training text's {len(vocabulary.counts):,} words.{rest}")
    counts = vocabulary.counts | {key: 0 for key in found if key not in vocabulary.counts}
    zeros = np.zeros(size, np.float32)
    return Vocabulary(counts, vocabulary.characters), np.stack([zeros, *(found.get(key, zeros) for key in counts)])
