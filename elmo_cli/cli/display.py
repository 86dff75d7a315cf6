"""Results on stdout; notices and progress on stderr. Text is never read as Rich markup."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from elmo_cli import ranks
from elmo_cli.training.progress import console


def say(message: str, style: str | None = None) -> None:
    """Of several processes, only the first speaks."""
    if not ranks.is_follower():
        console().print(message, style=style)


def fail(message: str) -> NoReturn:
    console().print(f"Error: {message}", style="red")
    sys.exit(1)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow")


def show(result: dict[str, Any], as_json: bool, *lines: str) -> None:
    if not ranks.is_follower():
        print(json.dumps(result) if as_json else "\n".join(lines), flush=True)


def printable(text: str) -> str:
    """With what a terminal would take for a command written out."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text.replace("\t", " "))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns: the first to the left, the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in rows]


def figure(perplexity: float | None) -> str:
    return "too large" if perplexity is None else f"{perplexity:,.2f}" if perplexity < 1e7 else f"{perplexity:.2e}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(round(seconds), 0), 60)
    return f"{minutes}:{rest:02d}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


@contextmanager
def status() -> Iterator[Callable[[str, float | None], None]]:
    """A function that shows a line and a share done: live on a terminal, and otherwise every ten seconds."""
    if not console().is_terminal or ranks.is_follower():
        due = time.monotonic() + 10

        def write(text: str, _share: float | None) -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + 10
                say(text)

        yield write
        return

    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), BarColumn(16), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console(), transient=True, refresh_per_second=4, redirect_stdout=False) as progress:
        task = progress.add_task("getting ready", total=None)
        yield lambda text, share: progress.update(task, description=text, completed=share, total=share and 1)


@contextmanager
def counter(what: str) -> Iterator[Callable[[int], None]]:
    """A function that adds to a running count, for work whose size is not known ahead."""
    began, done = time.monotonic(), 0
    with status() as update:

        def advance(more: int) -> None:
            nonlocal done
            done += more
            update(f"{done:,} {what}, {done / max(time.monotonic() - began, 1e-3):,.0f} a second", None)

        yield advance
