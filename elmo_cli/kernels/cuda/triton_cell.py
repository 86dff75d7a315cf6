"""One step of the layer-normalised cell in Triton, forward and backward. A program takes one row.

Pointers are to a step's first row. Whatever their types, the arithmetic is in fp32.
"""

import triton
import triton.language as tl

from elmo_cli.kernels.reference import EPSILON

_EPSILON = tl.constexpr(EPSILON)


@triton.jit
def _read(pointer: tl.tensor, places: tl.tensor, real: tl.tensor) -> tl.tensor:
    return tl.load(pointer + places, mask=real, other=0.0).to(tl.float32)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _clamp(x: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """Lets NaN through."""
    return tl.where(x > limit, limit, tl.where(x < -limit, -limit, x))


@triton.jit
def forward(
    from_input: tl.tensor,  # (rows, 4H) x @ input_weight
    from_state: tl.tensor,  # (rows, 4H) h @ recurrent_weight, before any reset
    keep: tl.tensor,  # (rows,)
    c_before: tl.tensor,  # (rows, H)
    gain: tl.tensor,
    bias: tl.tensor,
    z: tl.tensor,  # out: (rows, 4H) the gates before the gain
    inverse_std: tl.tensor,  # out: (rows, 4)
    c_after: tl.tensor,  # out: (rows, H)
    cell_out: tl.tensor,  # out: (rows, H)
    clip: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK: tl.constexpr,
    NORMALISED: tl.constexpr,
) -> None:
    row, j, k = tl.program_id(0), tl.arange(0, BLOCK), tl.arange(0, 4)[:, None]
    real, gates, cells, kept = j < CELLS, k * CELLS + j[None, :], row * CELLS + j, tl.load(keep + row)
    gate_offsets, wide = row * 4 * CELLS + gates, real[None, :]
    a = _read(from_input, gate_offsets, wide) + kept * _read(from_state, gate_offsets, wide)  # (4, BLOCK)
    if NORMALISED:
        a = tl.where(wide, a - tl.sum(a, 1)[:, None] / CELLS, 0.0)
        scale = 1 / tl.sqrt(tl.sum(a * a, 1)[:, None] / CELLS + _EPSILON)
        a *= scale
        tl.store(inverse_std + 4 * row + k, scale)
    tl.store(z + gate_offsets, a, mask=wide)
    i, f, g, o = _activate(a * _read(gain, gates, wide) + _read(bias, gates, wide), k)
    c = _clamp(f * kept * _read(c_before, cells, real) + i * g, clip)
    tl.store(c_after + cells, c, mask=real)
    tl.store(cell_out + cells, o * _tanh(c), mask=real)


@triton.jit
def _activate(a: tl.tensor, k: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """From (4, BLOCK) to the four gates (BLOCK,)."""
    return (
        tl.sigmoid(tl.sum(tl.where(k == 0, a, 0.0), 0)),
        tl.sigmoid(tl.sum(tl.where(k == 1, a, 0.0), 0)),
        _tanh(tl.sum(tl.where(k == 2, a, 0.0), 0)),
        tl.sigmoid(tl.sum(tl.where(k == 3, a, 0.0), 0)),
    )


@triton.jit
def backward(
    d_cell_out: tl.tensor,  # (rows, H)
    d_c_after: tl.tensor,  # (rows, H)
    keep: tl.tensor,
    c_before: tl.tensor,
    gain: tl.tensor,
    bias: tl.tensor,
    z: tl.tensor,
    inverse_std: tl.tensor,
    d_gates: tl.tensor,  # out: (rows, 4H) after the gain
    d_from_input: tl.tensor,  # out: (rows, 4H)
    d_from_state: tl.tensor,  # out: (rows, 4H)
    d_c_before: tl.tensor,  # out: (rows, H)
    clip: tl.tensor,
    CELLS: tl.constexpr,
    BLOCK: tl.constexpr,
    NORMALISED: tl.constexpr,
) -> None:
    row, j, k = tl.program_id(0), tl.arange(0, BLOCK), tl.arange(0, 4)[:, None]
    real, gates, cells, kept = j < CELLS, k * CELLS + j[None, :], row * CELLS + j, tl.load(keep + row)
    gate_offsets, wide = row * 4 * CELLS + gates, real[None, :]
    a, gains = _read(z, gate_offsets, wide), _read(gain, gates, wide)
    i, f, g, o = _activate(a * gains + _read(bias, gates, wide), k)
    before, d_out = kept * _read(c_before, cells, real), _read(d_cell_out, cells, real)
    c = f * before + i * g
    squashed = _tanh(_clamp(c, clip))
    d_c = tl.where(tl.abs(c) > clip, 0.0, _read(d_c_after, cells, real) + d_out * o * (1 - squashed * squashed))
    tl.store(d_c_before + cells, d_c * f * kept, mask=real)

    d = tl.where(k == 0, (d_c * g * i * (1 - i))[None, :], (d_c * before * f * (1 - f))[None, :])
    d = tl.where(k == 2, (d_c * i * (1 - g * g))[None, :], d)
    d = tl.where(k == 3, (d_out * squashed * o * (1 - o))[None, :], d)
    tl.store(d_gates + gate_offsets, d, mask=wide)
    if NORMALISED:
        d *= gains
        d -= (tl.sum(d, 1)[:, None] + a * tl.sum(d * a, 1)[:, None]) / CELLS
        d *= tl.load(inverse_std + 4 * row + k)
    tl.store(d_from_input + gate_offsets, d, mask=wide)
    tl.store(d_from_state + gate_offsets, d * kept, mask=wide)


def options(cells: int, normalised: bool) -> dict[str, int]:
    block = triton.next_power_of_2(cells)
    return {"CELLS": cells, "BLOCK": block, "NORMALISED": normalised, "num_warps": min(max(block // 128, 2), 16)}
