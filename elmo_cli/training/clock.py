"""A run's wall time, and when its next checkpoint is due."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    def __init__(self, origin: float) -> None:
        """`origin` is the time.monotonic() at which the run would have begun, had it never been stopped."""
        self._origin, self._saved_at, self.save_seconds = origin, time.monotonic(), 0.0

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def is_checkpoint_due(self, interval: float) -> bool:
        return time.monotonic() - self._saved_at >= interval

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Times a save, and starts the next interval when it ends."""
        began = time.monotonic()
        yield
        self._saved_at = time.monotonic()
        self.save_seconds = self._saved_at - began
