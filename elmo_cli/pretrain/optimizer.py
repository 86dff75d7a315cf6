"""One update rule for each kind of weight. Each keeps its whole state in `state`, for checkpoints.

The fused backend has a kernel for each rule, which saves a hundred small operations on every step.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from elmo_cli.config import Config
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.language_model import LanguageModel

_BETA2 = 0.999  # the decay of the running mean of squared gradients
_EPSILON = 1e-8


class Gradient(NamedTuple):
    values: Tensor  # of the weight's shape; for an embedding table, (rows used, D)
    rows: Tensor | None = None  # (rows used,) for an embedding table

    def expanded(self, rows: Tensor) -> "Gradient":
        """The same gradient on `rows`, a sorted superset of its own, with zeros in the new ones."""
        assert self.rows is not None
        zeros = self.values.new_zeros(len(rows), self.values.shape[1])
        return Gradient(zeros.index_copy_(0, torch.searchsorted(rows, self.rows), self.values), rows)


def sum_gradients(parts: Sequence[Gradient]) -> Gradient:
    """The sum, with each row of a table once, in sorted order. May overwrite `parts`."""
    if parts[0].rows is None:
        for part in parts[1:]:
            parts[0].values.add_(part.values)
        return parts[0]
    used = [part.rows for part in parts if part.rows is not None]
    rows, inverse = torch.cat(used).unique(return_inverse=True)
    total = parts[0].values.new_zeros(len(rows), parts[0].values.shape[1])
    for part, indices in zip(parts, inverse.split([len(ids) for ids in used]), strict=True):
        total.index_add_(0, indices, part.values)
    return Gradient(total, rows)


class Rule(ABC):
    def __init__(self, weight: Tensor, rate: float, decay: float, backend: Backend, **shapes: Sequence[int]) -> None:
        self.weight, self.rate, self.decay, self._backend = weight.detach(), rate, decay, backend
        self.state = {name: self.weight.new_zeros(tuple(shape)) for name, shape in shapes.items()}
        self._is_fused = backend.name == "fused"

    @abstractmethod
    def update(self, gradient: Gradient, step: int, rate: float, clip: float = 1.0) -> None:
        """Update the weight in place, by the gradient times `clip`. May overwrite the gradient."""

    def _run_kernel(self, name: str, tensors: Sequence[Tensor], *arguments: Any) -> None:
        from elmo_cli.kernels.cpu import updates

        getattr(updates, name)(*(tensor.numpy() for tensor in tensors), *arguments)
        torch.autograd.graph.increment_version(self.weight)


class Adam(Rule):
    """For biases and gains."""

    def __init__(self, weight: Tensor, rate: float, backend: Backend) -> None:
        super().__init__(weight, rate, 0.0, backend, mean=weight.shape, square=weight.shape)

    def update(self, gradient: Gradient, step: int, rate: float, clip: float = 1.0) -> None:
        correction, rate = 1 - _BETA2 ** (step + 1), rate / (1 - 0.9 ** (step + 1))
        if self._is_fused:
            tensors = [tensor.ravel() for tensor in (self.weight, gradient.values, *self.state.values())]
            self._run_kernel("adam", tensors, clip, (0.1, 1 - _BETA2, correction, _EPSILON, rate))
            return
        mean = self.state["mean"].lerp_(gradient.values.mul_(clip), 0.1)
        square = self.state["square"].lerp_(gradient.values.square(), 1 - _BETA2)
        self.weight.addcdiv_(mean, (square / correction).sqrt_().add_(_EPSILON), value=-rate)


class RowRms(Rule):
    """For (V, D) embedding tables: RMSProp with one scale per row. With no momentum, only the rows used change."""

    _DECAY_EVERY = 16  # steps; weight decay is the only pass over the whole table

    def __init__(self, weight: Tensor, rate: float, decay: float, backend: Backend) -> None:
        super().__init__(weight, rate, decay, backend, square=weight.shape[:1])

    def update(self, gradient: Gradient, step: int, rate: float, clip: float = 1.0) -> None:
        (values, rows), square, correction = gradient, self.state["square"], 1 - _BETA2 ** (step + 1)
        assert rows is not None
        if self.decay and step % self._DECAY_EVERY == 0:
            self.weight.mul_((1 - rate * self.decay) ** self._DECAY_EVERY)
        if self._is_fused:
            numbers = 1 - _BETA2, correction, _EPSILON, float(rate)
            self._run_kernel("row_rms", (self.weight, values, rows, square), clip, numbers)
            return
        square.mul_(_BETA2)[rows] += (1 - _BETA2) / values.shape[1] * values.mul_(clip).norm(dim=1).square()
        rms = (square[rows] / correction).sqrt_().add_(_EPSILON)
        self.weight.index_add_(0, rows, values.mul_((-rate / rms).unsqueeze(1)))


class Whitened(Rule):
    """For the LSTM's matrices: momentum, whitened along the matrix's shorter side.

    This is Muon's update (kellerjordan.github.io/posts/muon), but the whitening matrix is reused for many steps,
    as in Shampoo, so a step costs one matrix product and not fifteen. Each unit of the longer side then moves
    equally far, as in NorMuon (arxiv.org/abs/2510.05491).
    """

    _MOMENTUM = 0.95
    _REFRESH_EVERY = 25  # steps
    _UPDATE_RMS = 0.2  # about that of Adam's updates

    def __init__(self, weight: Tensor, rate: float, decay: float, backend: Backend) -> None:
        side = min(weight.shape)
        super().__init__(weight, rate, decay, backend, mean=weight.shape, spread=(side, side), whitener=(side, side))
        # The fused product rounds only its inputs. Torch's bf16 rounds the sums too, and buries the small eigenvalues.
        self._gram_backend = backend.wide if self._is_fused else replace(backend, precision="fp32")

    def update(self, gradient: Gradient, step: int, rate: float, clip: float = 1.0) -> None:
        refreshes, is_tall = step < 5 or step % self._REFRESH_EVERY == 0, len(self.weight) > self.weight.shape[1]
        if self._is_fused and not refreshes:
            tensors = self.weight, gradient.values.contiguous(), self.state["mean"], self.state["whitener"]
            numbers = self._MOMENTUM, 1.0 - rate * self.decay, rate * self._UPDATE_RMS
            self._run_kernel(
                "whitened", tensors, clip, numbers, ("right" if is_tall else "left", self._backend.precision)
            )
            return
        mean = self.state["mean"].lerp_(gradient.values.mul_(clip), 1 - self._MOMENTUM)
        momentum, weight = gradient.values.lerp_(mean, self._MOMENTUM), self.weight  # Nesterov momentum
        if is_tall:
            momentum, weight = momentum.T, weight.T  # (shorter side, longer side)
        if refreshes:
            gram = self.state["spread"].lerp_(self._gram_backend.matmul(momentum, momentum.T), 0.5 if step < 5 else 0.3)
            # CUDA's eigh often fails to converge in float32, and Apple's GPUs have none.
            gram = gram.double() if gram.is_cuda else gram.cpu()
            eigenvalues, vectors = torch.linalg.eigh(gram / (gram.trace() + 1e-30))
            vectors = vectors * (eigenvalues.clamp(min=0) + 1e-5 * eigenvalues[-1] + 1e-20) ** -0.25
            self.state["whitener"].copy_(vectors @ vectors.T)  # the inverse square root of the Gram matrix
        change = self._backend.matmul(self.state["whitener"], momentum)
        rms = change.square().mean(0).sqrt_().add_(1e-20)
        weight.mul_(1 - rate * self.decay).addcdiv_(change, rms, value=-rate * self._UPDATE_RMS)


def rules_for(model: LanguageModel, config: Config, backend: Backend) -> dict[str, Rule]:
    def rule(name: str, weight: Tensor) -> Rule:
        if name in model.tables:
            return RowRms(weight, config.embedding_rate, config.embedding_decay, backend)
        if weight.dim() == 2 and name not in model.token_encoder.adam_weights:
            # No layer norm follows a projection, so the more cells it sums, the less each may move.
            factor = min(weight.shape[1] / weight.shape[0], 1)
            return Whitened(weight, factor * config.learning_rate, config.weight_decay, backend)
        return Adam(weight, config.learning_rate / 2, backend)

    return {name: rule(name, weight) for name, weight in model.named_parameters()}
