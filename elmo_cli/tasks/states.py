"""The frozen language models' states, computed once for each distinct text and kept as float16."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from elmo_cli.documents.document import Document
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.layers import Layers
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.vocabulary import respelled
from elmo_cli.tokens.words import key_of

_IN_MEMORY_BYTES = 700 << 20
_LARGEST = float(np.finfo(np.float16).max)


class _Article(NamedTuple):
    sentences: Sequence[Document]  # kept, so that their id is not reused
    rows: dict[str, int]  # of each word's key
    offset: int  # of the first row


class States:
    """A cache in memory or, past 700 MB, in a temporary file in `folder` that disappears when it is closed."""

    def __init__(
        self, model: Pretrained | None, layers: Layers | None, folder: Path | None = None, apostrophe: str = ""
    ) -> None:
        self._model, self._layers, self._apostrophe = model, layers, apostrophe
        self._offsets: dict[tuple[str, ...], int] = {}  # of each text's first byte
        self._articles: dict[int, _Article] = {}  # by the id of its sentences
        self._file, self._lock = tempfile.SpooledTemporaryFile(dir=str(folder) if folder else None), threading.Lock()  # noqa: SIM115
        self._row = (len(layers.weights), 2 * model.config.width) if model and layers else (0, 0)

    def close(self) -> None:
        self._file.close()

    def _words(self, text: Document) -> tuple[str, ...]:
        return tuple(respelled(word, self._apostrophe) for word in text.words) if self._apostrophe else text.words

    def add(
        self, texts: Iterable[Document], backend: Backend, advance: Callable[[int, int], None] = lambda *_: None
    ) -> None:
        """`advance` is called with the number of words done and their total."""
        if not (self._model and self._layers):
            return
        new = sorted(dict.fromkeys(words for words in map(self._words, texts) if words not in self._offsets), key=len)
        done, total, row_bytes = 0, sum(map(len, new)), 2 * self._row[0] * self._row[1]
        if self._file.seek(0, 2) + total * row_bytes > _IN_MEMORY_BYTES:
            self._file.rollover()
        encoder = Encoder(self._model, self._layers, backend)
        for chunk in encoder.chunks(new):
            vectors = torch.from_numpy(encoder.encode(chunk))
            offset = self._file.tell()
            self._file.write(vectors.clamp_(-_LARGEST, _LARGEST).half().numpy().ravel().data)
            for words in chunk:
                self._offsets[tuple(words)], offset, done = offset, offset + len(words) * row_bytes, done + len(words)
            advance(done, total)

    def add_examples(
        self,
        examples: Sequence[Example[object]],
        backend: Backend,
        with_articles: bool,
        advance: Callable[[int, int], None] = lambda *_: None,
    ) -> None:
        """Their texts; and `with_articles`, for each distinct word of an article, the mean of its last layer."""
        articles = {id(e.article): e.article for e in examples if with_articles and self._model and e.article}
        self.add(chain(*(example.texts for example in examples), *articles.values()), backend, advance)
        for key in articles.keys() - self._articles.keys():
            rows, sentences = dict[str, int](), articles[key]
            ids = torch.tensor(
                [rows.setdefault(key_of(w), len(rows)) for s in sentences for w in s.words], dtype=torch.int64
            )
            sums = torch.zeros(len(rows), self._row[1]).index_add_(0, ids, self.of(sentences)[:, -1])
            self._articles[key] = _Article(sentences, rows, self._file.seek(0, 2))
            self._file.write((sums / ids.bincount()[:, None]).half().numpy().ravel().data)

    def in_article(self, example: Example[object]) -> Tensor:
        """(words, 2D): for each word of a sentence, the mean of its last layer over the sentence's article."""
        article, words = self._articles[id(example.article)], example.texts[0].words
        halves = np.empty((len(words), self._row[1]), np.float16)
        with self._lock:
            for word, row in zip(words, halves, strict=True):
                self._file.seek(article.offset + article.rows[key_of(word)] * row.nbytes)
                self._file.readinto(row.data)
        return torch.from_numpy(halves).float()

    def of(self, texts: Sequence[Document], rows: np.ndarray | None = None) -> Tensor:
        """(N, layers, 2D) for the words of `texts`, or for these `rows` of them."""
        halves, start = np.empty((sum(len(text.words) for text in texts), *self._row), np.float16), 0
        with self._lock:
            for text in texts:
                self._file.seek(self._offsets[self._words(text)])
                self._file.readinto(halves[start : (start := start + len(text.words))].ravel().data)
        return torch.from_numpy(halves if rows is None else halves[rows]).float()

    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """(N, size): the model's static vectors."""
        assert self._model and self._model.word_vectors
        return torch.from_numpy(self._model.word_vectors.of(words)).float()
