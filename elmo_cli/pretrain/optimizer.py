"""One update rule for each kind of weight. Each keeps its whole state in `state`, for checkpoints."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from elmo_cli.config import Config
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.language_model import LanguageModel

_MEMORY = 0.999  # of squared gradients
_TINY = 1e-8


class Gradient(NamedTuple):
    values: Tensor
    rows: Tensor | None = None  # for a table, the rows that `values` are for

    def over(self, rows: Tensor) -> "Gradient":
        """The same, with zeros for more rows."""
        assert self.rows is not None
        zeros = self.values.new_zeros(len(rows), self.values.shape[1])
        return Gradient(zeros.index_copy_(0, torch.searchsorted(rows, self.rows), self.values), rows)


def add_up(parts: Sequence[Gradient]) -> Gradient:
    """The sum, with each row of a table once. Uses `parts` up."""
    if parts[0].rows is None:
        for part in parts[1:]:
            parts[0].values.add_(part.values)
        return parts[0]
    named = [part.rows for part in parts if part.rows is not None]
    rows, places = torch.cat(named).unique(return_inverse=True)
    total = parts[0].values.new_zeros(len(rows), parts[0].values.shape[1])
    for part, place in zip(parts, places.split([len(ids) for ids in named]), strict=True):
        total.index_add_(0, place, part.values)
    return Gradient(total, rows)


class Rule(ABC):
    def __init__(self, weight: Tensor, rate: float, decay: float, **shapes: Sequence[int]) -> None:
        self.weight, self.rate, self.decay = weight.detach(), rate, decay
        self.state = {name: self.weight.new_zeros(tuple(shape)) for name, shape in shapes.items()}

    @abstractmethod
    def update(self, gradient: Gradient, step: int, rate: float) -> None:
        """Move the weight. May overwrite the gradient."""


class Adam(Rule):
    """For biases and gains."""

    def __init__(self, weight: Tensor, rate: float) -> None:
        super().__init__(weight, rate, 0.0, mean=weight.shape, square=weight.shape)

    def update(self, gradient: Gradient, step: int, rate: float) -> None:
        mean = self.state["mean"].lerp_(gradient.values, 0.1)
        square = self.state["square"].lerp_(gradient.values.square(), 1 - _MEMORY)
        size = (square / (1 - _MEMORY ** (step + 1))).sqrt_().add_(_TINY)
        self.weight.addcdiv_(mean, size, value=-rate / (1 - 0.9 ** (step + 1)))


class RowRms(Rule):
    """For tables: RMSProp with one scale a row. With no momentum, only rows that were used move."""

    _DECAY_EVERY = 16  # steps; decay is the one pass over the whole table

    def __init__(self, weight: Tensor, rate: float, decay: float) -> None:
        super().__init__(weight, rate, decay, square=weight.shape[:1])

    def update(self, gradient: Gradient, step: int, rate: float) -> None:
        values, rows = gradient
        assert rows is not None
        square = self.state["square"].mul_(_MEMORY)
        square[rows] += (1 - _MEMORY) / values.shape[1] * values.norm(dim=1).square()
        size = (square[rows] / (1 - _MEMORY ** (step + 1))).sqrt_().add_(_TINY)
        if self.decay and step % self._DECAY_EVERY == 0:
            self.weight.mul_((1 - rate * self.decay) ** self._DECAY_EVERY)
        self.weight.index_add_(0, rows, values.mul_((-rate / size).unsqueeze(1)))


class Whitened(Rule):
    """For the LSTM's matrices: momentum, evened out over the directions of its shorter side.

    This is Muon's update (Jordan et al. 2024), but the whitening matrix is reused for many steps,
    as in Shampoo, so a step costs one matrix product and not fifteen.
    """

    _MOMENTUM = 0.95
    _REFRESH_EVERY = 25  # steps
    _SIZE = 0.2  # the update's root mean square, which is about Adam's

    def __init__(self, weight: Tensor, rate: float, decay: float, backend: Backend) -> None:
        side = min(weight.shape)
        super().__init__(weight, rate, decay, mean=weight.shape, spread=(side, side), whitener=(side, side))
        self._backend = backend

    def update(self, gradient: Gradient, step: int, rate: float) -> None:
        mean = self.state["mean"].lerp_(gradient.values, 1 - self._MOMENTUM)
        ahead, weight = gradient.values.lerp_(mean, self._MOMENTUM), self.weight
        if len(weight) > weight.shape[1]:
            ahead, weight = ahead.T, weight.T
        if step < 5 or step % self._REFRESH_EVERY == 0:
            spread = self.state["spread"].lerp_(self._backend.matmul(ahead, ahead.T), 0.5 if step < 5 else 0.3)
            on_device = spread.cpu() if spread.is_mps else spread  # Apple's GPUs have no eigh
            strengths, axes = torch.linalg.eigh(on_device / (on_device.trace() + 1e-30))
            axes = axes * (strengths.clamp(min=0) + 1e-5 * strengths[-1] + 1e-20) ** -0.25
            self.state["whitener"].copy_(axes @ axes.T)
        change = self._backend.matmul(self.state["whitener"], ahead)
        size = float(change.norm()) / change.numel() ** 0.5 + 1e-20
        weight.mul_(1 - rate * self.decay).add_(change, alpha=-rate * self._SIZE / size)


def rules_for(model: LanguageModel, config: Config, backend: Backend) -> dict[str, Rule]:
    def rule(name: str, weight: Tensor) -> Rule:
        if name in model.tables:
            return RowRms(weight, config.embedding_rate, config.embedding_decay)
        if weight.dim() == 2 and name not in model.token_encoder.adam_weights:
            # No layer norm follows a projection, so the more cells it sums, the less each may move.
            share = min(weight.shape[1] / weight.shape[0], 1)
            return Whitened(weight, share * config.learning_rate, config.weight_decay, backend)
        return Adam(weight, config.learning_rate / 2)

    return {name: rule(name, weight) for name, weight in model.named_parameters()}
