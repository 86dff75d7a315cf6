"""Lines of words to what the language models read: ids, and the table that they are ids into."""

import threading
import unicodedata
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.language_model import BiLM
from elmo_cli.text.spelling import CLOSING, OPENING, spell, spell_lines, warn_if_cut
from elmo_cli.text.tokenizer import END

_CACHE_BYTES = 128 << 20  # of the vectors of the words that were read last
_WORDS = 256  # that the character encoder takes at once

Lines = Sequence[Sequence[str]]


class Tokens(NamedTuple):
    lines: list[tuple[np.ndarray, np.ndarray]]  # each one's ids, and how many of them each word has
    opening: int  # the id before a line
    closing: int  # the id after it; if the two are the same, one stands between the lines of a document
    tables: Sequence[Tensor | None]  # for each direction; None is the model's own


class _Cache:
    """A word's vector depends on that word alone, so the character encoder sees each distinct word once."""

    def __init__(self) -> None:
        self.lock, self.vectors = threading.Lock(), OrderedDict[tuple[str, Backend], np.ndarray]()


_CACHES = WeakKeyDictionary[BiLM, _Cache]()


def _encode(network: BiLM, words: list[str], backend: Backend) -> list[np.ndarray]:
    """An (encoders, D) array for each word."""
    places = network.shape.word_places
    warn_if_cut(words, places)

    def work(start: int) -> np.ndarray:
        with torch.no_grad():
            ids = spell(words[start : start + _WORDS], places)
            return torch.stack([encoder(ids, backend) for encoder in network.encoders], 1).cpu().numpy()

    with backend.pool() as pool:
        return [row.copy() for rows in pool.map(work, range(0, len(words), _WORDS)) for row in rows]


def _vectors(network: BiLM, words: list[str], backend: Backend) -> np.ndarray:
    cache = _CACHES.setdefault(network, _Cache())
    with cache.lock:
        new = sorted((word for word in words if (word, backend) not in cache.vectors), key=len)
        cache.vectors.update(zip(((word, backend) for word in new), _encode(network, new, backend), strict=True))
        for word in words:
            cache.vectors.move_to_end((word, backend))
        found = np.stack([cache.vectors[word, backend] for word in words], 1)
        while len(cache.vectors) * (found[:, 0].nbytes + 300) > _CACHE_BYTES:
            cache.vectors.popitem(last=False)
    return found


def _as_trained(model: Pretrained, lines: Lines) -> Lines:
    """The published models read text as it is; ours were trained on composed text."""
    return lines if model.network.shape.imported else [[unicodedata.normalize("NFC", w) for w in ws] for ws in lines]


def tokens_of(model: Pretrained, lines: Lines, backend: Backend) -> Tokens:
    if not model.network.encoders:
        return Tokens(model.tokenizer.encode_words(lines), END, END, (None, None))
    ids = {OPENING: 0, CLOSING: 1}
    encoded = [np.array([ids.setdefault(w, len(ids)) for w in words], np.int64) for words in _as_trained(model, lines)]
    tables = torch.from_numpy(_vectors(model.network, list(ids), backend)).to(backend.device)
    closing = ids[CLOSING if model.network.shape.imported else OPENING]
    return Tokens([(own, np.ones_like(own)) for own in encoded], ids[OPENING], closing, (tables[0], tables[-1]))


def graph_inputs(model: Pretrained, lines: Lines) -> dict[str, np.ndarray]:
    """The inputs of the model's ONNX graph, which needs one position even if every line is blank."""
    if model.network.encoders:
        warn_if_cut({word for words in lines for word in words}, model.network.shape.word_places)
        spelled = spell_lines(_as_trained(model, lines), model.network.shape.word_places)
        return {"ids": spelled if spelled.shape[1] else np.pad(spelled, ((0, 0), (0, 1), (0, 0)))}
    encoded = model.tokenizer.encode_words(lines)
    shape = len(lines), max([1, *(len(ids) for ids, _ in encoded)])
    inputs = {"ids": np.zeros(shape, np.int64), "words": np.full(shape, -1, np.int64)}
    for row, (ids, counts) in enumerate(encoded):
        inputs["ids"][row, : len(ids)], inputs["words"][row, : len(ids)] = (
            ids,
            np.repeat(np.arange(len(counts)), counts),
        )
    return inputs
