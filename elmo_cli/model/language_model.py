"""One direction's language model, and the pair. Axes are named as in kernels/reference.py; D is the width."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from elmo_cli.config import Architecture
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import Cell, State

DIRECTIONS = ("forward", "backward")

# A table that also feeds the softmax wants smaller entries than the first layer wants as input.
_INPUT_GAIN = 2.0


def _empty(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape, dtype=torch.float32))


class Layer(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.clips = shape.cell_clip, shape.projection_clip
        self.input_weight = _empty(shape.width, 4 * shape.cells)
        self.recurrent_weight = _empty(shape.width, 4 * shape.cells)
        self.bias = _empty(4 * shape.cells)
        self.gain = _empty(4 * shape.cells) if shape.layer_norm else None
        self.projection = _empty(shape.cells, shape.width) if shape.cells != shape.width else None

    @property
    def cell(self) -> Cell:
        return Cell(self.input_weight, self.recurrent_weight, self.bias, self.gain, self.projection, *self.clips)


class LanguageModel(nn.Module):
    """Reads ids in the order given, so direction is a property of the data. Weights start unset."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = _empty(shape.vocab_size, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.softmax_weight = None if shape.tied else _empty(shape.vocab_size, shape.width)
        self.softmax_bias = _empty(shape.vocab_size)

    @property
    def output_table(self) -> nn.Parameter:
        """The softmax's weights (V, D)."""
        return self.embedding if self.softmax_weight is None else self.softmax_weight

    def zero_state(self, rows: int) -> list[State]:
        zeros = self.embedding.new_zeros
        return [(zeros(rows, self.shape.width), zeros(rows, self.shape.cells)) for _ in self.layers]

    def forward(
        self,
        x: Tensor,
        state: Sequence[State],
        sizes: Sequence[int],
        backend: Backend,
        keep: Tensor | None = None,
        dropout: Callable[[Tensor, int], Tensor] = lambda x, _depth: x,
    ) -> tuple[list[Tensor], list[State]]:
        """From embedded tokens (N, D) to the L + 1 layers (N, D), and the state to carry on with."""
        outputs, carried = [x], []
        for depth, (layer, start) in enumerate(zip(self.layers, state, strict=True)):
            below = outputs[-1] if depth else x * _INPUT_GAIN
            h, end = backend.recurrence(dropout(below, depth), layer.cell, start, sizes, keep)  # type: ignore[arg-type]
            # As in the published ELMo, the first layer has no residual and the recurrence never sees one.
            outputs.append(h + below if depth and self.shape.residual else h)
            carried.append(end)
        return outputs, carried

    @torch.no_grad()
    def losses(self, top: Tensor, targets: Tensor, backend: Backend) -> Tensor:
        """Each target's negative log probability (N,) under the full softmax."""
        own = (top * self.output_table[targets]).sum(1) + self.softmax_bias[targets]
        return backend.log_partition(top, self.output_table, self.softmax_bias, own, targets) - own


class BiLM(nn.Module):
    """Two language models that share nothing, in the order of DIRECTIONS."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.forward_lm = LanguageModel(shape)
        self.backward_lm = LanguageModel(shape)

    @property
    def directions(self) -> tuple[LanguageModel, LanguageModel]:
        return self.forward_lm, self.backward_lm
