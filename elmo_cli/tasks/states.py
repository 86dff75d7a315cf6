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
from elmo_cli.tasks.features import Batch
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.network import Inputs, Network
from elmo_cli.tasks.vocabulary import respelled
from elmo_cli.tokens.words import key_of

IN_MEMORY_BYTES = 700 << 20
_ARTICLE_DROPOUT = 0.2
_LARGEST = float(np.finfo(np.float16).max)

Words = tuple[str, ...]


class _Article(NamedTuple):
    sentences: Sequence[Document]  # kept, so that their id is not reused
    rows: dict[str, int]  # of each word's key
    offset: int  # of the first row


class States:
    """A cache in memory or, past 700 MB, in a temporary file in `folder` that disappears when it is closed."""

    def __init__(
        self, model: Pretrained | None, layers: Layers | None, folder: Path | None, apostrophe: str, respells: bool
    ) -> None:
        self._model, self._layers, self._apostrophe = model, layers, apostrophe
        self._usual_spelling = model.usual_spelling if model and respells else None
        self._offsets: dict[Words, int] = {}  # of each text's first byte
        self._articles: dict[int, _Article] = {}  # by the id of its sentences
        self._file, self._lock = tempfile.SpooledTemporaryFile(dir=str(folder) if folder else None), threading.Lock()  # noqa: SIM115
        self._row = (len(layers.weights), 2 * model.config.width) if model and layers else (0, 0)

    def close(self) -> None:
        self._file.close()

    def _as_read(self, words: Words) -> Words:
        words = tuple(respelled(word, self._apostrophe) for word in words) if self._apostrophe else words
        return self._usual_spelling(words) if self._usual_spelling else words

    def _add(self, texts: Iterable[Words], backend: Backend, advance: Callable[[int, int], None]) -> None:
        """`advance` is called with the number of words done and their total."""
        if not (self._model and self._layers):
            return
        new = sorted(dict.fromkeys(words for words in texts if words not in self._offsets), key=len)
        done, total, row_bytes = 0, sum(map(len, new)), 2 * self._row[0] * self._row[1]
        if self._file.seek(0, 2) + total * row_bytes > IN_MEMORY_BYTES:
            self._file.rollover()
        encoder = Encoder(self._model, self._layers, backend)
        for chunk in encoder.chunks(new):
            vectors = torch.from_numpy(encoder.encode(list(map(self._as_read, chunk))))
            offset = self._file.tell()
            self._file.write(vectors.clamp_(-_LARGEST, _LARGEST).half().numpy().ravel().data)
            for words in chunk:
                self._offsets[words], offset, done = offset, offset + len(words) * row_bytes, done + len(words)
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
        around = (sentence.words for sentence in chain(*articles.values()))
        self._add(chain(*(example.words for example in examples), around), backend, advance)
        for key in articles.keys() - self._articles.keys():
            rows, sentences = dict[str, int](), articles[key]
            ids = torch.tensor(
                [rows.setdefault(key_of(w), len(rows)) for s in sentences for w in s.words], dtype=torch.int64
            )
            sums = torch.zeros(len(rows), self._row[1]).index_add_(0, ids, self.of([s.words for s in sentences])[:, -1])
            self._articles[key] = _Article(sentences, rows, self._file.seek(0, 2))
            self._file.write((sums / ids.bincount()[:, None]).half().numpy().ravel().data)

    def _in_article(self, example: Example[object]) -> Tensor:
        """(words, 2D): for each word of a sentence, the mean of its last layer over the sentence's article."""
        article, words = self._articles[id(example.article)], example.texts[0].words
        halves = np.empty((len(words), self._row[1]), np.float16)
        with self._lock:
            for word, row in zip(words, halves, strict=True):
                self._file.seek(article.offset + article.rows[key_of(word)] * row.nbytes)
                self._file.readinto(row.data)
        return torch.from_numpy(halves).float()

    def of(self, texts: Sequence[Words], rows: np.ndarray | None = None) -> Tensor:
        """(N, layers, 2D) for the words of `texts`, or for these `rows` of them."""
        halves, start = np.empty((sum(map(len, texts)), *self._row), np.float16), 0
        with self._lock:
            for words in texts:
                self._file.seek(self._offsets[words])
                self._file.readinto(halves[start : start + len(words)].ravel().data)
                start += len(words)
        return torch.from_numpy(halves if rows is None else halves[rows]).float()

    def _in_articles(self, examples: Sequence[Example[object]], last: Tensor, ctx: Context) -> Tensor:
        """Each word's mean state over its article (Akbik et al. 2019); without an article, its own `last` layer.

        Training hides some articles, so that the task also suits text that has none.
        """
        are_read = np.ones(len(examples), bool)
        if ctx.generator:
            are_read = ctx.generator.random(len(examples)) >= _ARTICLE_DROPOUT
        triples = zip(examples, are_read, last.split([example.size for example in examples]), strict=True)
        return torch.cat([self._in_article(e) if e.article and is_read else alone for e, is_read, alone in triples])

    def inputs(self, batch: Batch, network: Network, ctx: Context) -> Inputs:
        """What `network` reads of the model, on its device."""
        states = in_article = vectors = None
        if network.mix:
            rows = batch.features.get("rows")
            states = self.of([words for example in batch.examples for words in example.words], rows)
            if network.only_layer is not None:
                states = states[:, [network.only_layer] * states.shape[1]]
            if network.settings.document_context:
                is_alone = rows is not None or network.only_layer is not None  # an article's means are of the top layer
                in_article = states[:, -1] if is_alone else self._in_articles(batch.examples, states[:, -1], ctx)
        if network.sizes.vectors:
            assert self._model and self._model.word_vectors
            vectors = torch.from_numpy(self._model.word_vectors.of(batch.words)).float()
        return Inputs(
            *(None if part is None else part.to(ctx.backend.device) for part in (states, in_article, vectors))
        )
