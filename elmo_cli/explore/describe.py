"""What a folder that elmo wrote holds: the work of `elmo info`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors

from elmo_cli import hub, storage
from elmo_cli.config import Config, load_description
from elmo_cli.errors import ElmoError
from elmo_cli.explore.audit import audit
from elmo_cli.tokens.shards import open_data


def _summary(folder: Path) -> dict[str, Any]:
    path = folder / storage.SUMMARY
    summary = storage.read_json(path) if path.is_file() else {"finished": False}
    if not isinstance(summary, dict):
        raise storage.damaged(path, "it is not a JSON object")
    return summary


def _data(folder: Path) -> dict[str, Any]:
    data = open_data(folder)
    data.verify()
    splits = {name: asdict(split.counts) for name, split in data.splits.items()}
    described = {"kind": "data", "unit": data.tokenizer.unit, "vocab_size": data.tokenizer.size, **splits}
    return described | (audit(data) if "train" in splits else {})


def _task(folder: Path) -> dict[str, Any]:
    manifest = storage.read_manifest(folder, storage.TASK)
    described = {"kind": "task"} | {key: value for key, value in _summary(folder).items() if key != "labels"}
    described |= {key: manifest.get(key) for key in ("task", "layers", "settings", "schema")}
    described["stored"] = {"precision": manifest.get("precision", "fp32"), "rounding": manifest.get("rounding", "none")}
    described["has_dictionary"] = (folder / "dictionary.safetensors").exists()
    if not manifest.get("baseline"):
        model = _model(storage.contained(folder / "model"))
        described["model"] = {key: value for key, value in model.items() if key not in ("kind", "config")}
    return described


def _stored_parameters(folder: Path) -> int:
    """Counted from the weights file's header, which checks the file and needs no torch."""
    weights = storage.contained(folder / "weights.safetensors")
    try:
        with safetensors.safe_open(weights, "numpy") as file:
            names = file.keys()
            sizes = {name: math.prod(file.get_slice(name).get_shape()) for name in names if ".start_" not in name}
            rows = {name[:-5]: int(file.get_tensor(name).item()) for name in sizes if name.endswith(":rows")}
            packed = sum(count * sizes[f"{name}:steps"] for name, count in rows.items())  # see rounding.py
            return packed + sum(size for name, size in sizes.items() if ":" not in name)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, OverflowError) as error:
        raise storage.damaged(weights, error) from None


def _model(folder: Path) -> dict[str, Any]:
    config = load_description(folder)
    shape = config.architecture if isinstance(config, Config) else config
    parameters = _stored_parameters(folder) if (folder / storage.SUMMARY).exists() else shape.parameters
    described = {"kind": "model", "layers": shape.layers + 1, "dimension": 2 * shape.width, "parameters": parameters}
    described |= {key: getattr(shape, key) for key in ("vocab_size", "encoder", "imported", "start_state")}
    return described | _summary(folder) | {"config": asdict(config)}


def describe(path: Path) -> dict[str, Any]:
    folder = hub.local(path)
    # If a manifest is damaged, its kind is unknown, and the reader for its file name reports it.
    for kind, reader in {storage.DATA: _data, storage.TASK: _task, storage.MODEL: _model}.items():
        if storage.kind_of(folder) in (kind, None) and (folder / storage.MANIFESTS[kind]).exists():
            return reader(folder) | {"bytes": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())}
    found = "is not a model, a task or token data" if folder.exists() else "does not exist"
    raise ElmoError(f"{path} {found}. Give a folder that elmo wrote.")
