import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from elmo_cli.cli import display, options


def _summary(folder: Path) -> dict[str, Any]:
    from elmo_cli import storage

    path = folder / "summary.json"
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {"finished": False}
    except (ValueError, TypeError) as error:
        raise storage.damaged(path, error) from None


def describe(folder: Path) -> dict[str, Any]:
    from elmo_cli import storage
    from elmo_cli.config import Config, load_description
    from elmo_cli.errors import ElmoError

    kind = storage.kind_of(folder)
    if kind == storage.DATA:
        from elmo_cli.text.shards import open_data

        data = open_data(folder)
        splits = {name: asdict(split.counts) for name, split in data.splits.items()}
        return {"kind": "data", "unit": data.tokenizer.unit, "vocab_size": data.tokenizer.size, **splits}
    if kind == storage.TASK:
        described = storage.read_manifest(folder, kind)
        scores = {key: value for key, value in _summary(folder).items() if key != "labels"}
        return {
            "kind": "task",
            **scores,
            **{key: described.get(key) for key in ("task", "layers", "settings", "schema")},
        }
    if kind is None and not (folder / storage.MANIFESTS[storage.MODEL]).exists():
        found = "is not a model, a task or token data" if folder.exists() else "does not exist"
        raise ElmoError(f"{folder} {found}. Give a folder that elmo wrote.")
    config = load_description(folder)
    shape = config.architecture if isinstance(config, Config) else config
    return {
        "kind": "model",
        "layers": shape.layers + 1,
        "dimension": 2 * shape.width,
        **{key: getattr(shape, key) for key in ("parameters", "encoder", "imported", "start_state")},
        **_summary(folder),
        "config": asdict(config),
    }


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_shown(part)}" for key, part in value.items() if key != "pace")
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value[:50]))}{f', and {len(value) - 50:,} more' if value[50:] else ''}]"
    return f"{value:.6g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)


def command(
    folder: Annotated[Path, Argument(metavar="MODEL|TASK|DATA", help="A folder that elmo wrote.")],
    as_json: options.Json = False,
) -> None:
    """Show what a model, a task or token data is: its size, settings and scores.

    Example: elmo info model
    """
    result = describe(folder)
    display.show(result, as_json, *(f"{key}: {_shown(value)}" for key, value in result.items()))
