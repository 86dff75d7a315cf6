"""Writes docs/reference.md from the commands themselves: python docs/reference.py"""

import inspect
from pathlib import Path
from typing import Any

import typer

from elmo_cli.cli.app import app

_TOP = """\
# Command reference

`make docs` writes this page from the code, and a test keeps the two equal. [Commands](commands.md) explains more.
"""


def _row(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        name = (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs == -1)
    else:
        value = "" if parameter.is_flag else parameter.metavar or "|".join(getattr(parameter.type, "choices", []))
        name = f"{', '.join(parameter.opts + parameter.secondary_opts)} {value}".strip()
    default = getattr(parameter.default, "value", parameter.default)
    shown = (
        "required"
        if parameter.required
        else f"`{default}`"
        if type(default) in (int, float, str) and default != ""
        else ""
    )
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{name}`", parameter.help, shown)) + " |"


def page() -> str:
    parts = [_TOP]
    for name, command in typer.main.get_command(app).commands.items():
        purpose, example = inspect.cleandoc(command.help).split("\n\nExample: ")
        rows = "\n".join(map(_row, command.params))
        parts.append(
            f"## `elmo {name}`\n\n{purpose}\n\n```sh\n{example}\n```\n\n| | | default |\n| --- | --- | --- |\n{rows}\n"
        )
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8", newline="\n")
