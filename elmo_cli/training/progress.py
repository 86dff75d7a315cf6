"""How a long job reports its progress, and the display that shows it. Importing this loads neither torch nor Rich."""

import functools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from elmo_cli import ranks
from elmo_cli.errors import printable, require

_LOG_SECONDS = 10  # between status lines, where they cannot be redrawn in place
_LIVE_LINE = threading.Lock()  # a console has one, however many threads run jobs


class Progress:
    """Listens to a long job. This base class is silent: subclass it, or use `show_progress`."""

    def update(self, text: str, fraction: float | None = None) -> None:
        """Replace the status line. `fraction` is how much of the job is done, from 0 to 1, if that is known."""

    def say(self, text: str) -> None:
        """Show a line that stays."""

    def detail(self, text: str) -> None:
        """The same, for a line that only those who tune a run need: its plan, or a validation."""
        self.say(text)

    def record(self, step: int, values: Mapping[str, float]) -> None:
        """Add a point to each named curve, such as `train/loss`."""

    def counter(self, unit: str, total: int | None = None) -> Callable[[int], None]:
        """A function that adds to a running count on the status line."""
        began, done = time.monotonic(), 0

        def advance(more: int) -> None:
            nonlocal done
            done += more
            speed = f"{done / max(time.monotonic() - began, 1e-3):,.0f} per second"
            if total:
                self.update(f"{done:,}/{total:,} {unit}, {speed}", min(done / total, 1))
            else:
                self.update(f"{done:,} {unit}, {speed}")

        return advance


SILENT = Progress()


class Brief(Progress):
    """Passes on all but the details."""

    def __init__(self, listener: Progress) -> None:
        self._listener = listener

    def update(self, text: str, fraction: float | None = None) -> None:
        self._listener.update(text, fraction)

    def say(self, text: str) -> None:
        self._listener.say(text)

    def detail(self, text: str) -> None:
        pass

    def record(self, step: int, values: Mapping[str, float]) -> None:
        self._listener.record(step, values)


@functools.cache
def console() -> Any:
    """Rich's console on stderr, or in the cell of a notebook. It never reads text as markup."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Display(Progress):
    def __init__(self, cleanup: ExitStack, tensorboard: Path | None) -> None:
        self._cleanup, self._tensorboard, self._next_line = cleanup, tensorboard, time.monotonic() + _LOG_SECONDS
        self._bar: Any = None
        self._writer: Any = None
        can_redraw = find_spec("ipywidgets") if console().is_jupyter else console().is_terminal
        if can_redraw and _LIVE_LINE.acquire(blocking=False):
            cleanup.callback(_LIVE_LINE.release)
            from rich import progress

            text = progress.TextColumn("{task.description}", markup=False)
            columns = progress.SpinnerColumn(), progress.BarColumn(16), text
            bar = progress.Progress(
                *columns, console=console(), transient=True, refresh_per_second=4, redirect_stdout=False
            )
            self._bar, self._task = cleanup.enter_context(bar), bar.add_task("getting ready", total=None)

    def update(self, text: str, fraction: float | None = None) -> None:
        if self._bar:
            self._bar.update(self._task, description=printable(text), completed=fraction, total=1 if fraction else None)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _LOG_SECONDS
            self.say(text)

    def say(self, text: str) -> None:
        console().print(printable(text))

    def record(self, step: int, values: Mapping[str, float]) -> None:
        if not self._tensorboard:
            return
        if not self._writer:
            from torch.utils.tensorboard import SummaryWriter

            # A resumed run repeats the steps after its checkpoint, so their old points are purged.
            writer = SummaryWriter(str(self._tensorboard), purge_step=step, flush_secs=10)
            self._writer = self._cleanup.enter_context(writer)
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)


@contextmanager
def show_progress(tensorboard: Path | None = None) -> Iterator[Progress]:
    """A live status line on a terminal or in a notebook, and a line every ten seconds in a log.

    Curves are written to the folder `tensorboard`. Of several processes, only rank 0 shows anything.
    """
    if tensorboard:
        require("tensorboard", "tensorboard")
    with ExitStack() as cleanup:
        yield SILENT if ranks.is_follower() else _Display(cleanup, tensorboard)


def duration(seconds: float) -> str:
    """As 4:05 or 1:04:05."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    return f"{minutes}:{rest:02d}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
