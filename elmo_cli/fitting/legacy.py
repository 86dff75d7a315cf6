"""Resuming a fit that version 0.1.0 began. Nothing else in `fitting/` knows how that version differed."""

import shutil
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from elmo_cli.errors import log
from elmo_cli.fitting.request import Request
from elmo_cli.fitting.splits import Copies
from elmo_cli.fitting.state import FitState, Saved, newest_checkpoint
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.recipes import Role, Stage
from elmo_cli.tasks.settings import Settings
from elmo_cli.training.checkpoint import newest_first

_SWITCHED_OFF = "input_dropout", "noise", "span_threshold", "neighbours", "word_shape", "usual_spelling"
_LACKED: dict[str, Any] = {"min_documents": 0} | {key: getattr(Settings, key) for key in _SWITCHED_OFF}


def began(saved: FitState) -> bool:
    return "doubtful" not in saved.settings


class ExactCopies(Copies):
    """It trained on every row as written, and kept together only whole articles and exact copies."""

    are_merged = False

    def key(self, article: Examples, group: str) -> Hashable:
        return group or tuple(text.words for text in article[0].texts)

    def without(self, examples: Examples, of: Examples) -> Examples:
        taken = set(map(id, of))
        return [example for example in examples if id(example) not in taken]


def request_then(request: Request, schema: Schema, saved: FitState) -> Request:
    """It kept every word, chose a preset by itself, and had other defaults."""
    log.warning("This fit was begun with every word kept, so its task will name rare ones. To share it, fit again.")
    preset = request.preset or request.kind.preset_for(schema)
    settings = _LACKED | {key: saved.settings[key] for key in ("mix_norm", "weight_decay", "learning_rate")}
    return replace(request, preset=preset, settings=settings | dict(request.settings))


def identity_then(new: FitState, saved: FitState) -> FitState:
    """Without the settings that it lacked. It read raw text differently, so that checksum cannot be compared."""
    settings = {
        key: value for key, value in new.settings.items() if key != "doubtful" and (value or key not in _LACKED)
    }
    data = dict(new.data)
    if data["unlabelled text"] and saved.data.get("unlabelled text"):
        if data["unlabelled text"] != saved.data["unlabelled text"]:
            log.warning("The unlabelled text now reads differently, or is another. The fit goes on with it as it is.")
        data["unlabelled text"] = saved.data["unlabelled text"]
    return replace(new, settings=settings, data=data)


def recipe_then(recipe: Sequence[Stage]) -> list[Stage]:
    """Its students read the labelled examples less often, and the first was always a new network."""
    stages = (replace(stage, labelled_epochs=0) for stage in recipe)
    return [replace(stage, warm_start=False) if stage.name == "student-1" else stage for stage in stages]


def numbered_folders(recipe: Sequence[Stage], folder: Path) -> dict[Stage, Path]:
    """Its first stage's checkpoints are in `folder` itself, and the others' in stage-2, stage-3 and so on.

    A stage that came after skipped ones is known by its plan.
    """
    found = {recipe[0]: folder} if newest_first(folder) else {}
    students = (stage for stage in recipe if stage.role is Role.STUDENT)
    for number, stage in enumerate(recipe[1:], 2):
        if saved := newest_checkpoint(path := folder / f"stage-{number}"):
            if saved.run.plan.get("examples"):
                found[next(students)] = path
            elif saved.run.plan.get("is_short") or "examples" in saved.run.plan:
                found[recipe[-1]] = path  # the hurried larger head, or the student on the labelled examples alone
            else:
                found[stage] = path
    return found


def without_other_heads(saved: Saved | None) -> Saved | None:
    """A classifier's first checkpoint may also hold the heads of later stages."""
    if saved:
        saved.tensors = {name: tensor for name, tensor in saved.tensors.items() if ".others." not in name}
    return saved


def if_it_fits(saved: Saved | None, network: nn.Module) -> Saved | None:
    """It took invisible characters for parts of words. Where the text has any, a stage's tables may be other ones."""
    if not (saved and began(saved.run)):
        return saved
    shapes = {name: tensor.shape for name, tensor in saved.tensors.items()}
    if all(shapes.get(f"weight.{name}") == weight.shape for name, weight in network.named_parameters()):
        return saved
    log.warning("Invisible characters are now read differently, so this stage of the stopped fit starts again.")
    shutil.rmtree(saved.path.parent)
    return None
