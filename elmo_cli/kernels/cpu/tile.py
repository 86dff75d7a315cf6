"""The innermost loop of the matrix product, written as LLVM vector code.

Operands are arrays of 32-bit *words*. A word holds one fp32 number, two int16, two bf16 or four int8,
so one loop serves all precisions and only its multiply-add instruction differs.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from elmo_cli.kernels.cpu.jit import CPU

FP32, INT16, BF16, INT8 = range(4)

_FEATURES = set(CPU[2].split(","))
_AVX512, _AVX2 = "+avx512bw" in _FEATURES, "+avx2" in _FEATURES
_VNNI = "+avx512vnni" in _FEATURES if _AVX512 else "+avxvnni" in _FEATURES

LANES = 16 if _AVX512 else 8 if _AVX2 else 4  # words in a vector register
COLUMNS = 2 * LANES  # a tile is ROWS x COLUMNS sums, all held in registers
ROWS = 8 if _AVX512 or "+neon" in _FEATURES else 4
FETCHING_TILES = 4  # that share the fetching of the next panel from memory

# Of those with 16 bits or more. AMD's bf16 instruction runs at twice the fp32 rate and Intel's does not.
# Only AMD has SSE4a.
FASTEST = BF16 if {"+avx512bf16", "+sse4a"} <= _FEATURES else INT16 if _AVX2 else FP32

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORDS, _FLOATS = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_BYTES = ir.VectorType(ir.IntType(8), 4 * LANES)
_OFFSET = -0x7F7F7F80  # 128 in every byte


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _at(builder: Any, address: Any, word: Any, kind: Any) -> Any:
    """A pointer to `kind`, `word` words past an integer address."""
    first = builder.inttoptr(address, _I32.as_pointer())
    return builder.bitcast(builder.gep(first, [word]), kind.as_pointer())


def _load(builder: Any, address: Any, word: Any, kind: Any) -> Any:
    return builder.load(_at(builder, address, word, kind), align=4)


def _broadcast(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _I32(0)), empty, _WORDS(None))


def _fma(builder: Any, a: Any, b: Any, total: Any) -> Any:
    a, b = builder.bitcast(a, _FLOATS), builder.bitcast(b, _FLOATS)
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, total)


def _int16_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    if _AVX2:  # with VNNI, LLVM joins the product and the sum into one instruction
        name = "llvm.x86.avx512.pmaddw.d.512" if _AVX512 else "llvm.x86.avx2.pmadd.wd"
        a, b = builder.bitcast(a, _SHORTS), builder.bitcast(b, _SHORTS)
        return builder.add(total, _call(builder, name, _WORDS, a, b))
    half = _WORDS([16] * LANES)
    for x, y in ((builder.shl(a, half), builder.shl(b, half)), (a, b)):
        total = builder.add(total, builder.mul(builder.ashr(x, half), builder.ashr(y, half)))
    return total


def _int8_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """x86 multiplies only unsigned bytes by signed ones. With VNNI, `b` is raised by 128, and `_emit`
    takes off what that adds; without, the signs of `a` move to `b`, which keeps each pair's sum within 16 bits.
    """
    if _VNNI:
        raised = builder.xor(b, _WORDS([_OFFSET] * LANES))
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", _WORDS, total, raised, a)
    if "+dotprod" in _FEATURES:  # Arm
        a, b = builder.bitcast(a, _BYTES), builder.bitcast(b, _BYTES)
        return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, total, a, b)
    if _AVX2 and not _AVX512:
        a, b = builder.bitcast(a, _BYTES), builder.bitcast(b, _BYTES)
        size, signed = (_call(builder, "llvm.x86.avx2.psign.b", _BYTES, x, a) for x in (a, b))
        pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", _SHORTS, size, signed)
        return _int16_add(builder, pairs, _SHORTS([1] * 2 * LANES), total)
    eight = _SHORTS([8] * 2 * LANES)
    a, b = builder.bitcast(a, _SHORTS), builder.bitcast(b, _SHORTS)
    for x, y in ((builder.shl(a, eight), builder.shl(b, eight)), (a, b)):
        x, y = (builder.bitcast(builder.ashr(z, eight), _WORDS) for z in (x, y))
        total = _int16_add(builder, x, y, total)
    return total


def _bf16_add(builder: Any, a: Any, b: Any, total: Any) -> Any:
    if "+avx512bf16" in _FEATURES:
        halves = ir.VectorType(_BFloat(), 2 * LANES)
        a, b = builder.bitcast(a, halves), builder.bitcast(b, halves)
        return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, a, b)
    half, top = _WORDS([16] * LANES), _WORDS([-(1 << 16)] * LANES)
    total = _fma(builder, builder.and_(a, top), builder.and_(b, top), total)
    return _fma(builder, builder.shl(a, half), builder.shl(b, half), total)


def _forbid_unrolling(module: Any, back_edge: Any) -> None:
    """The sums fill the registers, so an unrolled loop would keep its operands on the stack."""
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = loop, option  # LLVM knows a loop by a node that refers to itself
    back_edge.set_metadata("llvm.loop", loop)


def _emit(builder: Any, precision: int, rows: int, args: Any) -> None:
    depth, a, a_row, a_step, a_scale, a_sum, b, b_scale, out, out_row, ahead, accumulate = args
    multiply_add = {FP32: _fma, INT16: _int16_add, BF16: _bf16_add, INT8: _int8_add}[precision]
    kind = _WORDS if precision in (INT16, INT8) else _FLOATS
    places = [(row, column) for row in range(rows) for column in (0, LANES)]
    sums = {place: cgutils.alloca_once(builder, kind) for place in places}
    targets = {}
    for row, column in places:
        builder.store(kind(None), sums[row, column])
        word = builder.add(builder.mul(out_row, _I64(row)), _I64(column))
        targets[row, column] = _at(builder, out, word, _FLOATS)
        line = builder.bitcast(targets[row, column], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _I32(1), _I32(3), _I32(1))

    with cgutils.for_range(builder, depth) as loop:
        first = builder.mul(loop.index, _I64(COLUMNS))
        wanted = _at(builder, ahead, builder.mul(loop.index, _I64(COLUMNS // FETCHING_TILES)), ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), wanted, _I32(0), _I32(2), _I32(1))
        right = {c: _load(builder, b, builder.add(first, _I64(c)), _WORDS) for c in (0, LANES)}
        for row in range(rows):
            word = builder.add(builder.mul(a_row, _I64(row)), builder.mul(loop.index, a_step))
            left = _broadcast(builder, _load(builder, a, word, _I32))
            for column, vector in right.items():
                total = sums[row, column]
                builder.store(multiply_add(builder, left, vector, builder.load(total)), total)
        body = builder.block
    _forbid_unrolling(builder.module, body.terminator)

    results = {place: builder.load(sums[place]) for place in places}
    if kind is _WORDS:
        for row, column in places:
            if precision == INT8 and _VNNI:
                excess = builder.mul(_load(builder, a_sum, _I64(row), _I32), _I32(128))
                results[row, column] = builder.sub(results[row, column], _broadcast(builder, excess))
            by_row = _broadcast(builder, _load(builder, a_scale, _I64(row), ir.FloatType()))
            scale = builder.fmul(by_row, _load(builder, b_scale, _I64(column), _FLOATS))
            # Unfenced, the two products may be regrouped, and differently for a tile of one row.
            scale = _call(builder, f"llvm.arithmetic.fence.v{LANES}f32", _FLOATS, scale)
            results[row, column] = builder.fmul(builder.sitofp(results[row, column], _FLOATS), scale)
    with builder.if_else(accumulate) as (add, replace):
        with add:
            for place, target in targets.items():
                total = builder.fadd(builder.load(target, align=4), results[place])
                builder.store(total, target, align=4)
        with replace:
            for place, target in targets.items():
                builder.store(results[place], target, align=4)


@intrinsic
def tile(_typing: Any, precision: Any, rows: Any, operands: Any, accumulate: Any) -> Any:
    """out[:rows, :COLUMNS] (+)= a[:rows, :depth] @ b[:depth], where `rows` is ROWS or 1.

    `operands` is (depth, a, a_row, a_step, a_scale, a_sum, b, b_scale, out, out_row, ahead): addresses, and
    strides in words. `a_sum` has the sum of each row's bytes, and what lies at `ahead` is fetched for later. Each sum
    runs over `depth` in order, so a row's result does not depend on which rows it is computed with.
    """

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> None:
        values = [*cgutils.unpack_tuple(builder, args[2]), args[3]]
        for code in (FP32, INT16, BF16, INT8):
            for count in (ROWS, 1):
                is_code = builder.icmp_signed("==", args[0], _I64(code))
                is_count = builder.icmp_signed("==", args[1], _I64(count))
                with builder.if_then(builder.and_(is_code, is_count)):
                    _emit(builder, code, count, values)

    numbers = numba.types.UniTuple(numba.int64, 11)
    return numba.void(numba.int64, numba.int64, numbers, numba.boolean), build
