"""The recurrence on a GPU: for each step a matrix product and one Triton kernel, with a CUDA graph around the loop.

States are in one array: the B initial states, and then one for each position. Products are in the chosen precision, and
the cell state, the layer norms and the weights' sums over the gates are in fp32.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from elmo_cli.kernels.cuda import graphs, triton_cell
from elmo_cli.kernels.reference import Cell, State, check_sizes

_NO_CLIP = 3e38


class _Plan(NamedTuple):
    """Everything but tensors that the loop depends on. It is part of a CUDA graph's key."""

    sizes: tuple[int, ...]
    batch: int
    normalised: bool
    projected: bool
    cell_clip: float
    projection_clip: float

    def steps(self) -> Iterator[tuple[slice, slice, slice]]:
        """For each step: its positions, and the rows of the state array that it reads and that it writes."""
        before = 0
        for start, rows in zip(accumulate(self.sizes, initial=0), self.sizes, strict=False):
            after = self.batch + start
            yield slice(start, start + rows), slice(before, before + rows), slice(after, after + rows)
            before = after


@functools.lru_cache(16)
def _state_rows(plan: _Plan, device: torch.device) -> tuple[Tensor, Tensor]:
    """Indices into the state array: of the state before each position (N,), and of each sequence's last (B,)."""
    last, previous = np.arange(plan.batch), []
    for _, before, after in plan.steps():
        previous.append(np.arange(before.start, before.stop))
        last[: after.stop - after.start] = np.arange(after.start, after.stop)
    return torch.from_numpy(np.concatenate(previous)).to(device), torch.from_numpy(last).to(device)


def _forward(plan: _Plan, *tensors: Tensor) -> tuple[Tensor, ...]:
    from_input, h, c, keep, recurrent, gain, bias, projection = tensors
    positions, cells = len(from_input), c.shape[1]
    hs, cs = (torch.cat([first, first.new_empty(positions, first.shape[1])]) for first in (h, c))
    z, inverse_std = c.new_empty(positions, 4 * cells), c.new_empty(positions, 4)
    cell_out = h.new_empty(positions, cells) if plan.projected else hs[plan.batch :]
    options = triton_cell.options(cells, plan.normalised)
    for now, before, after in plan.steps():
        read = from_input[now], hs[before] @ recurrent, keep[now], cs[before], gain, bias
        written = z[now], inverse_std[now], cs[after], cell_out[now]
        triton_cell.forward[(now.stop - now.start,)](*read, *written, plan.cell_clip, **options)
        if plan.projected:
            torch.mm(cell_out[now], projection, out=hs[after])
            if plan.projection_clip:
                hs[after].clamp_(-plan.projection_clip, plan.projection_clip)
    return hs, cs, z, inverse_std, cell_out


def _backward(plan: _Plan, *tensors: Tensor) -> tuple[Tensor, ...]:
    """`d_hs` (B + N, P) and `d_cs` (B + N, H) are the gradients from the outputs. The loop adds later steps'."""
    d_hs, d_cs, hs, cs, z, inverse_std, keep, recurrent, gain, bias, projection = tensors
    d_hs, d_cs, options = d_hs.clone(), d_cs.clone(), triton_cell.options(cs.shape[1], plan.normalised)
    d_gates, d_from_input, d_from_state = torch.empty_like(z), hs.new_empty(z.shape), hs.new_empty(z.shape)
    unclipped = hs.abs() < hs.new_full((), plan.projection_clip) if plan.projection_clip else None
    for now, before, after in reversed(list(plan.steps())):
        d_out = d_hs[after] if unclipped is None else d_hs[after].mul_(unclipped[after])
        read = d_out @ projection.T if plan.projected else d_out, d_cs[after], keep[now], cs[before], gain, bias
        written = d_gates[now], d_from_input[now], d_from_state[now], d_cs[before]
        triton_cell.backward[(now.stop - now.start,)](
            *read, z[now], inverse_std[now], *written, plan.cell_clip, **options
        )
        d_hs[before].addmm_(d_from_state[now], recurrent.T)
    return d_hs, d_cs[: plan.batch], d_from_input, d_from_state, (d_gates * z).sum(0), d_gates.sum(0)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, record: bool, training: bool, *tensors: Tensor) -> Any:
        hs, cs, z, inverse_std, cell_out = graphs.run(_forward, plan, tensors, record, training)
        ctx.save_for_backward(cell_out, hs, cs, z, inverse_std, *tensors[3:])
        ctx.plan, ctx.record, (_, last) = plan, record, _state_rows(plan, hs.device)
        return hs[plan.batch :].to(torch.float32, copy=True), hs[last].float(), cs[last]

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> Any:
        (d_out, d_h, d_c), plan, (cell_out, hs, cs, *others) = d_outputs, ctx.plan, ctx.saved_tensors
        previous, last = _state_rows(plan, hs.device)
        d_hs = torch.cat([torch.zeros_like(d_h), d_out]).index_add_(0, last, d_h).to(hs.dtype)
        d_cs = torch.zeros_like(cs).index_copy_(0, last, d_c)
        d_hs, d_c, d_from_input, d_from_state, d_gain, d_bias = graphs.run(
            _backward, plan, [d_hs, d_cs, hs, cs, *others], ctx.record
        )
        d_recurrent = hs[previous].T @ d_from_state
        d_projection = cell_out.T @ d_hs[plan.batch :] if plan.projected else None
        d_weights = d_recurrent, d_gain, d_bias, d_projection
        return None, None, None, d_from_input, d_hs[: plan.batch], d_c, None, *d_weights


def recurrence(
    x: Tensor, cell: Cell, state: State, sizes: Sequence[int], keep: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, State]:
    h, c = state
    check_sizes(sizes, x, h)
    projected = cell.projection is not None
    clips = float(cell.cell_clip or _NO_CLIP), float(projected and cell.projection_clip)
    plan = _Plan(tuple(sizes), len(h), cell.gain is not None, projected, *clips)
    tensors = (
        x.to(dtype) @ cell.input_weight.to(dtype),
        h.to(dtype),
        c,
        x.new_ones(len(x)) if keep is None else keep,
        cell.recurrent_weight.to(dtype),
        torch.ones_like(cell.bias) if cell.gain is None else cell.gain,
        cell.bias,
        x.new_zeros(1) if cell.projection is None else cell.projection.to(dtype),
    )
    is_window = len(set(sizes)) == 1  # training repeats one shape, so it is worth a graph; batches of sentences vary
    out, h, c = _Recurrence.apply(
        plan, is_window, torch.is_grad_enabled(), *(tensor.contiguous() for tensor in tensors)
    )
    return out, (h, c)
