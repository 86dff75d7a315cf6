"""A run's wall time, and when its next checkpoint is due."""

import time


class Clock:
    def __init__(self, origin: float) -> None:
        """`origin` is the time.monotonic() at which the run would have begun, had it never been stopped."""
        self._origin, self._saved_at = origin, time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def is_checkpoint_due(self, interval: float) -> bool:
        return time.monotonic() - self._saved_at >= interval

    def mark_saved(self) -> None:
        self._saved_at = time.monotonic()
