"""Results on stdout, and notices on stderr. Control characters are shown escaped, and nothing is read as markup."""

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from elmo_cli.api import console, is_follower
from elmo_cli.errors import printable


def say(message: str, style: str | None = None) -> None:
    """Of several processes, only rank 0 prints."""
    if not is_follower():
        console().print(printable(message), style=style)


def fail(message: str) -> NoReturn:
    console().print(printable(f"Error: {message}"), style="red")
    sys.exit(1)


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow")


def _one_line(text: str) -> str:
    return printable(text).replace("\t", " ").replace("\n", "\\n")


def show(result: dict[str, Any], as_json: bool, *lines: str) -> None:
    if not is_follower():
        print(json.dumps(result) if as_json else "\n".join(map(_one_line, lines)), flush=True)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns: the first to the left, the rest to the right."""
    rows = [[_one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]) for name, *rest in rows]
