"""Writes docs/reference.md from the commands themselves: python docs/reference.py"""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer.models import ArgumentInfo

from elmo_cli.cli.app import app

_TOP = """\
# Command reference

`make docs` writes this page from the code, and a test keeps the two equal. [Commands](commands.md) explains more.
"""


def _row(parameter: inspect.Parameter) -> str:
    kind, declared = get_args(parameter.annotation)
    if isinstance(declared, ArgumentInfo):
        name = (declared.metavar or parameter.name.upper()) + "..." * (kind == list[Path])
    else:
        flags = [flag for flag in (declared.default, *(declared.param_decls or ())) if isinstance(flag, str)]
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        name = f"{', '.join(flags) or '--' + parameter.name.replace('_', '-')} {declared.metavar or '|'.join(choices)}"
    default = "" if parameter.default is False or parameter.default in (None, "") else f"`{parameter.default}`"
    cells = f"`{name.strip()}`", declared.help, "required" if parameter.default is parameter.empty else default
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def page() -> str:
    parts = [_TOP]
    for command in app.registered_commands:
        purpose, example = inspect.getdoc(command.callback).split("\n\nExample: ")
        rows = "\n".join(map(_row, inspect.signature(command.callback).parameters.values()))
        table = f"| | | default |\n| --- | --- | --- |\n{rows}\n"
        parts.append(f"## `elmo {command.name}`\n\n{purpose}\n\n```sh\n{example}\n```\n\n{table}")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8", newline="\n")
