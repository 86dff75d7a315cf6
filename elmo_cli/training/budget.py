"""The wall time that a command was given. It makes one `Budget`, and hands that or parts of it to all its work."""

import copy
import math
import time
from collections.abc import Callable
from typing import Self

_CLOSING_SHARE = 0.05  # of the minutes, kept for the last scoring and for saving


class Budget:
    """Time runs from when it is made. With no `minutes` it never runs out."""

    def __init__(self, minutes: float | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self.minutes, self._clock, self._start_time = minutes, clock, clock()
        self._deadline = math.inf if minutes is None else 60 * minutes * (1 - _CLOSING_SHARE)  # in seconds spent
        self._charges: list[float] = []  # shared with its parts

    def seconds_spent(self) -> float:
        return self._clock() - self._start_time + sum(self._charges)

    def seconds_left(self) -> float:
        return self._deadline - self.seconds_spent()

    def charge(self, seconds: float) -> None:
        """For work that was done before the job was stopped and resumed."""
        self._charges.append(seconds)

    def part(self, share: float) -> Self:
        """A budget that ends after this share of the time that is left. What it spends, the whole spends too."""
        part, spent = copy.copy(self), self.seconds_spent()
        part._deadline = spent + share * (self._deadline - spent)
        return part

    def minutes_needed(self, more_seconds: float) -> int:
        """About how many minutes the command would need, for this part of them to last `more_seconds` from now."""
        assert self.minutes
        return math.ceil(self.minutes * (self.seconds_spent() + more_seconds) / self._deadline)
