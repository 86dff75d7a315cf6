"""Running a recipe: which of its stages there is time for, and what each one trains."""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from elmo_cli.errors import log
from elmo_cli.fitting import legacy
from elmo_cli.fitting.results import Result, Results
from elmo_cli.fitting.self_training import OVERRUN, Students
from elmo_cli.fitting.state import Saved, newest_checkpoint
from elmo_cli.fitting.trainer import Trainer
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.recipes import HEAD, Role, Stage
from elmo_cli.training.budget import Budget
from elmo_cli.training.checkpoint import newest_first


def _is_due(stage: Stage, results: Results, budget: Budget) -> bool:
    """The rule for spare time: a stage begins if its cost fits in what is left of its share."""
    if stage.only_after and all(done.name != stage.only_after for done in results.learned):
        return False
    if any(done.name == stage.instead_of for done in results):
        return False
    return not stage.cost or budget.seconds_left() >= stage.cost * results.first_head.state.seconds


def _rounds(students: Sequence[Stage], results: Results, budget: Budget) -> int:
    """Among how many of these the time is divided. None is kept for one that an overrun would leave too little."""
    affordable = budget.seconds_left() / (OVERRUN * students[0].cost * results.first_head.state.seconds)
    return max(int(min(affordable, len(students))), 1)


def _fit_segmenter(trainer: Trainer, stage: Stage, folder: Path, saved: Saved | None, budget: Budget) -> Result[Any]:
    """It goes into the task at once, since later stages and a stopped fit need it."""
    task = trainer.task
    lesson, task.schema = task.kind.module("segmenter_head").lesson(
        trainer.train, trainer.dev, task.schema, stage.settings, trainer.training, bool(budget.minutes)
    )
    trainer.progress.say(stage.title)
    result: Result[Any] = trainer.fit(lesson, folder, saved, budget, must_learn=True)
    epochs = result.words_read / sum(lesson.sizes)
    if result.is_cut_short and epochs < lesson.usual_epochs / 2:
        log.warning(
            f"--minutes {budget.minutes:g} allowed the segmenter {epochs:.1f} of its usual {lesson.usual_epochs:.1f} "
            "epochs. More minutes should split words and sentences better."
        )
    task.segmenter = result.network
    return result


def _fit_head(
    trainer: Trainer,
    stage: Stage,
    folder: Path,
    saved: Saved | None,
    budget: Budget,
    start: Result[Network] | None,
) -> Result[Network]:
    """On the labelled examples alone."""
    if stage.title:
        trainer.progress.say(stage.title)
    network = copy.deepcopy(start.network) if start else trainer.new_network(stage.settings, stage.layer)
    lesson = trainer.lesson(network, trainer.train, stage.settings, budget)
    result = trainer.fit(lesson, folder, saved, budget, must_learn=stage.name == HEAD)
    if stage.name == HEAD and result.is_cut_short:
        log.warning(
            f"--minutes {budget.minutes:g} allowed {result.state.step:,} of the {result.planned_steps:,} steps that "
            "were planned. More minutes should give a better score."
        )
    return result


def run_recipe(
    recipe: Sequence[Stage], trainer: Trainer, folder: Path, budget: Budget
) -> Iterator[tuple[Stage, Result[Any]]]:
    """Yields each stage as it ends. A resumed fit repeats the choices that the clock made for the stopped one."""
    folders = {stage: folder / stage.name for stage in recipe} | legacy.numbered_folders(recipe, folder)
    results, shares, students = Results(), dict[Role, Budget](), None
    embedding_seconds = trainer.embed(trainer.train + trainer.dev, budget, must_finish=True)
    for place, stage in enumerate(recipe):
        share = shares.setdefault(stage.role, budget.part(stage.share_of_time))
        saved, start = legacy.without_other_heads(newest_checkpoint(folders[stage])), results.start_of(stage)
        was_skipped = stage.cost and any(newest_first(folders[later]) for later in recipe[place + 1 :])
        if not saved and (was_skipped or not _is_due(stage, results, share)):
            continue
        result: Result[Any] | None
        if stage.role is Role.SEGMENTER:
            result = _fit_segmenter(trainer, stage, folders[stage], saved, share)
        elif stage.role is Role.STUDENT:
            students = students or Students(trainer, results.first_head, embedding_seconds, stage.warm_start)
            rounds_left = _rounds([later for later in recipe[place:] if later.role is Role.STUDENT], results, share)
            result = students.fit(stage, folders[stage], saved, share, results, rounds_left)
        else:
            result = _fit_head(trainer, stage, folders[stage], saved, share, start)
        if result:
            results[stage] = result.after(start) if start else result
            yield stage, results[stage]
