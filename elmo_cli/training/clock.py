"""A run's wall time, and when its next checkpoint is due."""

import time


class Clock:
    def __init__(self, origin: float) -> None:
        """`origin` is the run's start as a time.monotonic(), moved back by the time spent before resuming."""
        self._origin, self._saved_at = origin, time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._origin

    def is_checkpoint_due(self, interval: float) -> bool:
        return time.monotonic() - self._saved_at >= interval

    def mark_saved(self) -> None:
        self._saved_at = time.monotonic()
