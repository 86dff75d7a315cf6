"""The pretraining loop: steps, validations and checkpoints."""

import json
import math
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import storage
from elmo_cli.config import Config
from elmo_cli.errors import ElmoError, Interrupted
from elmo_cli.model.folder import WEIGHTS
from elmo_cli.pretrain import report, schedule, validation
from elmo_cli.pretrain.checkpoint import Run
from elmo_cli.pretrain.cost import FLOAT32_SLOWDOWN, scoring_cost
from elmo_cli.pretrain.step import TakeSteps, Trainer
from elmo_cli.tensors import write_tensors
from elmo_cli.tokens.tokenizer import Tokenizer
from elmo_cli.training.budget import Budget
from elmo_cli.training.checkpoint import save_checkpoint
from elmo_cli.training.interrupts import deferred_signals
from elmo_cli.training.progress import Progress

METRICS = "metrics.jsonl"
_EXIT_SECONDS = 0.6  # for the last saves and the interpreter's exit
_STRETCH_SECONDS, _STRETCH_SHARE = 2.0, 0.005  # between two looks at the clock, at most: and of a run's --minutes


@dataclass
class Job:
    """One pretraining run: its folder, state, trainer and validation text."""

    folder: Path
    run: Run
    trainer: Trainer
    tokenizer: Tokenizer
    passages: list[np.ndarray]  # all of the validation text
    budget: Budget

    def __post_init__(self) -> None:
        self.final_text = validation.final_text(self.passages)
        self.final_tokens = validation.count(self.final_text)

    def save(self) -> None:
        if not all(math.isfinite(tensor.sum()) for tensor in self.trainer.tensors().values()):
            raise _diverged(self.run)
        self.run.seconds = self.budget.seconds_spent()
        save_checkpoint(self.folder, self.run, self.trainer.tensors())

    def scoring_seconds(self, tokens: float) -> float:
        """The time to score so many tokens, estimated from the speed of training so far."""
        run = self.run
        return tokens * scoring_cost(run.config) * run.train_seconds / (run.step * run.config.step_tokens)


def _diverged(run: Run) -> ElmoError:
    return ElmoError(
        f"The loss stopped being finite near step {run.step + 1}. The last good checkpoint and the best weights "
        f"are untouched. Start again with --overwrite and a lower rate, such as "
        f"--set learning_rate={min(run.config.learning_rate / 3, 0.003):.2g} "
        f"--set embedding_rate={min(run.config.embedding_rate / 3, 0.003):.2g}."
    )


def write_metrics(job: Job, final: dict[str, Any] | None = None) -> None:
    """The best step's row gets the `final` figures. Each keeps the loss that steps are compared by as `sample_loss`."""
    run = job.run
    rows = [
        row | {"sample_loss": row["valid_loss"]} | (final if final and row is run.best else {}) for row in run.metrics
    ]
    storage.write_text(job.folder / METRICS, "".join(json.dumps(row) + "\n" for row in rows))
    if rows:
        storage.write_text(job.folder / report.CURVES, report.curves(run, rows))


def _validate(job: Job, passages: list[np.ndarray]) -> dict[str, Any]:
    """Score the model, record the result, and keep the weights if they are the best so far."""
    run, trainer = job.run, job.trainer
    result = validation.validate(trainer.network, job.tokenizer, passages, trainer.backend)
    if not math.isfinite(result["valid_loss"]):
        raise _diverged(run)
    row = {
        "step": run.step,
        "tokens": run.step * run.config.step_tokens,
        "seconds": round(job.budget.seconds_spent(), 2),
        "learning_rate": run.config.learning_rate * schedule.intensity(run.config, run.step - 1).rate,
        "train_loss": run.loss,
        **result,
    }
    run.metrics.append(row)
    if run.best is row:
        write_tensors(job.folder / WEIGHTS, trainer.network.state_dict())
    write_metrics(job)
    return row


def _seconds_for_steps(job: Job, limit: float, valid_tokens: int) -> float:
    """What is left of `limit` seconds, less the time for the remaining validations of `valid_tokens` each."""
    remaining = job.run.config.validations - len(job.run.metrics)
    scoring = max(remaining, 1) * valid_tokens + FLOAT32_SLOWDOWN * job.final_tokens
    return limit - job.budget.seconds_spent() - job.scoring_seconds(scoring) - _EXIT_SECONDS


def _is_checkpoint_step(config: Config, step: int) -> bool:
    return step == config.steps or bool(config.checkpoint_steps and step % config.checkpoint_steps == 0)


def _take_stretch(job: Job, take_steps: TakeSteps, stop: list[int], progress: Progress) -> float:
    """Steps, up to a signal, a validation, a checkpoint or a look at the clock. Returns the seconds of one."""
    run, config, began = job.run, job.run.config, time.monotonic()
    most_seconds = min(_STRETCH_SECONDS, config.checkpoint_seconds, _STRETCH_SHARE * 60 * (config.minutes or math.inf))
    if job.trainer.team.size > 1 or job.trainer.backend.workers == 1:  # ranks meet in every step; one core never waits
        most_seconds = 0

    def is_enough(step: int) -> bool:
        is_due = schedule.validation_due(config, step) or _is_checkpoint_step(config, step)
        return is_due or bool(stop) or time.monotonic() - began >= most_seconds

    losses = take_steps(run.step, partial(schedule.intensity, config), is_enough)
    seconds = (time.monotonic() - began) / len(losses)
    for loss in losses:
        if not math.isfinite(loss):
            raise _diverged(run)
        run.step += 1
        run.train_seconds += seconds
        run.loss += (loss - run.loss) / min(run.step, 50)
        report.show_step(run, progress)
    return seconds


def run_loop(job: Job, progress: Progress) -> None:
    """Train to the last step. Raises Interrupted, after saving, if any process is asked to stop."""
    run, team = job.run, job.trainer.team
    passages = validation.sample(job.passages, run.config.valid_tokens)
    valid_tokens, limit = validation.count(passages), 60 * (run.config.minutes or 0)
    pacer, saved_at = schedule.Pacer(limit, run.most_steps), time.monotonic()
    with job.trainer.stepping() as take_steps, deferred_signals() as stop:
        while run.step < run.config.steps:
            seconds, config = _take_stretch(job, take_steps, stop, progress), run.config
            if limit and team.leads:
                config = pacer.adjust(config, run.step, seconds, _seconds_for_steps(job, limit, valid_tokens))

            # Rank 0's clock decides the last step and the checkpoints. A signal to any rank stops them all.
            is_due = time.monotonic() - saved_at >= config.checkpoint_seconds
            reports = team.all_gather((config.steps, is_due, stop[:1]))
            total, overdue, _ = reports[0]
            signals = [number for *_, received in reports for number in received]
            if total != run.config.steps:
                run.config = schedule.with_total(run.config, run.step, total)
            run.seconds = job.budget.seconds_spent()

            if team.leads and schedule.validation_due(run.config, run.step):
                report.show_validation(_validate(job, passages), progress)
            if signals or overdue or _is_checkpoint_step(run.config, run.step):
                job.trainer.synchronise()
                if team.leads:
                    job.save()
                saved_at = time.monotonic()
            if signals:
                team.broadcast(None)  # wait for the save: a launcher kills the other ranks once one has exited
                raise Interrupted(
                    f"Stopped and saved at step {run.step}. Repeat the command with --resume.", signals[0]
                )
