"""The definition of the recurrence and of the loss, in plain PyTorch. Change this file first.

Axes: B sequences, N positions in all, I inputs, H cells, P outputs (H without a projection),
V tokens. Positions are packed as in `torch.nn.utils.rnn.PackedSequence`: step t holds the first
`sizes[t]` sequences, so padding is never computed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-5

State = tuple[Tensor, Tensor]  # h (B, P) and c (B, H)


class Cell(NamedTuple):
    """One layer's weights. The gates lie side by side in torch's order: i, f, g, o."""

    input_weight: Tensor  # (I, 4H)
    recurrent_weight: Tensor  # (P, 4H)
    bias: Tensor  # (4H,), layer norm's beta
    gain: Tensor | None = None  # (4H,), layer norm's gamma; None turns layer norm off
    projection: Tensor | None = None  # (H, P)
    cell_clip: float = 0.0  # 0 is no clipping
    projection_clip: float = 0.0


def check_sizes(sizes: Sequence[int], x: Tensor, h: Tensor) -> None:
    """For the compiled kernels, which check no bounds."""
    if sum(sizes) != len(x) or max(sizes) > len(h):
        raise ValueError(f"steps of {list(sizes)} rows do not fit {len(x)} positions and {len(h)} states")


def recurrence(
    x: Tensor, cell: Cell, state: State, sizes: Sequence[int], keep: Tensor | None = None
) -> tuple[Tensor, State]:
    """Run a layer over x (N, I). Returns its outputs (N, P) and each sequence's last state.

    `keep` (N,) is 0 where the state is reset before a position.
    """
    h, c = state
    weight = torch.cat([cell.input_weight, cell.recurrent_weight])
    keeps = (x.new_ones(len(x)) if keep is None else keep).unsqueeze(1).split(list(sizes))
    outputs = []
    for x_t, keep_t in zip(x.split(list(sizes)), keeps, strict=True):
        rows = len(x_t)
        h_t = h[:rows] * keep_t
        gates = (torch.cat([x_t, h_t], dim=1) @ weight).to(x.dtype).view(rows, 4, -1)
        if cell.gain is not None:
            gates = functional.layer_norm(gates, gates.shape[2:], eps=EPSILON) * cell.gain.view(4, -1)
        i, f, g, o = (gates + cell.bias.view(4, -1)).unbind(1)
        c_t = f.sigmoid() * c[:rows] * keep_t + i.sigmoid() * g.tanh()
        if cell.cell_clip:
            c_t = c_t.clamp(-cell.cell_clip, cell.cell_clip)
        h_t = o.sigmoid() * c_t.tanh()
        if cell.projection is not None:
            h_t = (h_t @ cell.projection).to(x.dtype)
            if cell.projection_clip:
                h_t = h_t.clamp(-cell.projection_clip, cell.projection_clip)
        outputs.append(h_t)
        h, c = (h_t, c_t) if rows == len(h) else (torch.cat([h_t, h[rows:]]), torch.cat([c_t, c[rows:]]))
    return torch.cat(outputs), (h, c)


def log_partition(x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor) -> Tensor:
    """The log of the softmax's denominator (N,), whose terms are `target` and x @ weight.T + bias.

    `target` (N,) is the target's logit, so the loss is the result minus `target`. `skip` (N,) is the
    target's row of `weight` (V, P), which must not count twice, or -1 where `weight` is a sample
    of the vocabulary that lacks it.
    """
    logits = functional.linear(x, weight, bias).to(x.dtype)
    rows = (skip >= 0).nonzero().squeeze(1)
    logits[rows, skip[rows]] = -1e30
    return torch.logaddexp(logits.logsumexp(dim=1), target)
