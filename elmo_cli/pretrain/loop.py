"""The one training loop."""

import json
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import storage
from elmo_cli.errors import ElmoError, Interrupted
from elmo_cli.model.folder import WEIGHTS, write_tensors
from elmo_cli.pretrain import report, schedule, validation
from elmo_cli.pretrain.checkpoint import Run, save_checkpoint
from elmo_cli.pretrain.cost import scoring_share
from elmo_cli.pretrain.step import Trainer
from elmo_cli.text.tokenizer import Tokenizer

METRICS = "metrics.jsonl"
_CLOSING_SHARE = 0.02  # of a --minutes budget, at most, for the closing validation
_EXIT_SECONDS = 0.6  # for the last saves and the interpreter's exit


class Watcher:
    """Hears how a run is going. The command line overrides these to draw progress."""

    def planned(self, run: Run) -> None: ...

    def stepped(self, run: Run) -> None: ...

    def validated(self, row: dict[str, Any]) -> None: ...


@dataclass
class Job:
    """What the loop works on."""

    folder: Path
    run: Run
    trainer: Trainer
    tokenizer: Tokenizer
    passages: list[np.ndarray]  # all of the validation text
    origin: float  # the reading of time.monotonic() at which the run's wall time was zero

    def __post_init__(self) -> None:
        self._valid_tokens = validation.count(self.passages)

    def elapsed(self) -> float:
        return time.monotonic() - self.origin

    def save(self) -> None:
        if not all(math.isfinite(tensor.sum()) for tensor in self.trainer.tensors().values()):
            raise _diverged(self.run)
        self.run.seconds = self.elapsed()
        save_checkpoint(self.folder, self.run, self.trainer.tensors())

    def scoring_seconds(self, tokens: float) -> float:
        """An estimate, from the speed of training so far."""
        run = self.run
        return tokens * scoring_share(run.config) * run.train_seconds / (run.step * run.config.step_tokens)

    def closing_tokens(self) -> int:
        """How much of the validation text the budget can afford to score at the end."""
        config, whole = self.run.config, self._valid_tokens
        if config.minutes is None:
            return whole
        return min(int(_CLOSING_SHARE * config.minutes * 60 / self.scoring_seconds(1)), whole)


def _diverged(run: Run) -> ElmoError:
    return ElmoError(
        f"The loss stopped being finite near step {run.step + 1}. The last good checkpoint and the best weights "
        f"are untouched. Start again with --overwrite and a lower rate, such as "
        f"--set learning_rate={min(run.config.learning_rate / 3, 0.003):.2g} "
        f"--set embedding_rate={min(run.config.embedding_rate / 3, 0.003):.2g}."
    )


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between steps."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda got, _frame: received.append(got)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def write_metrics(job: Job) -> None:
    storage.write_text(job.folder / METRICS, "".join(json.dumps(row) + "\n" for row in job.run.metrics))
    if job.run.metrics:
        storage.write_text(job.folder / report.CURVES, report.curves(job.run))


def _validate(job: Job, passages: list[np.ndarray]) -> dict[str, Any]:
    """Score the model, note the result, and keep the weights if they are the best so far."""
    run, trainer = job.run, job.trainer
    result = validation.validate(trainer.network, job.tokenizer, passages, trainer.backend)
    if not math.isfinite(result.loss):
        raise _diverged(run)
    row = {
        "step": run.step,
        "tokens": run.step * run.config.step_tokens,
        "seconds": round(job.elapsed(), 2),
        "learning_rate": run.config.learning_rate * schedule.intensity(run.config, run.step - 1).rate,
        "train_loss": run.loss,
        **result.as_dict(),
    }
    run.metrics.append(row)
    if run.best is row:
        write_tensors(job.folder / WEIGHTS, trainer.network.state_dict())
    write_metrics(job)
    return row


def _seconds_for_steps(job: Job, budget: float, check_tokens: int) -> float:
    config, closing = job.run.config, job.closing_tokens()
    checks = config.validations - len(job.run.metrics)
    scoring = max(checks, 1) * check_tokens + (closing if closing > check_tokens else 0)
    return budget - job.elapsed() - job.scoring_seconds(scoring) - _EXIT_SECONDS


def run_loop(job: Job, watcher: Watcher) -> None:
    """Train to the last step. Raises Interrupted, after saving, if any process is asked to stop."""
    run, team = job.run, job.trainer.team
    checked = validation.sample(job.passages, run.config.valid_tokens)
    check_tokens, budget = validation.count(checked), 60 * (run.config.minutes or 0)
    pacer, saved_at = schedule.Pacer(budget, run.most_steps), time.monotonic()
    with job.trainer.stepping() as take_step, _stop_requests() as stop:
        while run.step < run.config.steps:
            began, config = time.monotonic(), run.config
            loss = take_step(run.step, schedule.intensity(config, run.step))
            if not math.isfinite(loss):
                raise _diverged(run)
            seconds = time.monotonic() - began
            run.step += 1
            run.train_seconds += seconds
            run.loss += (loss - run.loss) / min(run.step, 50)
            if budget and team.leads:
                config = pacer.adjust(config, run.step, seconds, _seconds_for_steps(job, budget, check_tokens))

            # Only the leader's clock counts.
            said = team.everyones((config.steps, time.monotonic() - saved_at >= config.checkpoint_seconds, stop[:1]))
            (total, overdue, _), signals = said[0], [number for *_, own in said for number in own]
            if total != run.config.steps:
                run.config = schedule.with_total(run.config, run.step, total)
            run.seconds = job.elapsed()
            watcher.stepped(run)

            if team.leads and schedule.validation_due(run.config, run.step):
                watcher.validated(_validate(job, checked))
            every = run.config.checkpoint_steps
            if signals or overdue or (every and run.step % every == 0) or run.step == total:
                job.trainer.synchronise()
                if team.leads:
                    job.save()
                saved_at = time.monotonic()
            if signals:
                team.leaders(None)  # a launcher kills the rest once one has ended, so none ends before the save
                raise Interrupted(
                    f"Stopped and saved at step {run.step}. Repeat the command with --resume.", signals[0]
                )
