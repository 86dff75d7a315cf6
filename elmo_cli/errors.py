"""The exceptions that users see as a short message, and the logger for warnings."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

log = logging.getLogger("elmo")


class ElmoError(Exception):
    """A problem that the user can fix. The message says what was found, where, and what to do."""


class Interrupted(ElmoError):
    """A signal ended the work, which was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Terminated(BaseException):
    """SIGTERM. Like KeyboardInterrupt, it passes through every `except Exception`."""


class Empty(ElmoError):
    """A file has no rows. A corpus of many files skips such a file."""


@contextmanager
def quietly() -> Iterator[None]:
    """Suppress warnings, for a first pass over input whose second pass will repeat them."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


def require(package: str, extra: str) -> Any:
    """Import a package that only one of the extras installs."""
    try:
        return import_module(package)
    except ImportError:
        raise ElmoError(
            f"This needs {package}, which the extra '{extra}' installs. In the clone, run: pip install '.[{extra}]'"
        ) from None


def is_out_of_memory(error: Exception) -> bool:
    """Torch has a type for CUDA's allocator. Its CPU and MPS allocators and CUDA's libraries raise RuntimeError."""
    torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)  # without importing torch
    phrases = ("out of memory", "allocate memory", "not enough memory", "_ALLOC_FAILED")
    by_message = isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    return isinstance(error, MemoryError | torch_error) or by_message
