import re
import signal
from contextlib import nullcontext
from functools import partial

import pytest

from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import Progress


class Watcher(Progress):
    """Hears a fit's progress, is its clock, and can stop it. Only steps and the language models take time."""

    def __init__(self):
        self.lines, self.now, self.step_seconds, self.word_seconds = [], 0.0, 1.0, 0.0
        self.busy_from = None  # after the line that starts like this, a step takes an hour
        self._words, self._stop = 0, None

    def stop(self, after="Plan", step=2, action=lambda: signal.raise_signal(signal.SIGINT)):
        """Once, at this step after the line that starts with `after`."""
        self.lines, self._stop = [], (after, step, action)

    def has_said(self, start):
        return start is not None and any(line.startswith(start) for line in self.lines)

    def clock(self):
        self.now += 1e-6
        return self.now

    def say(self, text):
        self.lines.append(text)

    def update(self, text, fraction=None):
        if found := re.search(r"models: (\d+)/(\d+)", text.replace(",", "")):
            done, words = map(int, found.groups())
            self.now += self.word_seconds * (done - self._words)
            self._words = done if done < words else 0
        elif text.startswith("step"):
            self.now += 3600 if self.has_said(self.busy_from) else self.step_seconds
            if self._stop and self.has_said(self._stop[0]) and text.startswith(f"step {self._stop[1]}/"):
                action, self._stop = self._stop[2], None
                action()


@pytest.fixture
def watcher(monkeypatch):
    """Every fit of the test, from Python or from the command line, reports to it and reads its clock."""
    watcher = Watcher()
    monkeypatch.setattr("elmo_cli.api.task.Budget", partial(Budget, clock=watcher.clock))
    monkeypatch.setattr("elmo_cli.api.inputs.listener", lambda *_: nullcontext(watcher))
    return watcher
