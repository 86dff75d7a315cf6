"""What `elmo fit` was asked to do, and the checks that need no data."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elmo_cli import storage
from elmo_cli.documents.memory import Texts
from elmo_cli.documents.reading.lines import STDIN
from elmo_cli.documents.source import AUTOMATIC, Input, Layout
from elmo_cli.errors import ElmoError
from elmo_cli.fitting.resume import has_checkpoints


@dataclass
class Request:
    """The arguments of `elmo fit`."""

    model: Path
    train: Sequence[Input]
    task: str
    out: Path
    dev: Input | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    layers: str = "all"
    baseline: bool = False
    vectors: Path | None = None
    split: str | None = None
    layout: Layout = AUTOMATIC
    encoding: str | None = None
    overwrite: bool = False
    resume: bool = False
    minutes: float | None = None
    unlabelled: Sequence[Input | Texts] = ()
    began: float = field(default_factory=time.monotonic)
    compare_layers: bool = False
    folds: int | None = None

    @property
    def inputs(self) -> list[Path]:
        return [
            path
            for path in (self.model, *self.train, *self.unlabelled, self.dev, self.vectors)
            if isinstance(path, Path)
        ]


def check_request(request: Request) -> None:
    if has_checkpoints(request.out) and not (request.resume or request.overwrite):
        raise ElmoError(
            f"The last fit of {request.out} is unfinished. Add --resume to continue it, or --overwrite to start again."
        )
    storage.check_folder_output(request.out, storage.TASK, request.overwrite or request.resume, request.inputs)
    if request.inputs.count(STDIN) > 1:
        raise ElmoError("Standard input (-) is named twice, and can be read only once. Save the text to a file.")
    if request.baseline and request.layers != "all":
        raise ElmoError("--baseline uses no language models, so it has no --layers. Give only one of the two.")
    if request.compare_layers and (request.baseline or request.layers != "all"):
        raise ElmoError("--compare-layers compares the mix of all layers with each. Leave out --baseline and --layers.")
    if request.compare_layers and request.minutes:
        raise ElmoError("--compare-layers needs each fit to run to its end, and --minutes could cut some. Give one.")
    if request.folds and (request.folds < 2 or request.unlabelled or request.compare_layers):
        raise ElmoError("--folds needs 2 or more folds, and goes without --unlabelled and --compare-layers.")
    if request.split and request.task == "parse":
        raise ElmoError("A parser learns from its treebank how to split text. Leave out --split.")
    if request.layout.tags != "auto" and request.task != "tag":
        raise ElmoError(f"--tags is for --task tag, and this is {request.task}. Leave it out.")
