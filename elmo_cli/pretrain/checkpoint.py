"""The state of a pretraining run, as its checkpoints hold it."""

from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from elmo_cli.config import Config, Settings, parse_config
from elmo_cli.training.checkpoint import Checkpoint, RunState, load_newest


@dataclass(kw_only=True)
class Run(RunState):
    config: Config
    settings: Settings  # what the user asked for
    data: dict[str, str]  # each split's checksum
    adapted_from: str | None  # the name of the model that --from gave
    corpus_tokens: int
    most_steps: int  # beyond this, more passes over the corpus do not help
    train_seconds: float = 0.0  # in steps alone
    loss: float = 0.0  # a running mean
    ranks: int = 1  # processes
    corpus: dict[str, Any] = field(default_factory=dict)  # its names and counts

    @property
    def best(self) -> dict[str, Any] | None:
        return min(self.metrics, key=lambda row: row["valid_loss"], default=None)


def load_checkpoint(model_folder: Path) -> Checkpoint[Run] | None:
    def parse(saved: dict[str, Any], path: Path) -> Run:
        return Run(config=parse_config(saved.pop("config"), path), **saved)

    return load_newest(model_folder, parse)


def resplit_carried_state(tensors: dict[str, Tensor], lanes: int) -> None:
    """Split the LSTM states that the batch's rows carry from step to step among another number of lanes."""
    for first in [name for name in tensors if ".carried.0." in name]:
        names = (first.replace(".carried.0.", f".carried.{lane}.") for lane in count())
        rows = torch.cat([tensors.pop(name) for name in list(takewhile(tensors.__contains__, names))])
        for lane, part in enumerate(rows.tensor_split(lanes)):
            tensors[first.replace(".carried.0.", f".carried.{lane}.")] = part
