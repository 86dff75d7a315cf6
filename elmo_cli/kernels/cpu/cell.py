"""One step of the cell for one sequence, forward and backward: layer norms, gates, cell update."""

from typing import Any

import numpy as np

from elmo_cli.kernels.cpu.jit import F32, clamp, helper, sigmoid, tanh
from elmo_cli.kernels.reference import EPSILON


@helper
def _quarters(row: Any) -> Any:
    cells = len(row) // 4
    return row[:cells], row[cells : 2 * cells], row[2 * cells : 3 * cells], row[3 * cells :]


@helper
def normalise(z: np.ndarray, inverse_std: np.ndarray) -> None:
    """Standardise each gate of z (4H,) in place, and keep its 1 / std."""
    cells = len(z) // 4
    for k in range(4):
        gate = z[k * cells : (k + 1) * cells]
        total = F32(0)
        for j in range(cells):
            total += gate[j]
        mean, squares = total / F32(cells), F32(0)
        for j in range(cells):
            squares += (gate[j] - mean) * (gate[j] - mean)
        scale = F32(1) / np.sqrt(squares / F32(cells) + F32(EPSILON))
        inverse_std[k] = scale
        for j in range(cells):
            gate[j] = (gate[j] - mean) * scale


@helper
def activate(z: np.ndarray, gain: np.ndarray, bias: np.ndarray, gates: np.ndarray) -> None:
    """gates (4H,) = the four nonlinearities of z * gain + bias."""
    cells = len(z) // 4
    for k in range(4):
        first = k * cells
        z_k, gain_k, bias_k, out = z[first:], gain[first:], bias[first:], gates[first:]
        stretch = F32(2) if k == 2 else F32(1)  # tanh(a) = 2 * sigmoid(2 * a) - 1
        for j in range(cells):
            out[j] = stretch * sigmoid(stretch * (z_k[j] * gain_k[j] + bias_k[j])) - (stretch - F32(1))


@helper
def update(gates: np.ndarray, before: np.ndarray, clip: float, c: np.ndarray, out: np.ndarray) -> None:
    i, f, g, o = _quarters(gates)
    for j in range(len(c)):
        c[j] = clamp(f[j] * before[j] + i[j] * g[j], clip)
    for j in range(len(c)):
        out[j] = o[j] * tanh(c[j])


@helper
def update_backward(
    gates: np.ndarray, before: np.ndarray, clip: float, d_out: np.ndarray, d_c: np.ndarray, d_z: np.ndarray
) -> None:
    """Fill d_z with the gradient at the nonlinearities' inputs, and carry d_c one step back."""
    i, f, g, o = _quarters(gates)
    d_i, d_f, d_g, d_o = _quarters(d_z)
    one = F32(1)
    # Loops that write few arrays, since LLVM only vectorises what it can check for overlap.
    for j in range(len(d_c)):
        c = f[j] * before[j] + i[j] * g[j]
        squashed = tanh(clamp(c, clip))
        d_o[j] = d_out[j] * squashed * o[j] * (one - o[j])
        d_g[j] = (d_c[j] + d_out[j] * o[j] * (one - squashed * squashed)) * F32(abs(c) <= clip)
    for j in range(len(d_c)):
        d_f[j] = d_g[j] * before[j] * f[j] * (one - f[j])
        d_c[j] = d_g[j] * f[j]
    for j in range(len(d_c)):
        d_i[j] = d_g[j] * g[j] * i[j] * (one - i[j])
        d_g[j] = d_g[j] * i[j] * (one - g[j] * g[j])


@helper
def normalise_backward(
    z: np.ndarray, inverse_std: np.ndarray, gain: np.ndarray, d_z: np.ndarray, d_gain: np.ndarray
) -> None:
    """Take d_z back through the gain and the layer norms, in place, and add to d_gain."""
    cells = len(z) // 4
    for j in range(len(z)):
        d_gain[j] += d_z[j] * z[j]
        d_z[j] *= gain[j]
    for k in range(4):
        z_k, d = z[k * cells :], d_z[k * cells :]
        total, along = F32(0), F32(0)
        for j in range(cells):
            total += d[j]
            along += d[j] * z_k[j]
        total, along, scale = total / F32(cells), along / F32(cells), inverse_std[k]
        for j in range(cells):
            d[j] = (d[j] - total - z_k[j] * along) * scale
