"""The parts that heads are built from. Sequences lie end to end in N rows, and `lengths` (B,) says where."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Document
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import Cell
from elmo_cli.model.dropout import drop_units
from elmo_cli.tasks.settings import Settings

NEVER = -1e9  # a score whose softmax is exactly 0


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
    """While a task is loaded it is left empty: arithmetic on the meta device imports torch._dynamo, which is slow."""
    weight = torch.empty(rows, columns)
    return nn.Parameter(weight if weight.is_meta else weight.normal_() * std)


class Dense(nn.Linear):
    """A linear layer on the backend's matrix product, for those that are large enough to gain by it."""

    def forward(self, x: Tensor, ctx: Context) -> Tensor:  # type: ignore[override]
        return (ctx.backend.linear(x.flatten(0, -2), self.weight.T) + self.bias).unflatten(0, x.shape[:-1])


def lengths_of(texts: Iterable[Document]) -> np.ndarray:
    return np.array([len(text.words) for text in texts], np.int64)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers from each start on, for its length, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - starts_of(lengths), lengths)


def cut(values: Any, lengths: Iterable[int]) -> list[Any]:
    """A slice for each length."""
    ends = np.cumsum([0, *lengths]).tolist()
    return [values[start:end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007


def pool(x: Tensor, lengths: np.ndarray, how: str) -> Tensor:
    """(B, features): each sequence's `max` or `mean`."""
    return torch.segment_reduce(x, how, lengths=torch.as_tensor(lengths, device=x.device), unsafe=True)


def grid(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each sequence (B, T), its last repeated to fill, and a mask (B, T) that is false on the filling."""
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
        zeros, cell = x.new_zeros(sizes[0], len(self.recurrent_weight)), Cell(*self.parameters())  # type: ignore[arg-type]
        out, _ = ctx.backend.recurrence(ctx.gather(x, order), cell, (zeros, zeros), sizes)
        return ctx.gather(out, np.argsort(order))


class BiLSTM(nn.Module):
    """A stack of the language models' own cell, in both directions. The linear head's has no layers."""

    def __init__(self, inputs: int, settings: Settings, depth: int | None = None) -> None:
        super().__init__()
        depth = 0 if settings.head == "linear" else depth or settings.depth
        self.width, self._dropout = 2 * settings.hidden if depth else inputs, settings.dropout
        widths = [inputs, *[self.width] * depth][:depth]
        self.forwards, self.backwards = (
            nn.ModuleList(_Direction(w, settings.hidden) for w in widths) for _ in range(2)
        )

    def forward(self, x: Tensor, lengths: np.ndarray, ctx: Context) -> Tensor:
        by_length = np.argsort(-lengths, kind="stable")
        sizes = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]  # sequences still running at each step
        steps, sequence = np.repeat(np.arange(len(sizes)), sizes), by_length[ranges(np.zeros_like(sizes), sizes)]
        orders = starts_of(lengths)[sequence] + steps, np.cumsum(lengths)[sequence] - 1 - steps
        for depth, pair in enumerate(zip(self.forwards, self.backwards, strict=True)):
            h = torch.cat([lstm(x, order, sizes.tolist(), ctx) for lstm, order in zip(pair, orders, strict=True)], 1)
            x = ctx.dropout(h, self._dropout) + x if depth else ctx.dropout(h, self._dropout)
        return x
