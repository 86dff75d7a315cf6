"""How every CPU kernel is compiled, and the scalar maths that they share."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.codegen import get_host_cpu_features
from numba.core.registry import cpu_target
from numba.extending import intrinsic

F32 = np.float32


def add_arm_features() -> None:
    """LLVM reports no features on Apple silicon, and no `dotprod` on Linux. NumPy has asked the system.

    Numba reads this when it first compiles. If that has happened already, the slower tile runs.
    """
    simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
    present = {*simd.get("baseline", ()), *simd.get("found", ())}
    added = [feature for name, feature in (("ASIMD", "+neon"), ("ASIMDDP", "+dotprod")) if name in present]
    if added and numba.config.CPU_NAME is None and numba.config.CPU_FEATURES is None:
        numba.config.CPU_FEATURES = ",".join(filter(None, [get_host_cpu_features(), *added]))


add_arm_features()

# Numba's cache notices a change to a kernel's own file, but not to the files of those that it calls.
_FILES = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "reference.py"]
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in _FILES))
# Each kind of CPU has files of its own, so that a cluster's machines can fill one shared cache at the same time.
CPU = cpu_target.target_context.codegen().magic_tuple()  # the target, the CPU's name and its features
CACHE_KEY = zlib.crc32(repr(CPU).encode(), _SOURCES)

OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Enough freedom to vectorise sums. "nnan" and "ninf" are left out so that a NaN surfaces.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    # Kernels allocate nothing, so slices need no atomic reference counts.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def _load_without_the_compiler(cache: Any) -> None:
    """Before it reads its cache, Numba imports all that it could ever compile, SciPy too. Our kernels need none of it.

    The method is private, so a Numba that lacks it is left as it is.
    """
    if load := getattr(cache, "_load_overload", None):

        def load_overload(signature: Any, context: Any) -> Any:
            with suppress(OSError):  # then it is compiled again
                return load(signature, context)

        cache.load_overload = load_overload


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, and keep the machine code on disk if any cache folder is writable."""
    function.__qualname__ += f"_{CACHE_KEY:08x}"
    try:
        compiled = numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**OPTIONS)(function)
    _load_without_the_compiler(getattr(compiled, "_cache", None))
    return compiled


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call, into each of them.

    A kernel must not call another whose sums the compiler may reorder. The caller holds a copy that
    was optimised again, and runs that copy when it comes from the cache but the original when it was
    just compiled, so a machine's first run would differ from the rest in the last bits.
    """
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


@intrinsic
def nearest(_typing: Any, value: Any) -> Any:
    """The nearest int32. NaN gives an arbitrary integer: the caller carries the NaN another way."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        rint = builder.module.declare_intrinsic(
            "llvm.rint", [ir.FloatType()], ir.FunctionType(ir.FloatType(), [ir.FloatType()])
        )
        safe = builder.select(builder.fcmp_ordered("==", args[0], args[0]), args[0], ir.FloatType()(0))
        return builder.fptosi(builder.call(rint, [safe]), ir.IntType(32))

    return numba.int32(numba.float32), build


@intrinsic
def _power_of_two(_typing: Any, exponent: Any) -> Any:
    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        word = ir.IntType(32)
        return builder.bitcast(builder.shl(builder.add(args[0], word(127)), word(23)), ir.FloatType())

    return numba.float32(numba.int32), build


@helper
def clamp(x: Any, limit: Any) -> Any:
    """Clamp to [-limit, limit], letting NaN through."""
    x = limit if x > limit else x
    return -limit if x < -limit else x


@helper
def exp(x: Any) -> Any:
    """exp(x) as 2^n times a series in the remainder, because a call into libm does not vectorise.

    The clamp keeps results, and products of them, clear of denormal numbers, which are slow.
    """
    x = clamp(x, F32(40))
    n = nearest(x * F32(1.4426950408889634))
    r = x - F32(n) * F32(0.6931471805599453)
    series = F32(1 / 120) + r * F32(1 / 720)
    series = F32(1 / 6) + r * (F32(1 / 24) + r * series)
    series = F32(1) + r * (F32(1) + r * (F32(0.5) + r * series))
    return series * _power_of_two(n)


@helper
def sigmoid(x: Any) -> Any:
    return F32(1) / (F32(1) + exp(-x))


@helper
def tanh(x: Any) -> Any:
    return F32(2) / (F32(1) + exp(F32(-2) * x)) - F32(1)
