"""Checkpoints: one file each, which appears whole or not at all."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from elmo_cli import storage
from elmo_cli.config import Config, Settings, parse_config
from elmo_cli.errors import log
from elmo_cli.model.folder import check_tensors, read_tensors, write_tensors

FOLDER = "checkpoints"


@dataclass
class Run:
    """All of a run's state that is not a tensor. Data order and random numbers follow from `step`."""

    config: Config
    settings: Settings  # what the user asked for
    data: dict[str, str]  # each split's checksum
    arithmetic: str  # the backend and its precision
    adapted_from: str | None  # the name of the model that --from gave
    corpus_tokens: int
    most_steps: int  # past which the corpus has nothing more to teach
    step: int = 0
    seconds: float = 0.0  # of wall time, over all the commands that worked on it
    train_seconds: float = 0.0  # in steps alone
    loss: float = 0.0  # a running mean
    metrics: list[dict[str, Any]] = field(default_factory=list)  # a row for each validation
    ranks: int = 1  # processes
    corpus: dict[str, Any] = field(default_factory=dict)  # its names and counts

    @property
    def best(self) -> dict[str, Any] | None:
        return min(self.metrics, key=lambda row: row["valid_loss"], default=None)


@dataclass
class Checkpoint:
    path: Path
    run: Run
    tensors: dict[str, Tensor]

    def deal_state(self, lanes: int) -> None:
        """Share the rows' carried state among another number of lanes."""
        for first in [name for name in self.tensors if ".carried.0." in name]:
            names = (first.replace(".carried.0.", f".carried.{lane}.") for lane in count())
            rows = torch.cat([self.tensors.pop(name) for name in list(takewhile(self.tensors.__contains__, names))])
            for lane, part in enumerate(rows.tensor_split(lanes)):
                self.tensors[first.replace(".carried.0.", f".carried.{lane}.")] = part

    def restore(self, targets: Mapping[str, Tensor]) -> None:
        check_tensors(self.tensors, targets, self.path)
        for name, target in targets.items():
            target.copy_(self.tensors.pop(name))


def _saved(model_folder: Path) -> list[Path]:
    """Newest first."""
    return sorted((model_folder / FOLDER).glob("step-*.safetensors"), reverse=True)


def _checksum(described: str, tensors: Mapping[str, Tensor]) -> str:
    total = zlib.crc32(described.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].detach().cpu().float().contiguous().numpy().data, total)
    return f"{total:08x}"


def save_checkpoint(model_folder: Path, run: Run, tensors: Mapping[str, Tensor]) -> None:
    """Keeps the one before too, in case this one is damaged later."""
    path = model_folder / FOLDER / f"step-{run.step:010d}.safetensors"
    described = json.dumps(storage.stamp(storage.CHECKPOINT, asdict(run)))
    write_tensors(path, tensors, {"run": described, "crc32": _checksum(described, tensors)})
    earlier = [other for other in _saved(model_folder) if other < path]
    for other in {*_saved(model_folder)} - {path, *earlier[:1]}:
        other.unlink()


def keep_newest(model_folder: Path) -> None:
    for path in _saved(model_folder)[1:]:
        path.unlink()


def _read(path: Path) -> Checkpoint:
    tensors, metadata = read_tensors(path)
    described = metadata.get("run", "")
    if "crc32" in metadata and metadata["crc32"] != _checksum(described, tensors):  # version 1 has none
        raise storage.damaged(path, "its checksum differs")
    content = storage.unstamp(storage.CHECKPOINT, described, path)
    try:
        content["config"] = parse_config(content["config"], path)
        return Checkpoint(path, Run(**content), tensors)
    except (KeyError, TypeError, AttributeError) as error:
        raise storage.damaged(path, repr(error)) from None


def load_checkpoint(model_folder: Path) -> Checkpoint | None:
    """The newest that can be read, or None if there are none."""
    paths = _saved(model_folder)
    for path in paths:
        try:
            return _read(storage.contained(path, model_folder))
        except storage.Damaged:
            if path == paths[-1]:
                raise
            log.warning(f"{path} is damaged. Going back to the checkpoint before it.")
    return None
