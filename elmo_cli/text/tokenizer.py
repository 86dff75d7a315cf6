"""Words to ids and back."""

import hashlib
import json
import re
import unicodedata
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece

from elmo_cli import storage

END, UNKNOWN = 0, 1  # END follows every line, and is what a model reads before a line
UNKNOWN_WORD = "<unk>"
SPACE = "\u2581"  # how SentencePiece writes a space

_MODEL_FILE = "tokenizer.model"
_CACHE_CHARACTERS = 2_000_000
_GLUED_LEFT, _GLUED_RIGHT = 1, 2
MARK_FORMS = 4


class Tokenizer(ABC):
    """A word's ids depend on that word alone, so each distinct word is encoded once."""

    unit: str
    size: int
    _gap = b""  # the ids between two words of running text

    def __init__(self) -> None:
        self._cache: dict[str, bytes] = {}
        self._cached_characters = 0

    @abstractmethod
    def _encode(self, words: list[str]) -> list[list[int]]:
        """At least one id for each word."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, with a newline for END and one space between words."""

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """The content of tokenizer.json."""

    def free_standing(self) -> np.ndarray:
        """For each id, the id that it would be if punctuation were set off by spaces."""
        return np.arange(self.size)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self._describe()).encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        storage.write_manifest(folder, storage.TOKENIZER, self._describe())

    def _known(self, lines: Sequence[Sequence[str]]) -> dict[str, bytes]:
        """A table from every word of `lines` to its ids, as int32 bytes."""
        if self._cached_characters > _CACHE_CHARACTERS:
            self._cache, self._cached_characters = {}, 0
        cache = self._cache
        new = list(set(chain.from_iterable(lines)).difference(cache))
        encoded = self._encode([unicodedata.normalize("NFC", word) for word in new]) if new else []
        cache.update(zip(new, (array("i", ids).tobytes() for ids in encoded), strict=True))
        self._cached_characters += sum(map(len, new))
        return cache

    def encode_text(self, lines: Sequence[Sequence[str]]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of lines of words, with END after each line, and the index of each END."""
        lookup, end = self._known(lines).__getitem__, array("i", [END]).tobytes()
        parts = [self._gap.join(map(lookup, words)) + end for words in lines]
        ends = np.cumsum([len(part) // 4 for part in parts], dtype=np.int64) - 1
        return np.frombuffer(b"".join(parts), np.int32), ends

    def encode_words(self, lines: Sequence[Sequence[str]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each line, its words' ids end to end, and how many ids each word has."""
        lookup = self._known(lines).__getitem__
        encoded = []
        for words in lines:
            parts = list(map(lookup, words))
            counts = np.fromiter(map(len, parts), np.int64, len(parts)) // 4
            encoded.append((np.frombuffer(b"".join(parts), np.int32), counts))
        return encoded


class WordTokenizer(Tokenizer):
    """One id a word, and UNKNOWN for the rest."""

    unit = "word"

    def __init__(self, words: list[str]) -> None:
        super().__init__()
        self._words = words
        self._names = ["\n", UNKNOWN_WORD, *words]
        self._ids = {word: index for index, word in enumerate(self._names) if index != END}
        self.size = len(self._names)

    def _encode(self, words: list[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN)] for word in words]

    def decode(self, ids: Sequence[int]) -> str:
        return _tidy(" ".join(self._names[index] for index in ids))

    def _describe(self) -> dict[str, Any]:
        return {"unit": self.unit, "words": self._words}


class PieceTokenizer(Tokenizer):
    """SentencePiece with byte fallback, for the runs of text between punctuation marks.

    `bank.`, `(bank` and `bank .` all give `bank` the same pieces, because spacing is recorded on
    the mark: each of `marks` has four ids, by whether it is glued to its left and to its right.

    In a script that is not `spaced`, a space is a piece like any other and words get no prefix,
    so that a task's segmented words read as the unsegmented text did.
    """

    unit = "piece"

    def __init__(self, proto: bytes, marks: str, spaced: bool) -> None:
        super().__init__()
        self._proto, self._marks, self._spaced = proto, marks, spaced
        self._processor = processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        self._pieces = [processor.id_to_piece(index) for index in range(processor.get_piece_size())]
        self._first_mark = len(self._pieces)
        self._first_byte = processor.piece_to_id("<0x00>")
        self.size = self._first_mark + MARK_FORMS * len(marks)
        self._split = re.compile(f"([{re.escape(marks + SPACE)}])").split
        if not spaced:
            self._gap = array("i", [self._first_byte + ord(" ")]).tobytes()

    def _encode(self, words: list[str]) -> list[list[int]]:
        runs: list[str] = []
        layouts = [self._lay_out(word, runs) for word in words]
        pieces = iter(self._processor.encode(runs, num_threads=1) if runs else [])
        return [[index for part in layout for index in part or next(pieces)] for layout in layouts]

    def _lay_out(self, word: str, runs: list[str]) -> list[list[int]]:
        """A word's parts: the ids of a mark, or an empty list for a run, which joins `runs`."""
        layout: list[list[int]] = []
        # A word that was given whole may hold spaces, or nothing else.
        for chunk in word.split() or [" "]:
            parts = [part for part in self._split(chunk) if part]
            prefix = " " if self._spaced else ""
            for place, part in enumerate(parts):
                if part in self._marks:
                    form = _GLUED_LEFT * (place > 0) + _GLUED_RIGHT * (place < len(parts) - 1)
                    layout.append([self._first_mark + MARK_FORMS * self._marks.index(part) + form])
                    prefix = " "
                elif part == SPACE:  # the character itself, which SentencePiece would read as a space
                    layout.append([self._first_byte + byte for byte in (prefix + SPACE).encode()])
                    prefix = ""
                else:
                    runs.append(prefix + part)
                    layout.append([])
                    prefix = ""
        return layout

    def decode(self, ids: Sequence[int]) -> str:
        text, glued = bytearray(), False
        for index in ids:
            mark, form = divmod(index - self._first_mark, MARK_FORMS)
            if mark >= 0:
                part = (("" if form & _GLUED_LEFT else " ") + self._marks[mark]).encode()
            elif 0 <= index - self._first_byte < 256:
                part = bytes([index - self._first_byte])
            else:
                part = b"\n" if index == END else self._pieces[index].replace(SPACE, " ").encode()
            text += part.removeprefix(b" ") if glued else part
            glued = mark >= 0 and bool(form & _GLUED_RIGHT)
        return _tidy(text.decode(errors="replace"))

    def free_standing(self) -> np.ndarray:
        ids = np.arange(self.size)
        ids[self._first_mark :] -= np.arange(self.size - self._first_mark) % MARK_FORMS
        return ids

    def _describe(self) -> dict[str, Any]:
        digest = hashlib.sha256(self._proto).hexdigest()
        return {"unit": self.unit, "marks": self._marks, "spaced": self._spaced, "model_sha256": digest}

    def save(self, folder: Path) -> None:
        storage.write_bytes(folder / _MODEL_FILE, self._proto)
        super().save(folder)


def _tidy(text: str) -> str:
    return "\n".join(line.strip(" ") for line in text.split("\n"))


def load_tokenizer(folder: Path) -> Tokenizer:
    """The tokenizer of a model or of token data."""
    described = storage.read_manifest(folder, storage.TOKENIZER)
    try:
        if described["unit"] == WordTokenizer.unit:
            return WordTokenizer(described["words"])
        proto = (folder / _MODEL_FILE).read_bytes()
        if hashlib.sha256(proto).hexdigest() != described["model_sha256"]:
            raise storage.damaged(folder / _MODEL_FILE, "its checksum differs")
        return PieceTokenizer(proto, described["marks"], described["spaced"])
    except (KeyError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise storage.damaged(folder, f"its tokenizer cannot be read: {error}") from None
