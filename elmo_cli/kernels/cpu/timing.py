"""Which precision trains fastest on this CPU. It is timed once and kept, so that a seed always gives the same run."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from elmo_cli import storage
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.cpu.jit import CACHE_KEY
from elmo_cli.kernels.cpu.matmul import as_columns, as_rows, multiply, product
from elmo_cli.kernels.cpu.tile import BF16, FASTEST, FP32, INT8, INT16

_MARGIN = 1.15  # by which a precision has to beat those before it, so that noise cannot decide
_TURNS = 30


def product_seconds() -> dict[int, float]:
    """For each precision, the best time of a typical product, with its packing."""
    left, right = np.ones((256, 256), np.float32), np.ones((256, 768), np.float32)
    seconds = dict.fromkeys((FASTEST, FP32, INT16, BF16, INT8), np.inf)
    for _ in range(_TURNS):
        for precision, best in seconds.items():
            began = time.perf_counter()
            product(as_rows(left, precision), as_columns(right, precision))
            seconds[precision] = min(best, time.perf_counter() - began)
    return seconds


def fastest(seconds: dict[int, float]) -> int:
    chosen = next(iter(seconds))
    for precision, taken in seconds.items():
        chosen = precision if _MARGIN * taken < seconds[chosen] else chosen
    return chosen


def fastest_precision() -> int:
    """The choice is stored beside the compiled kernels, if they can be stored."""
    folder = multiply.stats.cache_path
    path = Path(folder, f"precision-{CACHE_KEY:08x}.txt") if folder else None
    with suppress(OSError, ValueError):
        if path and (stored := int(path.read_text())) in (FP32, INT16, BF16, INT8):
            return stored
    chosen = fastest(product_seconds())
    with suppress(OSError, ElmoError):
        if path:
            storage.write_text(path, str(chosen))
    return chosen
