"""Matrix products on one core, in fp32, int16, bf16 or int8, callable from inside other kernels.

No library offers the two things needed here: a row's result that is the same bit for bit in any
batch, and int16 products, which nearly double the rate of a CPU that has no bf16.

For int16, each row of the left operand and each column of the right one is scaled to the length
`_LENGTH` and rounded. By Cauchy-Schwarz no sum can then pass `_LENGTH`^2, which fits an int32.
For int8, each is scaled so that its largest entry is 127.
"""

from typing import Any, NamedTuple

import numpy as np

from elmo_cli.kernels.cpu.jit import F32, helper, kernel, nearest
from elmo_cli.kernels.cpu.tile import BF16, COLUMNS, FETCHING_TILES, FP32, INT8, INT16, ROWS, tile

_LENGTH = 32000.0
_DEPTH = 4096 // COLUMNS  # words per pass: a panel of the right operand takes 16 kB of the L1 cache
_BLOCK = 128  # rows of the left operand that stay in the L2 cache


class Packed(NamedTuple):
    """The rows or the columns of a matrix, converted and laid out for `multiply`."""

    words: np.ndarray  # int32, (vectors, depth) as rows or (panels, depth * COLUMNS) as panels
    scale: np.ndarray  # float32: each vector's quantisation step
    sums: np.ndarray  # int32, (passes, vectors): in int8, the sum of each vector's bytes in each pass of _DEPTH words
    vectors: int
    length: int  # numbers in a vector
    depth: int  # words in a vector
    precision: int
    panels: bool  # groups of COLUMNS vectors interleaved word by word


def aligned(rows: int, columns: int, dtype: type = np.float32) -> np.ndarray:
    """An uninitialised matrix of 4-byte items that starts on a cache line."""
    raw: np.ndarray = np.empty(rows * columns + 16, dtype)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + rows * columns].reshape(rows, columns)


def empty_packed(count: int, length: int, precision: int, panels: bool = False) -> Packed:
    """An uninitialised buffer for `count` packed vectors of `length` numbers."""
    depth = -(-length // {FP32: 1, INT8: 4}.get(precision, 2))
    groups = -(-count // COLUMNS)
    shape = (groups, depth * COLUMNS) if panels else (count, depth)
    scale = np.zeros(groups * COLUMNS, np.float32)
    sums = np.zeros((-(-depth // _DEPTH) if precision == INT8 else 0, len(scale)), np.int32)
    return Packed(aligned(*shape, np.int32), scale, sums, count, length, depth, precision, panels)


def as_rows(matrix: np.ndarray, precision: int) -> Packed:
    """The rows of `matrix`, as a left operand."""
    packed = empty_packed(matrix.shape[0], matrix.shape[1], precision)
    _pack_rows(matrix, packed)
    return packed


def as_columns(matrix: np.ndarray, precision: int) -> Packed:
    """The columns of `matrix`: a right operand, or the transpose as a left operand."""
    packed = empty_packed(matrix.shape[1], matrix.shape[0], precision, panels=True)
    _pack_columns(matrix, packed, np.zeros_like(packed.scale), np.zeros(matrix.shape[1], F32))
    return packed


def as_transposed(matrix: np.ndarray, precision: int) -> Packed:
    """The transpose of `matrix`, as a right operand."""
    packed = empty_packed(matrix.shape[0], matrix.shape[1], precision, panels=True)
    _interleave(as_rows(matrix, precision), packed)
    return packed


def product(left: Packed, right: Packed) -> np.ndarray:
    if left.length != right.length:  # compiled code checks no bounds
        raise ValueError(f"cannot multiply rows of {left.length} by columns of {right.length}")
    out = aligned(left.vectors, right.vectors)
    multiply(left, right, out, False, edge_tile())
    return out


def edge_tile() -> np.ndarray:
    """Scratch space for the columns that do not fill a tile."""
    return np.zeros((ROWS, COLUMNS), np.float32)


@helper
def _bf16(value: Any) -> Any:
    """The bits of the nearest bf16. A NaN from arithmetic stays a NaN."""
    return (F32(value).view(np.int32) + 0x8000) >> 16


@helper
def _magnitude(bits: Any) -> Any:
    """As integers, the magnitudes of floats keep their order, a NaN is the largest, and their maximum vectorises."""
    return np.int32(bits & 0x7FFFFFFF)


@helper
def _byte_step(largest: Any) -> Any:
    return np.int32(largest).view(np.float32) / F32(127) + F32(1e-30)


@helper
def _pack_bytes(row: np.ndarray, packed: Packed, m: int) -> None:
    bits, largest = row.view(np.int32), np.int32(0)
    for k in range(len(row)):
        largest = max(largest, _magnitude(bits[k]))
    packed.scale[m] = _byte_step(largest)
    factor, quarters = F32(1) / packed.scale[m], packed.words[m].view(np.int8)
    packed.words[m, packed.depth - 1] = 0
    for part in range(len(packed.sums)):
        source, target, total = row[4 * _DEPTH * part :], quarters[4 * _DEPTH * part :], np.int32(0)
        for k in range(min(len(source), 4 * _DEPTH)):
            target[k] = byte = nearest(source[k] * factor)
            total = np.int32(total + byte)
        packed.sums[part, m] = total


@helper
def pack_rows(matrix: np.ndarray, packed: Packed) -> None:
    length = matrix.shape[1]
    for m in range(matrix.shape[0]):
        row = matrix[m]
        if packed.precision == FP32:
            whole = packed.words[m].view(np.float32)
            for k in range(length):
                whole[k] = row[k]
            continue
        if packed.precision == INT8:
            _pack_bytes(row, packed, m)
            continue
        halves = packed.words[m].view(np.int16)
        halves[len(halves) - 1] = 0
        if packed.precision == BF16:
            for k in range(length):
                halves[k] = _bf16(row[k])
            continue
        squares = F32(1e-36)
        for k in range(length):
            squares += row[k] * row[k]
        packed.scale[m] = np.sqrt(squares) / F32(_LENGTH)
        factor = F32(1) / packed.scale[m]
        for k in range(length):
            halves[k] = nearest(row[k] * factor)


@kernel
def _pack_rows(matrix: np.ndarray, packed: Packed) -> None:
    pack_rows(matrix, packed)


@kernel
def _pack_columns(matrix: np.ndarray, packed: Packed, factor: np.ndarray, zeros: np.ndarray) -> None:
    length, count = matrix.shape
    if packed.precision == INT16:
        for k in range(length):
            row = matrix[k]
            for n in range(count):
                factor[n] += row[n] * row[n]
        for n in range(count):
            packed.scale[n] = np.sqrt(factor[n] + F32(1e-36)) / F32(_LENGTH)
            factor[n] = F32(1) / packed.scale[n]
    if packed.precision == INT8:
        largest = factor.view(np.int32)
        for k in range(length):
            bits = matrix[k].view(np.int32)
            for n in range(count):
                largest[n] = max(largest[n], _magnitude(bits[n]))
        for n in range(count):
            packed.scale[n] = _byte_step(largest[n])
            factor[n] = F32(1) / packed.scale[n]
    # A band of rows at a time, so that both reads and writes run along cache lines.
    for band in range(0, packed.depth, 4):
        for panel in range(packed.words.shape[0]):
            first = panel * COLUMNS
            width, by = min(COLUMNS, count - first), factor[first:]
            for k in range(band, min(band + 4, packed.depth)):
                words = packed.words[panel, k * COLUMNS :]
                for n in range(width, COLUMNS):
                    words[n] = 0
                if packed.precision == FP32:
                    low = matrix[k, first:]
                    for n in range(width):
                        words[n] = F32(low[n]).view(np.int32)
                    continue
                if packed.precision == INT8:
                    a = matrix[4 * k, first:]
                    b = matrix[4 * k + 1, first:] if 4 * k + 1 < length else zeros
                    c = matrix[4 * k + 2, first:] if 4 * k + 2 < length else zeros
                    d = matrix[4 * k + 3, first:] if 4 * k + 3 < length else zeros
                    sums = packed.sums[k // _DEPTH, first:]
                    for n in range(width):
                        w, x = nearest(a[n] * by[n]), nearest(b[n] * by[n])
                        y, z = nearest(c[n] * by[n]), nearest(d[n] * by[n])
                        words[n] = (w & 0xFF) | (x & 0xFF) << 8 | (y & 0xFF) << 16 | z << 24
                        sums[n] += w + x + y + z
                    continue
                low = matrix[2 * k, first:]
                high = matrix[2 * k + 1, first:] if 2 * k + 1 < length else zeros
                if packed.precision == BF16:
                    for n in range(width):
                        words[n] = (_bf16(low[n]) & 0xFFFF) | (_bf16(high[n]) << 16)
                else:
                    for n in range(width):
                        words[n] = (nearest(low[n] * by[n]) & 0xFFFF) | (nearest(high[n] * by[n]) << 16)


@kernel
def _interleave(rows: Packed, panels: Packed) -> None:
    count = rows.words.shape[0]
    for n in range(len(panels.scale)):
        panels.scale[n] = rows.scale[n]
        source, target = rows.words[min(n, count - 1)], panels.words[n // COLUMNS, n % COLUMNS :]
        for k in range(rows.depth):
            target[k * COLUMNS] = source[k]


@kernel
def multiply(left: Packed, right: Packed, out: np.ndarray, accumulate: bool, edge: np.ndarray) -> None:
    """out (+)= left @ right, for as many rows and columns as `out` has."""
    rows, columns = out.shape
    depth = left.depth
    a_row, a_step = (1, COLUMNS) if left.panels else (depth, 1)
    a, b = np.int64(left.words.ctypes.data), np.int64(right.words.ctypes.data)
    a_scale, b_scale = np.int64(left.scale.ctypes.data), np.int64(right.scale.ctypes.data)
    for block in range(0, rows, _BLOCK):
        end = min(block + _BLOCK, rows)
        for k in range(0, depth, _DEPTH):
            add = accumulate or k > 0
            for n in range(0, columns, COLUMNS):
                whole = n + COLUMNS <= columns
                m = block
                while m < end:
                    height = ROWS if m + ROWS <= end else 1
                    within, share = m % COLUMNS, m // ROWS % FETCHING_TILES * _DEPTH * COLUMNS // FETCHING_TILES
                    target = out.ctypes.data + 4 * (m * columns + n) if whole else edge.ctypes.data
                    operands = (
                        min(_DEPTH, depth - k),
                        a + 4 * ((m - within) * depth + within * a_row + k * a_step),
                        a_row,
                        a_step,
                        a_scale + 4 * m,
                        np.int64(left.sums.ctypes.data) + 4 * (k // _DEPTH * left.sums.shape[1] + m),
                        b + 4 * (n * depth + k * COLUMNS),
                        b_scale + 4 * n,
                        np.int64(target),
                        columns if whole else COLUMNS,
                        b + 4 * ((n + COLUMNS) * depth + k * COLUMNS + share),  # past the end, a fetch does nothing
                    )
                    tile(left.precision, height, operands, add and whole)
                    if not whole:
                        for i in range(height):
                            for j in range(columns - n):
                                out[m + i, n + j] = edge[i, j] + (out[m + i, n + j] if add else F32(0))
                    m += height
