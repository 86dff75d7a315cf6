"""The softmax's denominator and its gradient, in one visit to each row of logits."""

import numpy as np

from elmo_cli.kernels.cpu.jit import F32, exp, kernel


@kernel
def log_partition(
    logits: np.ndarray, bias: np.ndarray, target: np.ndarray, skip: np.ndarray, result: np.ndarray, d_bias: np.ndarray
) -> None:
    """Fill `result` (N,) as the reference does, turn `logits` (N, V) into probabilities, add them to `d_bias`."""
    for n in range(len(logits)):
        row = logits[n]
        if skip[n] >= 0:
            row[skip[n]] = F32(-1e30)
        # Floats, as integers with the negative half mirrored, have a maximum that vectorises.
        highest = np.int32(-(2**31))
        for v in range(len(row)):
            bits = F32(row[v] + bias[v]).view(np.int32)
            highest = max(highest, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
        top = max(np.int32(highest ^ ((highest >> 31) & 0x7FFFFFFF)).view(np.float32), target[n])
        total = exp(target[n] - top)
        for v in range(len(row)):
            row[v] = exp(row[v] + bias[v] - top)
            total += row[v]
        result[n] = top + np.log(total)
        inverse = F32(1) / total
        for v in range(len(row)):
            row[v] *= inverse
            d_bias[v] += row[v]
