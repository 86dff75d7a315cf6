"""One direction's language model, and the pair. Axes are named as in kernels/reference.py; D is the width."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.config import Architecture
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import Cell, State
from elmo_cli.model.characters import CharacterEncoder
from elmo_cli.text.spelling import OPENING, spell
from elmo_cli.text.tokenizer import END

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

    start_h: Tensor | None
    start_c: Tensor | None

    def __init__(self, shape: Architecture, names: Sequence[str] = ()) -> None:
        """A character encoder reads an id as its word in `names`. That of an imported model belongs to the pair."""
        super().__init__()
        self.shape, self._names, is_table = shape, names, shape.encoder == "table"
        self.input_gain = _INPUT_GAIN if is_table else 1.0
        self.embedding = _empty(shape.vocab_size, shape.width) if is_table else None
        self.encoder = None if is_table or shape.imported else CharacterEncoder(shape)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.softmax_weight = None if shape.tied or shape.imported else _empty(shape.vocab_size, shape.width)
        self.softmax_bias = None if shape.imported else _empty(shape.vocab_size)
        for name, size in (("start_h", shape.width), ("start_c", shape.cells)):
            self.register_buffer(name, torch.empty(shape.layers, size) if shape.start_state == "warm" else None)

    @property
    def output_table(self) -> nn.Parameter:
        """The softmax's weights (V, D)."""
        table = self.embedding if self.softmax_weight is None else self.softmax_weight
        assert table is not None, "an imported model has no softmax"
        return table

    @property
    def output_bias(self) -> nn.Parameter:
        assert self.softmax_bias is not None, "an imported model has no softmax"
        return self.softmax_bias

    def tokens(self, ids: Tensor, backend: Backend) -> Tensor:
        """Layer 0 (N, D) of ids (N,)."""
        if self.encoder is None:
            assert self.embedding is not None, "an imported model has no ids"
            return self.embedding[ids]
        distinct, places = np.unique(ids.cpu().numpy(), return_inverse=True)
        words = [OPENING if index == END else self._names[index] for index in distinct.tolist()]
        return self.encoder(spell(words, self.shape.word_places), backend).index_select(0, ids.new_tensor(places))

    def zero_state(self, rows: int) -> list[State]:
        zeros = next(self.parameters()).new_zeros
        return [(zeros(rows, self.shape.width), zeros(rows, self.shape.cells)) for _ in self.layers]

    def start_state(self, rows: int) -> list[State]:
        """What a line is read from."""
        if self.start_h is None or self.start_c is None:
            return self.zero_state(rows)
        return [(h.expand(rows, -1), c.expand(rows, -1)) for h, c in zip(self.start_h, self.start_c, strict=True)]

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
            below = outputs[-1] if depth else x * self.input_gain
            h, end = backend.recurrence(dropout(below, depth), layer.cell, start, sizes, keep)  # type: ignore[arg-type]
            # As in the published ELMo, the first layer has no residual and the recurrence never sees one.
            outputs.append(h + below if depth and self.shape.residual else h)
            carried.append(end)
        return outputs, carried

    @torch.no_grad()
    def losses(self, top: Tensor, targets: Tensor, backend: Backend) -> Tensor:
        """Each target's negative log probability (N,) under the full softmax."""
        own = (top * self.output_table[targets]).sum(1) + self.output_bias[targets]
        return backend.log_partition(top, self.output_table, self.output_bias, own, targets) - own


class BiLM(nn.Module):
    """Two language models in the order of DIRECTIONS. They share nothing, but for an imported model's encoder."""

    def __init__(self, shape: Architecture, names: Sequence[str] = ()) -> None:
        super().__init__()
        self.shape = shape
        self.encoder = CharacterEncoder(shape) if shape.imported else None
        self.forward_lm = LanguageModel(shape, names)
        self.backward_lm = LanguageModel(shape, names)

    @property
    def encoders(self) -> list[CharacterEncoder]:
        """None, one for each direction, or one for both."""
        return [encoder for encoder in (self.encoder, self.forward_lm.encoder, self.backward_lm.encoder) if encoder]

    @property
    def directions(self) -> tuple[LanguageModel, LanguageModel]:
        return self.forward_lm, self.backward_lm
