"""The frozen language models' states, computed once for each distinct text and kept as float16."""

import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from elmo_cli.documents.document import Document
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.layers import Layers

_IN_MEMORY_BYTES = 700 << 20
_LARGEST = float(np.finfo(np.float16).max)


class States:
    """A cache in memory or, past 700 MB, in a temporary file in `folder` that disappears when it is closed."""

    def __init__(self, model: Pretrained | None, layers: Layers | None, folder: Path | None = None) -> None:
        self.model, self.layers = model, layers
        self._offsets: dict[tuple[str, ...], int] = {}  # of each text's first byte
        self._file, self._lock = tempfile.SpooledTemporaryFile(dir=str(folder) if folder else None), threading.Lock()  # noqa: SIM115
        self._row = (len(layers.weights), 2 * model.config.width) if model and layers else (0, 0)

    def close(self) -> None:
        self._file.close()

    def add(
        self, texts: Iterable[Document], backend: Backend, advance: Callable[[int, int], None] = lambda *_: None
    ) -> None:
        """`advance` is called with the number of words done and their total."""
        if not (self.model and self.layers):
            return
        new = sorted(dict.fromkeys(text.words for text in texts if text.words not in self._offsets), key=len)
        done, total, row_bytes = 0, sum(map(len, new)), 2 * self._row[0] * self._row[1]
        if self._file.seek(0, 2) + total * row_bytes > _IN_MEMORY_BYTES:
            self._file.rollover()
        encoder = Encoder(self.model, self.layers, backend)
        for chunk in encoder.chunks(new):
            vectors = torch.from_numpy(encoder.encode(chunk))
            offset = self._file.tell()
            self._file.write(vectors.clamp_(-_LARGEST, _LARGEST).half().numpy().ravel().data)
            for words in chunk:
                self._offsets[tuple(words)], offset, done = offset, offset + len(words) * row_bytes, done + len(words)
            advance(done, total)

    def of(self, texts: Sequence[Document]) -> Tensor:
        """(N, layers, 2D) for the words of `texts`."""
        halves, start = np.empty((sum(len(text.words) for text in texts), *self._row), np.float16), 0
        with self._lock:
            for text in texts:
                self._file.seek(self._offsets[text.words])
                self._file.readinto(halves[start : (start := start + len(text.words))].ravel().data)
        return torch.from_numpy(halves).float()

    def word_vectors(self, words: Sequence[str]) -> Tensor:
        """(N, size): the model's static vectors."""
        assert self.model and self.model.word_vectors
        return torch.from_numpy(self.model.word_vectors.of(words)).float()
