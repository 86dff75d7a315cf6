import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from elmo_cli.cli import display, options


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_shown(part)}" for key, part in value.items() if key != "pace")
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:50]))}{f', and {len(value) - 50:,} more' if value[50:] else ''}]"
    if isinstance(value, bool | None):
        return json.dumps(value)
    return f"{value:,.6g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else value


def command(
    folder: Annotated[Path, Argument(metavar="MODEL|TASK|DATA", help="A folder that elmo wrote, or hf://owner/name.")],
    as_json: options.Json = False,
) -> None:
    """Show a model's, a task's or token data's size, settings and scores, and what in the data will hurt.

    Example: elmo info model
    """
    from elmo_cli.explore.describe import describe

    with display.status():
        result = describe(folder)
    shown = (f"{key}: {_shown(value)}" for key, value in result.items() if key != "warnings")
    display.show(result, as_json, *map(display.printable, shown))
    for warning in result["warnings"] if result["kind"] == "data" and "train" in result else ():
        display.say(f"Warning: {warning}", "yellow")
