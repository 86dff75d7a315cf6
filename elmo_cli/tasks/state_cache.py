"""The frozen language models' states, computed once for each distinct text and kept as float16. It needs no torch."""

import io
import math
import os
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.tasks.arrays import cut
from elmo_cli.tasks.example import Example
from elmo_cli.tokens.folding import all_respelled
from elmo_cli.tokens.usual import UsualSpelling
from elmo_cli.tokens.words import key_of

IN_MEMORY_BYTES = 400 << 20
LARGEST = float(np.finfo(np.float16).max)
_ARTICLE_DROPOUT = 0.2

Words = tuple[str, ...]
# The states (words, layers, 2D) in float16, of some of the texts at a time.
Encode = Callable[[list[Words]], Iterable[np.ndarray]]


class _OnDisk(NamedTuple):
    offset: int
    shape: tuple[int, ...]


class _Article(NamedTuple):
    sentences: Sequence[Document]  # kept, so that their id is not reused
    rows: dict[str, int]  # of each word's key
    means: np.ndarray | _OnDisk


class StateCache:
    """In memory or, past 400 MB, in a temporary file in `folder` that disappears when it is closed."""

    def __init__(
        self, row: tuple[int, int], folder: Path | None, apostrophe: str, usual_spelling: UsualSpelling | None
    ) -> None:
        """`row` is the shape of a word's states."""
        self._row, self._folder, self._apostrophe, self._usual_spelling = row, folder, apostrophe, usual_spelling
        self._texts: dict[Words, np.ndarray | _OnDisk] = {}
        self._articles: dict[int, _Article] = {}  # by the id of its sentences
        self._file: io.BufferedRandom | None = None
        self._bytes, self._lock = 0, threading.Lock()

    def close(self) -> None:
        self._texts, self._articles = {}, {}
        if self._file:
            self._file.close()

    def _kept(self, halves: np.ndarray) -> np.ndarray | _OnDisk:
        if self._bytes <= IN_MEMORY_BYTES:
            return halves
        self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        offset = self._file.seek(0, 2)
        self._file.write(halves.ravel().data)
        self._file.flush()
        return _OnDisk(offset, halves.shape)

    def _read(self, kept: np.ndarray | _OnDisk) -> np.ndarray:
        if isinstance(kept, np.ndarray):
            return kept
        assert self._file
        halves, offset = np.empty(kept.shape, np.float16), kept.offset
        rest = halves.ravel().view(np.uint8)
        if sys.platform == "linux":  # the file's position is shared with forked workers, so this does not use it
            while len(rest) and (count := os.preadv(self._file.fileno(), [rest.data], offset)):  # 2 GB at most
                rest, offset = rest[count:], offset + count
        else:
            with self._lock:
                self._file.seek(offset)
                self._file.readinto(rest.data)
        return halves

    def _as_read(self, words: Words) -> Words:
        words = tuple(all_respelled(words, self._apostrophe))
        return self._usual_spelling(words) if self._usual_spelling else words

    def _add_texts(self, texts: Iterable[Words], encode: Encode, advance: Callable[[int, int], None]) -> None:
        new = deque(sorted(dict.fromkeys(words for words in texts if words not in self._texts), key=len))
        done, total = 0, sum(map(len, new))
        self._bytes += 2 * total * math.prod(self._row)
        for halves in encode(list(map(self._as_read, new))):
            halves = halves.reshape(len(halves), *self._row)
            advance(done := done + len(halves), total)
            while new and len(new[0]) <= len(halves):
                words = new.popleft()
                self._texts[words], halves = self._kept(halves[: len(words)]), halves[len(words) :]

    def add(
        self,
        examples: Sequence[Example[object]],
        encode: Encode,
        with_articles: bool,
        advance: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        """Their texts; and `with_articles`, for each distinct word of an article, the mean of its last layer.

        `advance` is called with the number of words done and their total.
        """
        articles = {id(e.article): e.article for e in examples if with_articles and e.article}
        around = (sentence.words for sentence in chain(*articles.values()))
        self._add_texts(chain(*(example.words for example in examples), around), encode, advance)
        for key in articles.keys() - self._articles.keys():
            rows, sentences = dict[str, int](), articles[key]
            ids = [rows.setdefault(key_of(word), len(rows)) for sentence in sentences for word in sentence.words]
            sums = np.zeros((len(rows), self._row[1]), np.float32)
            for row, last in zip(ids, self.of([s.words for s in sentences])[:, -1].astype(np.float32), strict=True):
                sums[row] += last
            sums /= np.bincount(np.array(ids, np.int64)).astype(np.float32)[:, None]
            self._bytes += 2 * sums.size
            self._articles[key] = _Article(sentences, rows, self._kept(sums.astype(np.float16)))

    def of(self, texts: Sequence[Words], rows: np.ndarray | None = None) -> np.ndarray:
        """(N, layers, 2D) for the words of `texts`, or for these `rows` of them."""
        parts = (self._read(self._texts[words]) for words in texts if words)
        halves = np.concatenate([np.empty((0, *self._row), np.float16), *parts])
        return halves if rows is None else halves[rows]

    def in_articles(
        self, examples: Sequence[Example[object]], states: np.ndarray, generator: np.random.Generator | None = None
    ) -> np.ndarray:
        """(N, 2D): each word's mean last layer over its article (Akbik et al. 2019); without one, that of `states`.

        Training gives its `generator` and hides some articles, so that the task also suits text that has none.
        """
        means = states[:, -1].copy()
        are_read = generator.random(len(examples)) >= _ARTICLE_DROPOUT if generator else np.ones(len(examples), bool)
        for example, is_read, rows in zip(examples, are_read, cut(means, (e.size for e in examples)), strict=True):
            if example.article and is_read:
                article = self._articles[id(example.article)]
                rows[:] = self._read(article.means)[[article.rows[key_of(word)] for word in example.texts[0].words]]
        return means
