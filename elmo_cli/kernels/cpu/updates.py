"""The optimizer's rules, each in one call. `pretrain/optimizer.py` defines them. `clip` multiplies the gradient."""

from typing import Any

from elmo_cli.kernels.cpu.jit import kernel
from elmo_cli.kernels.cpu.language import Total, cast, each, fill, fma, loop, maths
from elmo_cli.kernels.cpu.matmul import add_product
from elmo_cli.kernels.cpu.packing import aligned


def _lerp(start: Any, end: Any, share: Any) -> Any:
    return fma(end - start, share, start)


def _mean_square(row: Any) -> Any:
    total = Total()
    for j in each(row.shape[0]):
        total.add(row[j], row[j])
    return total.result() / row.shape[0]


@kernel
def adam(weight: Any, gradient: Any, mean: Any, square: Any, clip: Any, numbers: Any) -> None:
    share, square_share, correction, epsilon, rate = numbers
    for j in each(weight.shape[0]):
        value = gradient[j] * clip
        mean[j], square[j] = _lerp(mean[j], value, share), _lerp(square[j], value * value, square_share)
        weight[j] -= rate * mean[j] / (maths("sqrt", square[j] / correction) + epsilon)


@kernel
def row_rms(weight: Any, gradient: Any, rows: Any, square: Any, clip: Any, numbers: Any) -> None:
    square_share, correction, epsilon, rate = numbers
    fill(square, lambda v: square[v] * (1 - square_share))
    for n in loop(0, rows.shape[0]):
        values, target = gradient[n], weight[rows[n]]
        square[rows[n]] += square_share * clip * clip * _mean_square(values)
        factor = -rate * clip / (maths("sqrt", square[rows[n]] / correction) + epsilon)
        for j in each(values.shape[0]):
            target[j] = fma(values[j], factor, target[j])


@kernel
def whitened(weight: Any, gradient: Any, mean: Any, whitener: Any, clip: Any, numbers: Any, how: Any) -> None:
    (momentum, kept, size), (side, precision), (rows, columns) = numbers, how, weight.shape
    change, flat_gradient, flat_mean = aligned(rows, columns), gradient.flat(), mean.flat()
    for j in each(rows * columns):
        value = flat_gradient[j] * clip
        flat_mean[j] = average = _lerp(value, flat_mean[j], momentum)
        flat_gradient[j] = _lerp(value, average, momentum)
    add_product(*(whitener, gradient)[:: 1 if side == "left" else -1], change, False, precision)
    factors = aligned(columns if side == "left" else rows)  # first the mean squares
    if side == "left":
        fill(factors, lambda _: 0)
        share = 1 / cast(rows, "float")
        for n in loop(0, rows):
            for j in each(columns):
                factors[j] = fma(change[n, j] * share, change[n, j], factors[j])
    else:
        for n in loop(0, rows):
            factors[n] = _mean_square(change[n])
    fill(factors, lambda j: -size / (maths("sqrt", factors[j]) + 1e-20))
    for n in loop(0, rows):
        for j in each(columns):
            weight[n, j] = fma(change[n, j], factors[j if side == "left" else n], weight[n, j] * kept)
