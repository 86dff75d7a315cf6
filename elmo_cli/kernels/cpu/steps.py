"""The loop over time, forward and backward, compiled whole so that it never takes the GIL."""

from typing import NamedTuple

import numpy as np

from elmo_cli.kernels.cpu import cell
from elmo_cli.kernels.cpu.jit import F32, clamp, helper, kernel
from elmo_cli.kernels.cpu.matmul import Packed, multiply, pack_rows


class Layer(NamedTuple):
    """A layer's constants during one window. Arrays that do not apply are present and unused."""

    sizes: np.ndarray  # (T,)
    keep: np.ndarray  # (N,)
    gain: np.ndarray  # (4H,)
    bias: np.ndarray  # (4H,)
    normalised: bool
    projected: bool
    cell_clip: np.float32
    projection_clip: np.float32


class Tape(NamedTuple):
    """The activations that the forward pass saves for the backward pass."""

    z: np.ndarray  # (N, 4H) gates before the gain; on entry, x @ input_weight
    inverse_std: np.ndarray  # (N, 4)
    h_before: np.ndarray  # (N, P) after reset
    c_before: np.ndarray  # (N, H) after reset
    cell_out: np.ndarray  # (N, H) before the projection
    out: np.ndarray  # (N, P); the same array as cell_out without a projection


class Gradients(NamedTuple):
    z: np.ndarray  # (N, 4H)
    out: np.ndarray  # (N, P) from above on entry; at the projection's output on exit
    cell_out: np.ndarray  # (B, H) scratch
    gain: np.ndarray  # (4H,)
    bias: np.ndarray  # (4H,)


class Product(NamedTuple):
    """A packed weight, and buffers for the rows that are multiplied by it."""

    rows: Packed
    weight: Packed
    edge: np.ndarray


@helper
def _apply(product: Product, x: np.ndarray, out: np.ndarray, accumulate: bool) -> None:
    pack_rows(x, product.rows)
    multiply(product.rows, product.weight, out, accumulate, product.edge)


@kernel
def forward(
    layer: Layer, recurrent: Product, projection: Product, tape: Tape, h: np.ndarray, c: np.ndarray, gates: np.ndarray
) -> None:
    """Fill the tape, and advance h and c in place."""
    start = 0
    for rows in layer.sizes:
        end = start + rows
        for b in range(rows):
            keep, h_before, c_before = layer.keep[start + b], tape.h_before[start + b], tape.c_before[start + b]
            for j in range(len(h_before)):
                h_before[j] = h[b, j] * keep
            for j in range(len(c_before)):
                c_before[j] = c[b, j] * keep
        _apply(recurrent, tape.h_before[start:end], tape.z[start:end], np.bool_(True))
        for n in range(start, end):
            if layer.normalised:
                cell.normalise(tape.z[n], tape.inverse_std[n])
            cell.activate(tape.z[n], layer.gain, layer.bias, gates)
            cell.update(gates, tape.c_before[n], layer.cell_clip, c[n - start], tape.cell_out[n])
        if layer.projected:
            _apply(projection, tape.cell_out[start:end], tape.out[start:end], np.bool_(False))
        for b in range(rows):
            out = tape.out[start + b]
            for j in range(len(out)):
                out[j] = h[b, j] = clamp(out[j], layer.projection_clip)
        start = end


@kernel
def backward(
    layer: Layer,
    recurrent: Product,
    projection: Product,
    tape: Tape,
    d: Gradients,
    d_h: np.ndarray,
    d_c: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Fill `d`, and take d_h and d_c back to the first state. The products hold transposes."""
    end = len(tape.z)
    for t in range(len(layer.sizes) - 1, -1, -1):
        rows = layer.sizes[t]
        start = end - rows
        for b in range(rows):
            out, d_out = tape.out[start + b], d.out[start + b]
            for j in range(len(out)):
                d_out[j] = (d_out[j] + d_h[b, j]) * F32(abs(out[j]) < layer.projection_clip)
        d_cell_out = d.out[start:end]
        if layer.projected:
            _apply(projection, d_cell_out, d.cell_out[:rows], np.bool_(False))
            d_cell_out = d.cell_out
        for n in range(start, end):
            z, d_z = tape.z[n], d.z[n]
            cell.activate(z, layer.gain, layer.bias, gates)
            cell.update_backward(gates, tape.c_before[n], layer.cell_clip, d_cell_out[n - start], d_c[n - start], d_z)
            for j in range(len(d_z)):
                d.bias[j] += d_z[j]
            if layer.normalised:
                cell.normalise_backward(z, tape.inverse_std[n], layer.gain, d_z, d.gain)
        _apply(recurrent, d.z[start:end], d_h[:rows], np.bool_(False))
        for b in range(rows):
            keep = layer.keep[start + b]
            for j in range(d_h.shape[1]):
                d_h[b, j] *= keep
            for j in range(d_c.shape[1]):
                d_c[b, j] *= keep
        end = start
