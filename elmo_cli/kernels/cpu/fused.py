"""The CPU backend: the compiled kernels behind the reference's signatures, with hand-written backward passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from elmo_cli.kernels.backend import PRECISIONS, Backend, Lookup
from elmo_cli.kernels.cpu import softmax, steps
from elmo_cli.kernels.cpu.lookup import input_product
from elmo_cli.kernels.cpu.matmul import (
    Packed,
    aligned,
    as_columns,
    as_rows,
    as_transposed,
    edge_tile,
    empty_packed,
    multiply,
    product,
)
from elmo_cli.kernels.cpu.rows import add_rows
from elmo_cli.kernels.cpu.tile import FASTEST, INT8
from elmo_cli.kernels.reference import Cell, State, check_sizes
from elmo_cli.kernels.versions import version

_LOGITS = 1 << 19  # logits held at once: 2 MB, so that they stay in the cache
_PACKED = WeakIdKeyDictionary()  # weight -> ((its version, the precision), its packed form)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _tensors(*arrays: np.ndarray | None) -> tuple[Tensor | None, ...]:
    return tuple(None if array is None else torch.from_numpy(array) for array in arrays)


def matmul(a: Tensor, b: Tensor, precision: int) -> Tensor:
    """a @ b, without a gradient. Either may be a transposed view, at no extra cost."""
    left = as_rows(_array(a), precision) if a.stride(1) == 1 else as_columns(_array(a.T), precision)
    return torch.from_numpy(product(left, _as_right(b, precision, False)))


def _as_right(weight: Tensor, precision: int, cache: bool) -> Packed:
    """Pack `weight` as a right operand. With `cache`, a parameter is packed again only after it changes."""
    cache = cache and isinstance(weight, nn.Parameter)
    state = cache and (version(weight), precision)
    if cache and (known := _PACKED.get(weight)) and known[0] == state:
        return known[1]
    packed = (
        as_columns(_array(weight), precision) if weight.stride(1) == 1 else as_transposed(_array(weight.T), precision)
    )
    if cache:
        _PACKED[weight] = state, packed
    return packed


def _is_frozen(weight: Tensor) -> bool:
    """Whether to cache the packed weight. In inference, packing can take longer than the product itself."""
    return not torch.is_grad_enabled() and not weight.is_inference()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, precision: int, frozen: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.precision = precision
        return torch.from_numpy(product(as_rows(_array(x), precision), _as_right(weight, precision, frozen)))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> Any:
        (x, weight), d_out = ctx.saved_tensors, d_out.contiguous()
        d_weight = matmul(x.T, d_out, ctx.precision) if weight.stride(1) == 1 else matmul(d_out.T, x, ctx.precision).T
        return matmul(d_out, weight.T, ctx.precision), d_weight, None, None


def _products(batch: int, recurrent: Packed, projection: Packed | None) -> list[steps.Product]:
    return [
        steps.Product(empty_packed(batch, weight.length, weight.precision), weight, edge_tile())
        for weight in (recurrent, projection or recurrent)
    ]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: steps.Layer, precision: int, frozen: bool, z: np.ndarray, *inputs: Tensor) -> Any:
        """`z` is x @ input_weight, and is overwritten."""
        x, h, c, input_weight, recurrent_weight, _bias, _gain, projection = inputs
        positions, (batch, width), cells = len(x), h.shape, c.shape[1]
        cell_out = aligned(positions, cells)
        tape = steps.Tape(
            z=z,
            inverse_std=aligned(positions, 4),
            h_before=aligned(positions, width),
            c_before=aligned(positions, cells),
            cell_out=cell_out,
            out=aligned(positions, width) if layer.projected else cell_out,
        )
        recurrent, projecting = _products(
            batch,
            _as_right(recurrent_weight, precision, frozen),
            _as_right(projection, precision, frozen) if layer.projected else None,
        )
        h_last, c_last = _array(h).copy(), _array(c).copy()
        steps.forward(layer, recurrent, projecting, tape, h_last, c_last, aligned(1, 4 * cells)[0])
        out = torch.from_numpy(tape.out)
        ctx.save_for_backward(x, input_weight, recurrent_weight, projection, *_tensors(*tape[:-1]), out)
        ctx.layer, ctx.precision = layer, precision
        return out, *_tensors(h_last, c_last)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> Any:
        x, input_weight, recurrent_weight, projection, *saved = ctx.saved_tensors
        layer, precision, tape = ctx.layer, ctx.precision, steps.Tape(*map(_array, saved))
        d_out, d_h, d_c = (_array(gradient).copy() for gradient in d_outputs)
        d = steps.Gradients(
            z=aligned(*tape.z.shape),
            out=d_out,
            cell_out=np.empty_like(d_c),
            gain=np.zeros_like(layer.gain),
            bias=np.zeros_like(layer.bias),
        )
        recurrent, projecting = _products(
            len(d_h),
            as_transposed(_array(recurrent_weight), precision),
            as_transposed(_array(projection), precision) if layer.projected else None,
        )
        steps.backward(layer, recurrent, projecting, tape, d, d_h, d_c, np.empty_like(d.bias))
        d_z = as_columns(d.z, precision)
        d_projection = None
        if layer.projected:
            d_projection = product(as_columns(tape.cell_out, precision), as_columns(d.out, precision))
        d_x = product(as_rows(d.z, precision), as_transposed(_array(input_weight), precision))
        d_input_weight = product(as_columns(_array(x), precision), d_z)
        d_recurrent_weight = product(as_columns(tape.h_before, precision), d_z)
        d_cell = d_input_weight, d_recurrent_weight, d.bias, d.gain if layer.normalised else None, d_projection
        return None, None, None, None, *_tensors(d_x, d_h, d_c, *d_cell)


def recurrence(
    x: Tensor,
    cell: Cell,
    state: State,
    sizes: Sequence[int],
    keep: Tensor | None,
    precision: int,
    lookup: Lookup | None = None,
) -> tuple[Tensor, State]:
    h, c = state
    check_sizes(sizes, x, h)
    projected = cell.projection is not None
    layer = steps.Layer(
        sizes=np.asarray(sizes, np.int64),
        keep=np.ones(len(x), np.float32) if keep is None else _array(keep),
        gain=np.ones(len(cell.bias), np.float32) if cell.gain is None else _array(cell.gain),
        bias=_array(cell.bias),
        normalised=cell.gain is not None,
        projected=projected,
        cell_clip=np.float32(cell.cell_clip or np.inf),
        projection_clip=np.float32((projected and cell.projection_clip) or np.inf),
    )
    frozen = _is_frozen(cell.input_weight)

    def products(positions: np.ndarray | slice) -> np.ndarray:
        return product(as_rows(_array(x)[positions], precision), _as_right(cell.input_weight, precision, frozen))

    if lookup and frozen and not lookup[0].is_inference():  # torch does not count the changes to an inference tensor
        z = input_product(*lookup, cell.input_weight, precision, products)
    else:
        z = products(slice(None))
    out, h, c = _Recurrence.apply(layer, precision, frozen, z, x, h, c, *cell[:5])
    return out, (h, c)


class _LogPartition(torch.autograd.Function):
    """The *sum* of the log partitions, whose gradient can be taken while the logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor, precision: int
    ) -> Tensor:
        gradients = [np.zeros(tensor.shape, np.float32) for tensor in (x, weight, bias)]
        result = log_partition(x, weight, bias, target, skip, precision, gradients)
        ctx.save_for_backward(*_tensors(*gradients), (target - result).exp())
        return result.sum()

    @staticmethod
    def backward(ctx: Any, d_sum: Tensor) -> Any:
        return *(gradient * d_sum for gradient in ctx.saved_tensors), None, None


def log_partition(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    target: Tensor,
    skip: Tensor,
    precision: int,
    gradients: Sequence[np.ndarray] = (),
) -> Tensor:
    """Each position's log partition (N,). Adds their sum's gradients for x, weight and bias to `gradients`."""
    inputs, weights, targets, skips = _array(x), _array(weight), _array(target), _array(skip)
    result, edge = np.empty(len(x), np.float32), edge_tile()
    weights_t = as_transposed(weights, precision)
    wide = FASTEST if precision == INT8 else precision  # int8 would round the small probabilities to nothing
    packed_weights = as_columns(weights, wide) if gradients else weights_t
    d_bias = gradients[2] if gradients else np.zeros(len(bias), np.float32)
    block = max(_LOGITS // len(weights) // 64, 2) * 64
    for start in range(0, len(x), block):
        rows = slice(start, start + block)
        logits = product(as_rows(inputs[rows], precision), weights_t)
        softmax.log_partition(logits, _array(bias), targets[rows], skips[rows], result[rows], d_bias)
        if gradients:
            multiply(as_rows(logits, wide), packed_weights, gradients[0][rows], False, edge)
            multiply(as_columns(logits, wide), as_columns(inputs[rows], wide), gradients[1], True, edge)
    return torch.from_numpy(result)


@dataclass(frozen=True)
class FusedBackend(Backend):
    """Each call uses one core, so callers run one job per core."""

    name = "fused"

    @property
    def _code(self) -> int:
        """The precision, as the kernels number it."""
        return PRECISIONS.index(self.precision)

    @property
    def wide(self) -> Backend:
        return replace(self, precision=PRECISIONS[FASTEST]) if self.precision == "int8" else self

    @property
    def workers(self) -> int:
        return self.threads

    def recurrence(
        self, x: Tensor, cell: Cell, state: State, sizes: Sequence[int], keep: Tensor | None = None
    ) -> tuple[Tensor, State]:
        return recurrence(x, cell, state, sizes, keep, self._code)

    def recurrence_of_ids(
        self, x: Tensor, cell: Cell, state: State, sizes: Sequence[int], lookup: Lookup
    ) -> tuple[Tensor, State]:
        return recurrence(x, cell, state, sizes, None, self._code, lookup)

    def add_rows(self, out: np.ndarray, part: int, targets: np.ndarray, rows: Tensor, scales: np.ndarray) -> None:
        add_rows(np.asarray(out), part, targets, _array(rows), scales)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return matmul(a, b, self._code)

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        return _Linear.apply(x, weight, self._code, _is_frozen(weight))

    def log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor) -> Tensor:
        return log_partition(x, weight, bias, target, skip, self._code)

    def total_log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor) -> Tensor:
        return _LogPartition.apply(x, weight, bias, target, skip, self._code)
