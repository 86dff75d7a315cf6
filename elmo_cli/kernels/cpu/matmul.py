"""Matrix products on one core, in fp32, int16, bf16 or int8, callable from inside other kernels.

No library offers the two things needed here: a row's result that is the same bit for bit in any
batch, and int16 products, which nearly double the rate of a CPU that has no bf16.
"""

from typing import Any

from elmo_cli.kernels.cpu.jit import kernel
from elmo_cli.kernels.cpu.language import (
    Array,
    Span,
    Variable,
    cast,
    emit,
    fill,
    fma,
    loop,
    prefetch,
    smaller,
    when,
    where,
)
from elmo_cli.kernels.cpu.machine import LANES
from elmo_cli.kernels.cpu.packing import PASS, Packed, as_left, as_right
from elmo_cli.kernels.cpu.tile import COLUMNS, FETCHING_TILES, HEIGHTS, PER_WORD, RAISED, ROWS, tile

_BLOCK = 144  # rows of the left operand that stay in the L2 cache


@kernel
def add_product(left: Any, right: Any, out: Any, accumulate: Any, precision: str) -> None:
    """`multiply`, for operands that `as_left` and `as_right` take."""
    multiply(as_left(left, precision), as_right(right, precision), out, accumulate)


def _either(condition: Any, a: Array, b: Array) -> Array:
    address = emit(f"select {condition}, {a.address}, {b.address}", "ptr")
    return Array(address, a.kind, a.shape, [where(condition, a.strides[0], b.strides[0]), 4])


@kernel
def multiply(left: Packed, right: Packed, out: Any, accumulate: Any) -> None:
    """out (+)= left @ right, for as many rows and columns as `out` has."""
    (rows, columns), precision, per_word = out.shape, left.precision, PER_WORD[left.precision]
    edge, zeros = Array.local("float", ROWS, COLUMNS), Array.local("float", 1, COLUMNS)  # edge: for a narrow last panel
    for row in (zeros[0], edge.flat()):
        fill(row, lambda _: 0)
    zeros.strides[0], raised = 0, RAISED.get(precision)
    width = COLUMNS if left.layout == "panels" else 1
    left.words.strides[1], right.words.strides[1] = 4 * width, 4 * COLUMNS  # constants save an addition for each row

    def rows_of_tile(height: int) -> None:
        for i in range(height):
            for line in range(0, COLUMNS, 16):
                prefetch(target.at(i, line), write=True)
        vectors = [left.words[(m + i) // width, k:, (m + i) % width :] for i in range(height)]
        starts = [left.sums[start // PASS[precision], m + i] * -raised if raised else 0 for i in range(height)]
        ahead = right.words[n // COLUMNS + 1, k + m // ROWS % FETCHING_TILES * (depth // FETCHING_TILES) :]
        for i, sums in enumerate(tile(precision, vectors, right.words[n // COLUMNS, k : k + depth], starts, ahead)):
            by_row = left.scales(start)[m + i]
            for j, total in zip((Span(j, LANES) for j in range(0, COLUMNS, LANES)), sums, strict=True):
                scaled = "int" in precision and total * right.scales(start)[n:][j]
                target[i, j] = source[i, j] + total if scaled is False else fma(scaled, by_row, source[i, j])

    def copy_edge(to: Array, copied: Array) -> None:
        for i in loop(0, where(is_whole, 0, height)):
            for j in loop(0, columns - n):
                to[i, j] = copied[i, j]

    for m in loop(0, where((cast(accumulate, "i64") | left.length) == 0, rows, 0)):  # sums of no terms
        fill(out[m], lambda _: 0)
    for block in loop(0, rows, _BLOCK):
        end = smaller(block + _BLOCK, rows)
        for start in loop(0, left.length, PASS[precision]):
            k, depth = start // per_word, (smaller(left.length - start, PASS[precision]) + per_word - 1) // per_word
            adds = (cast(accumulate, "i64") | start) > 0
            for n in loop(0, columns, COLUMNS):
                is_whole, height = n + COLUMNS <= columns, Variable(1)
                for m in loop(block, end, height):
                    for size in HEIGHTS:
                        height.set(where(m + size <= end, size, height))
                    target = _either(is_whole, out[m:, n:], edge)
                    source = _either(adds, target, zeros)
                    with when(adds):
                        copy_edge(edge, out[m:, n:])
                    for size in HEIGHTS:
                        with when(height == size):
                            rows_of_tile(size)
                    copy_edge(out[m:, n:], edge)
