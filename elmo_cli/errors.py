"""A user's mistake, and the log that carries notices to whoever is listening."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

log = logging.getLogger("elmo")


class ElmoError(Exception):
    """Something the user can mend. The message says what was found, where, and what to do."""


class Interrupted(ElmoError):
    """A signal ended the work, which was saved first."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Terminated(BaseException):
    """SIGTERM. Like KeyboardInterrupt, it passes through every `except Exception`."""


class Empty(ElmoError):
    """A file has no rows, which among many files of a corpus is no fault."""


@contextmanager
def quietly() -> Iterator[None]:
    """For a first pass over text, whose notices the second will give."""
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
    """Torch says so with a RuntimeError, in other words on each device."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory"))
