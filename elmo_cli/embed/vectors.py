"""Sentences to arrays in memory, with a row for each word or pooled."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.layers import Layers, choose_layers
from elmo_cli.model.token_encoder import Lines


class Mixer(Protocol):
    """A fitted task, whose learned mix can serve as the choice of layers."""

    def layers_of(self, model: Pretrained) -> Layers: ...


def check_batch_size(batch_size: int) -> None:
    if batch_size < 1:
        raise ElmoError(f"batch_size={batch_size} holds no sentence. Give 1 or more.")


def layers_or_mix(model: Pretrained, choice: str | Sequence[int], mix: Mixer | None) -> Layers:
    if mix and not hasattr(mix, "layers_of"):
        raise ElmoError(f"mix={mix!r} is not a task. Write mix=Task.load(folder).")
    if mix and choice != "all":
        raise ElmoError("A task's mix already says which layers to use. Give the layers or the mix, not both.")
    return mix.layers_of(model) if mix else choose_layers(choice, model.config.layers + 1)


def pool_lines(vectors: np.ndarray, lengths: Sequence[int], how: str) -> np.ndarray:
    """One row for each line: the `mean` or `max` of its words, and zeros for a blank one."""
    pooled = np.zeros((len(lengths), *vectors.shape[1:]), np.float32)
    for index, part in enumerate(np.split(vectors, np.cumsum(lengths)[:-1])):
        if len(part):
            pooled[index] = part.max(0) if how == "max" else part.mean(0, dtype=np.float64)
    return pooled


def pad_lines(arrays: Sequence[np.ndarray], row: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """From one (words, *row) array per line to zero-padded (lines, longest, *row), and a mask (lines, longest)."""
    lengths = torch.tensor([len(array) for array in arrays])
    padded = torch.zeros(len(arrays), max(map(len, arrays), default=0), *row)
    for line, array in zip(padded, arrays, strict=True):
        line[: len(array)] = torch.from_numpy(array)
    return padded, torch.arange(padded.shape[1]) < lengths.unsqueeze(1)


def embed_sentences(encoder: Encoder, lines: Iterable[Sequence[str]], pool: str = "none") -> list[np.ndarray]:
    """One (words, layers, 2D) array for each line. Pooling drops the word axis, and some `Layers` the layer axis."""
    arrays = list[np.ndarray]()
    for chunk in encoder.chunks(lines):
        vectors, lengths = encoder.layers.finish(encoder.encode(chunk, len(arrays))), [len(words) for words in chunk]
        arrays.extend(
            np.split(vectors, np.cumsum(lengths)[:-1]) if pool == "none" else pool_lines(vectors, lengths, pool)
        )
    return arrays


def embed_lines(
    model: Pretrained,
    lines: Lines,
    layers: Layers,
    backend: Backend,
    context: str = "line",
    batch_size: int = 64,
    *args: Any,
    **kwargs: Any,
) -> np.ndarray:
    """`Encoder.encode` under its earlier name."""
    return Encoder(model, layers, backend, context, batch_size).encode(lines, *args, **kwargs)


def in_chunks(model: Pretrained, lines: Iterable[Sequence[str]], layers: Layers, context: str) -> Iterator[Lines]:
    """`Encoder.chunks` under its earlier name."""
    return Encoder(model, layers, Backend(), context).chunks(lines)
