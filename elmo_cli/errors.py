"""The exceptions that users see as a short message, and the logger for warnings."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
IS_QUIET = ContextVar("is_quiet", default=False)
_SAID = ContextVar[set[str] | None]("said", default=None)


def printable(text: str) -> str:
    """`text` with the characters that a terminal would obey written as escapes. Tabs and newlines are kept."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def counted(number: float, noun: str) -> str:
    """As "1 epoch", "2.5 epochs" or "1,200 steps"."""
    return f"{number:,.12g} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def _escape(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


def _is_new(record: logging.LogRecord) -> bool:
    said = set() if (known := _SAID.get()) is None else known
    is_new = record.msg not in said
    said.add(record.msg)
    return is_new


log = logging.getLogger("elmo")
log.addFilter(lambda record: record.levelno >= logging.ERROR or not IS_QUIET.get())
log.addFilter(_escape)
log.addFilter(_is_new)


class ElmoError(Exception):
    """A problem that the user can fix. The message says what was found, where, and what to do."""

    def __str__(self) -> str:
        return printable(super().__str__())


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
    """Suppress the warnings of this thread and its pools, for a pass over input whose other pass gives them."""
    token = IS_QUIET.set(True)
    try:
        yield
    finally:
        IS_QUIET.reset(token)


@contextmanager
def without_repeats() -> Iterator[None]:
    """Give each of this thread's warnings once, for work that is done for many files."""
    token = _SAID.set(set())
    try:
        yield
    finally:
        _SAID.reset(token)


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
