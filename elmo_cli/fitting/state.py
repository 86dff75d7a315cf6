"""What a stage's checkpoint holds beside its tensors."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli.training.checkpoint import Checkpoint, RunState, load_newest


def fingerprint(values: Iterable[object]) -> str:
    """A checksum of values whose repr is the same in every process, so not of sets of strings."""
    digest = hashlib.sha256()
    for value in values:
        digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


@dataclass(kw_only=True)
class FitState(RunState):
    settings: dict[str, Any]  # with `data`, what a resumed fit must have in common with this one
    data: dict[str, str]  # a checksum of each input
    threads: int  # of the first command: they fix the lanes, so a resumed fit is exact with any number
    losses: list[float] = field(default_factory=list)  # of the steps since the last validation
    steps: int = 0  # in all: those of the settings, or as many as the time allows
    stops_early: bool = True  # whether the dev score chooses the weights
    plan: dict[str, int] = field(default_factory=dict)  # what was decided for this stage by the clock

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.settings, self.data])

    @property
    def best(self) -> dict[str, Any] | None:
        """The last validation with the highest score, or simply the last."""
        return max(reversed(self.metrics), key=lambda row: self.stops_early and row["score"], default=None)

    def has_stalled(self, patience: int) -> bool:
        scores = [row["score"] for row in self.metrics]
        return self.stops_early and max(scores, default=0) > 0 and len(scores) - 1 - int(np.argmax(scores)) >= patience


Saved = Checkpoint[FitState]


def newest_checkpoint(folder: Path) -> Saved | None:
    return load_newest(folder, lambda content, _path: FitState(**content))
