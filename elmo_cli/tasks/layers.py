"""The parts that heads are built from. B sequences of `lengths` (B,) are concatenated in N rows, unpadded."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Document
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import Cell
from elmo_cli.model.dropout import drop_units
from elmo_cli.tasks.settings import Settings

_MAX_TRAINED_LENGTH = 1000  # words; training reads a longer text in parts, since its gradient would overflow
NEVER = -1e9  # the logit of a masked position: its softmax is exactly 0


@dataclass(frozen=True)
class Context:
    """The backend and, in training, the random generator for dropout."""

    backend: Backend
    generator: np.random.Generator | None = None

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return x if self.generator is None else drop_units(x, rate, self.generator)

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(np.asarray(values), device=self.backend.device)

    def gather(self, x: Tensor, indices: Any) -> Tensor:
        """x[indices], with a gradient that is summed in a fixed order."""
        index = self.tensor(np.asarray(indices, np.int64))
        return x.index_select(0, index.flatten()).view(*index.shape, *x.shape[1:])


def random_weight(rows: int, columns: int, std: float) -> nn.Parameter:
    """Normal weights. On the meta device they stay empty, since arithmetic there imports the slow torch._dynamo."""
    weight = torch.empty(rows, columns)
    return nn.Parameter(weight if weight.is_meta else weight.normal_() * std)


class Dense(nn.Linear):
    """A linear layer that uses the backend's matrix product, which is faster than torch's for large layers."""

    def forward(self, x: Tensor, ctx: Context) -> Tensor:  # type: ignore[override]
        return (ctx.backend.linear(x.flatten(0, -2), self.weight.T) + self.bias).unflatten(0, x.shape[:-1])


def lengths_of(texts: Iterable[Document]) -> np.ndarray:
    return np.array([len(text.words) for text in texts], np.int64)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of arange(start, start + length) for each start and length."""
    return np.arange(lengths.sum()) + np.repeat(starts - starts_of(lengths), lengths)


def cut(values: Any, lengths: Iterable[int]) -> list[Any]:
    """Split `values` into consecutive slices of these lengths."""
    ends = np.cumsum([0, *lengths]).tolist()
    return [values[start:end] for start, end in pairwise(ends)]


def pool(x: Tensor, lengths: np.ndarray, how: str) -> Tensor:
    """(B, features): each sequence's `max` or `mean`."""
    if x.is_mps:  # Apple's GPUs have no segment_reduce
        return pool(x.cpu(), lengths, how).to(x.device)
    return torch.segment_reduce(x, how, lengths=torch.as_tensor(lengths, device=x.device), unsafe=True)


def grid(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row indices (B, T) of a padded batch, and a mask (B, T) that is false at padding, which repeats the last row."""
    steps = np.arange(lengths.max())
    return starts[:, None] + np.minimum(steps, lengths[:, None] - 1), steps < lengths[:, None]


class _Direction(nn.Module):
    def __init__(self, inputs: int, cells: int) -> None:
        super().__init__()
        self.input_weight = random_weight(inputs, 4 * cells, inputs**-0.5)
        self.recurrent_weight = random_weight(cells, 4 * cells, 0.5 * cells**-0.5)
        self.bias = nn.Parameter(torch.tensor([0.0, 1, 0, 0]).repeat_interleave(cells))  # the forget gate starts open
        self.gain = nn.Parameter(torch.ones(4 * cells))

    def forward(self, x: Tensor, order: np.ndarray, sizes: list[int], ctx: Context) -> Tensor:
        """`order` (N,) packs the rows of x by time step, and `sizes` has the number of sequences in each step."""
        zeros, cell = x.new_zeros(sizes[0], len(self.recurrent_weight)), Cell(*self.parameters())  # type: ignore[arg-type]
        out, _ = ctx.backend.recurrence(ctx.gather(x, order), cell, (zeros, zeros), sizes)
        return ctx.gather(out, np.argsort(order))


class BiLSTM(nn.Module):
    """From (N, inputs) to (N, width), with the language models' LSTM cell. For the linear head it is the identity."""

    def __init__(self, inputs: int, settings: Settings, depth: int | None = None) -> None:
        super().__init__()
        depth = 0 if settings.head == "linear" else depth or settings.depth
        self.width, self._dropout = 2 * settings.hidden if depth else inputs, settings.dropout
        widths = [inputs, *[self.width] * depth][:depth]
        self.forwards, self.backwards = (
            nn.ModuleList(_Direction(w, settings.hidden) for w in widths) for _ in range(2)
        )

    def forward(self, x: Tensor, lengths: np.ndarray, ctx: Context) -> Tensor:
        if ctx.generator and lengths.max() > _MAX_TRAINED_LENGTH:
            counts = -(-lengths // _MAX_TRAINED_LENGTH)
            remaining = np.repeat(lengths, counts) - _MAX_TRAINED_LENGTH * ranges(0 * counts, counts)
            lengths = np.minimum(remaining, _MAX_TRAINED_LENGTH)
        by_length = np.argsort(-lengths, kind="stable")
        sizes = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]  # sequences still running at each step
        steps, sequence = np.repeat(np.arange(len(sizes)), sizes), by_length[ranges(np.zeros_like(sizes), sizes)]
        orders = starts_of(lengths)[sequence] + steps, np.cumsum(lengths)[sequence] - 1 - steps
        for depth, pair in enumerate(zip(self.forwards, self.backwards, strict=True)):
            h = torch.cat([lstm(x, order, sizes.tolist(), ctx) for lstm, order in zip(pair, orders, strict=True)], 1)
            x = ctx.dropout(h, self._dropout) + x if depth else ctx.dropout(h, self._dropout)
        return x
