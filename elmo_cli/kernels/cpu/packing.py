"""Converting and laying out the operands of a matrix product.

For int16, each row of the left operand and each column of the right one is scaled to the length
`_LENGTH` and rounded. By Cauchy-Schwarz no sum can then pass `_LENGTH`^2, which fits an int32.
For int8, each is scaled so that its largest entry is 127. For int7, each pass is scaled apart, to a length
whose square fits an int16 even after rounding, and to entries of at most 127 on the left and 63 on the right.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from elmo_cli.kernels.cpu.functions import ROUNDER
from elmo_cli.kernels.cpu.jit import address_of, kernel
from elmo_cli.kernels.cpu.language import (
    Array,
    Span,
    Total,
    Value,
    Variable,
    cast,
    each,
    fill,
    fma,
    larger,
    loop,
    maths,
    prefetch,
    ranges,
    smaller,
    where,
)
from elmo_cli.kernels.cpu.tile import COLUMNS, PER_WORD, RAISED

# The numbers in one pass of a product, so that a panel stays in the L1 cache. It is the same on every CPU.
PASS = {"fp32": 256, "int16": 512, "bf16": 512, "int8": 512, "int7": 128}
SUM_LANES = 16  # of a sum that must be the same on every CPU
_LENGTH = {"int16": 32000, "int7": 175}


class Packed(NamedTuple):
    """The rows or the columns of a matrix. In a panel, COLUMNS vectors are interleaved word by word."""

    words: Any  # int32, (vectors, depth, 1) as rows or (panels, depth, COLUMNS)
    scale: Any  # float32, (passes or 1, vectors): the quantisation step
    sums: Any  # int32, (passes, vectors): the sum of the bytes, if the other operand is raised; otherwise None
    length: Any  # numbers in a vector
    precision: str
    side: str  # of the product: left or right
    layout: str  # rows or panels

    def starting_at(self, first: Any) -> "Packed":
        """Without the vectors before `first`, which must begin a panel."""
        words = self.words[first // COLUMNS if self.layout == "panels" else first :]
        return self._replace(words=words, scale=self.scale[:, first:], sums=self.sums and self.sums[:, first:])

    def scales(self, start: Any) -> Any:
        """For the pass that begins at this number."""
        return self.scale[start // PASS["int7"] if self.precision == "int7" else 0]


class Transposed(NamedTuple):
    matrix: Any


def transpose(operand: Any) -> Any:
    return operand.matrix if isinstance(operand, Transposed) else Transposed(operand)


def aligned(*shape: Any, kind: str = "float") -> Any:
    """An uninitialised array of `float` or `i32` that starts on a cache line, inside a kernel or outside."""
    if any(isinstance(size, Value) for size in shape):
        return Array.new(kind, *shape)
    raw: np.ndarray = np.empty(math.prod(shape) + 16, np.float32 if kind == "float" else np.int32)
    return np.ndarray(shape, raw.dtype, raw, -address_of(raw) % 64)


def _parts_in(count: Any, size: int) -> Any:
    return (count + size - 1) // size


def scratch(rows: Any, columns: Any) -> Any:
    """A matrix whose rows are an odd number of cache lines apart, so that a column spreads over all of the cache."""
    return aligned(rows, (_parts_in(columns, 16) | 1) * 16)[:, :columns]


def empty_packed(count: Any, length: Any, precision: str, side: str = "left", layout: str = "rows") -> Packed:
    """A buffer for `count` packed vectors of `length` numbers."""
    width = COLUMNS if layout == "panels" else 1
    groups, passes = _parts_in(count, width), _parts_in(length, PASS[precision])
    words = aligned(groups, _parts_in(length, PER_WORD[precision]), width, kind="i32")
    scale = aligned(passes if precision == "int7" else 1, groups * width)
    sums = aligned(passes, count, kind="i32") if side == "left" and RAISED.get(precision) else None
    return Packed(words, scale, sums, length, precision, side, layout)


def as_left(operand: Any, precision: str) -> Packed:
    """From a matrix or a `Transposed` one."""
    is_transposed = isinstance(operand, Transposed)
    shape = operand.matrix.shape[::-1] if is_transposed else operand.shape
    packed = empty_packed(shape[0], shape[1], precision, "left", "panels" if is_transposed else "rows")
    (_pack_columns if is_transposed else pack_rows)(operand.matrix if is_transposed else operand, packed)
    return packed


def as_right(operand: Any, precision: str) -> Any:
    """The same. None, and what is packed already, are left as they are."""
    if operand is None or isinstance(operand, Packed):
        return operand
    is_transposed = isinstance(operand, Transposed)
    shape = operand.matrix.shape if is_transposed else operand.shape[::-1]
    packed = empty_packed(shape[0], shape[1], precision, "right", "panels")
    (_pack_transposed if is_transposed else _pack_columns)(operand.matrix if is_transposed else operand, packed)
    return packed


def _check_kind(matrix: Any) -> None:
    if matrix.kind != "float":
        raise TypeError("the CPU kernels multiply only float32, so keep that as torch's default dtype and the weights'")


def _magnitude(x: Any) -> Any:
    """As integers, the magnitudes of floats keep their order, and a NaN is the largest."""
    return x.view("i32") & 0x7FFFFFFF


def _step(largest: Any, squares: Any, packed: Packed) -> Any:
    """From a vector's largest magnitude and its sum of squares. What a precision does not use is not compiled."""
    by_entry = largest.view("float") / (63 if (packed.precision, packed.side) == ("int7", "right") else 127) + 1e-30
    if packed.precision == "int8":
        return by_entry
    by_length = maths("sqrt", squares + 1e-36) / _LENGTH[packed.precision]
    return by_length if packed.precision == "int16" else larger(by_entry, by_length)


def _converted(x: Any, factor: Any, packed: Packed) -> Any:
    """An i32 that has the number in its lowest 22 bits. In integers a NaN is lost, and the scale carries it."""
    if packed.precision == "bf16":
        return (x.view("i32") + 0x8000) >> 16
    raised = RAISED.get(packed.precision, 0) if packed.side == "right" else 0
    return (x if packed.precision == "fp32" else fma(x, factor, ROUNDER + raised)).view("i32")


def _scaled_parts(length: Any, packed: Packed) -> Iterator[tuple[Any, Any]]:
    return ranges(0, length, PASS["int7"] if packed.precision == "int7" else length)


@kernel
def pack_rows(matrix: Any, packed: Packed) -> None:
    _check_kind(matrix)
    (count, length), size, per_word = matrix.shape, PASS[packed.precision], PER_WORD[packed.precision]
    for m in loop(0, count):
        for start, end in _scaled_parts(length, packed) if "int" in packed.precision else ():
            row, largest, squares = matrix[m, start:end], Total(SUM_LANES, "i32", larger), Total(SUM_LANES)
            for k in each(end - start, SUM_LANES):
                largest.add(_magnitude(row[k]))
                squares.add(row[k], row[k])
            packed.scales(start)[m] = _step(largest.result(), squares.result(), packed)
    for m in loop(0, count):
        for start, end in ranges(0, length, size):
            packed.words[m, (end - 1) // per_word, 0] = 0
            row, factor, total = matrix[m, start:end], 1 / packed.scales(start)[m], Total(16, "i32")
            numbers = packed.words[m].view(f"i{32 // per_word}")[0, start:]
            for k in each(end - start, 16):
                numbers[k] = number = _converted(row[k], factor, packed)
                total.add(number)
            if packed.sums is not None:
                packed.sums[start // size, m] = total.result() << 10 >> 10


def _column_factors(matrix: Any, packed: Packed, factors: Any) -> None:
    """Reads down a band of columns, whose totals stay in registers."""
    for n in each(matrix.shape[1], 32):
        largest, squares = Variable(0, "i32", n.lanes), Variable(0, "float", n.lanes)
        for k in loop(0, matrix.shape[0]):
            x = matrix[k, n]
            for line in (32, 48):
                prefetch(matrix.at(k, n.start + line), nearness=2)
            largest.set(larger(_magnitude(x), largest))
            squares.set(fma(x, x, squares))
        factors[n] = 1 / _step(largest, squares, packed)


def _clear_padding(packed: Packed, count: Any) -> None:
    """What was there might be denormal, and slow."""
    for n in loop(count, packed.scale.shape[1]):
        for k in loop(0, packed.words.shape[1]):
            packed.words[n // COLUMNS, k, n % COLUMNS] = 0
        for part in loop(0, packed.scale.shape[0]):
            packed.scale[part, n] = 0


@kernel
def _pack_columns(matrix: Any, packed: Packed) -> None:
    _check_kind(matrix)
    _clear_padding(packed, matrix.shape[1])
    (length, count), size, per_word = matrix.shape, PASS[packed.precision], PER_WORD[packed.precision]
    bits, is_integer = 32 // per_word, "int" in packed.precision
    for first, last in _scaled_parts(length, packed):
        factors = packed.scales(first)[:count]
        if is_integer:
            _column_factors(matrix[first:last], packed, factors)
        for start, end in ranges(first, last, size):
            if (sums := packed.sums) is not None:
                fill(sums := sums[start // size, :count], lambda _: 0)
            for k in loop(start, end, per_word):
                rows = [matrix[smaller(k + i, end - 1)] for i in range(per_word)]
                words, mask = packed.words[:, k // per_word], (cast(1, "i64") << bits * smaller(end - k, per_word)) - 1
                for n in each(count):
                    numbers = [_converted(row[n], factors[n], packed) for row in rows]
                    word = sum((number & (1 << bits) - 1) << (bits * i) for i, number in enumerate(numbers))
                    words[n.start // COLUMNS, Span(n.start % COLUMNS, n.lanes)] = word & cast(mask, "i32")
                    if sums is not None:
                        sums[n] += sum(where(k + i < end, number, 0) for i, number in enumerate(numbers)) << 10 >> 10
        if is_integer:
            fill(factors, lambda n: 1 / factors[n])  # noqa: B023


@kernel
def _pack_transposed(matrix: Any, packed: Packed) -> None:
    _clear_padding(packed, matrix.shape[0])
    rows = packed._replace(words=aligned(COLUMNS, packed.words.shape[1], 1, kind="i32"))
    for first, last in ranges(0, matrix.shape[0], COLUMNS):
        pack_rows(matrix[first:last], rows._replace(scale=packed.scale[:, first:], layout="rows"))
        for k in loop(0, packed.words.shape[1]):
            target = packed.words[first // COLUMNS, k]
            for n in loop(0, last - first):
                target[n] = rows.words[n, k, 0]
