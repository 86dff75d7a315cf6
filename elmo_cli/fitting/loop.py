"""The loop that fits every task: AdamW, an average of the weights, early stopping and checkpoints."""

import copy
import functools
import itertools
import math
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Generic

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from elmo_cli.errors import ElmoError, Terminated
from elmo_cli.fitting.results import Result
from elmo_cli.fitting.state import FitState
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.arrays import in_batches
from elmo_cli.tasks.lesson import Lesson, Net
from elmo_cli.training.budget import Budget
from elmo_cli.training.checkpoint import save_checkpoint
from elmo_cli.training.interrupts import deferred_signals
from elmo_cli.training.progress import Progress, duration

# A lane is a part of a batch that one thread runs. Each costs the same time in Python, where threads take turns,
# so past two it needs enough words to gain.
_MIN_LANES, _MIN_LANE_WORDS = 2, 200
_AVERAGE_EVERY = 4  # steps
_REPLAN_EVERY = 20  # steps
_WARMUP_STEPS = 20
_ENOUGH_STEPS, _ENOUGH_EPOCHS = 100, 5  # with either, a fit that the clock cut short has still learned something
_MAX_VALIDATIONS = 20
_CHECKPOINT_SECONDS = 60
_MAX_GRADIENT_NORM = 1.0
_MIX_RATE_FACTOR = 5.0  # times the learning rate, for the mix and the CRF's transitions, which are few
_EMBEDDING_RATE_FACTOR = 3  # for the word embeddings, each of which is seldom updated
# A linear model on inputs of length 1 learns by plain SGD, at this rate for each example and unclipped. AdamW would
# move a rare feature as far as a common one, and as far for an example that is already right.
_SGD_WEIGHTS, _SGD_RATE = "sgd_weights", 0.6


def _adamw(tensors: Sequence[Sequence[Tensor]], step: int, rate: float, decay: float) -> None:
    """Update each (weight, gradient, first moment, second moment) in place.

    This is torch's function and not its class, whose first use imports torch._dynamo, which takes seconds.
    """
    weights, gradients, means, squares = map(list, zip(*tensors, strict=True))
    steps = list(weights[0].new_full([len(weights)], step))
    settings: dict[str, Any] = {"lr": rate, "weight_decay": decay, "beta1": 0.9, "beta2": 0.99, "eps": 1e-8}
    adamw(weights, gradients, means, squares, [], steps, fused=True, amsgrad=False, maximize=False, **settings)


class Fitter(Generic[Net]):
    def __init__(self, lesson: Lesson[Net], state: FitState, folder: Path):
        """Checkpoints go to `folder`. To resume, give a checkpoint's state, and restore its tensors to `tensors()`."""
        self.state, self._lesson, self._folder = state, lesson, folder
        self._sizes, self._settings, self._words = lesson.sizes, lesson.settings, sum(lesson.sizes)
        constants = {id(buffer): buffer for buffer in lesson.network.buffers()}  # which the copies share
        self._averaged, self._best = (copy.deepcopy(lesson.network, dict(constants)) for _ in range(2))
        self._weights = dict(lesson.network.named_parameters())
        self._moments = {name: (torch.zeros_like(w), torch.zeros_like(w)) for name, w in self._weights.items()}
        batches = in_batches(range(len(self._sizes)), self._sizes, self._settings.batch_size, _MIN_LANES)
        self._epoch_steps = sum(1 for _ in batches)
        self._planned_steps = max(math.ceil(self._settings.epochs * self._epoch_steps), state.steps)
        state.steps, state.stops_early = state.steps or self._planned_steps, self._settings.patience > 0

    def result(self) -> Result[Net]:
        """So far. Its network has the averaged weights with the best dev score."""
        state, planned = self.state, self._planned_steps
        is_cut_short = state.steps <= state.step < planned
        enough = min(_ENOUGH_STEPS, max(_ENOUGH_EPOCHS * self._epoch_steps, _WARMUP_STEPS))
        has_learned = state.step >= enough and state.best is not None and state.best["score"] > 0
        is_starved = is_cut_short and state.step < planned / 2 and not has_learned
        return Result(
            self._best, state, planned, self._words * state.step / self._epoch_steps, is_cut_short, is_starved
        )

    def tensors(self) -> dict[str, Tensor]:
        """Every tensor that training changes, by name."""
        tensors: dict[str, Tensor] = {}
        for prefix, network in (("weight", self._lesson.network), ("averaged", self._averaged), ("best", self._best)):
            tensors |= {f"{prefix}.{name}": network.get_parameter(name) for name in self._weights}
        for name, (mean, square) in self._moments.items():
            tensors |= {f"exp_avg.{name}": mean, f"exp_avg_sq.{name}": square}
        return tensors

    def save(self) -> None:
        save_checkpoint(self._folder, self.state, self.tensors())

    def _batches(self) -> Iterator[list[int]]:
        """The batches of the remaining steps, each sorted by size. Every epoch has another order."""
        seed, sizes = self._settings.seed, self._sizes
        orders = (np.random.default_rng([seed, 0, epoch]).permutation(len(sizes)) for epoch in itertools.count())
        batches = in_batches(itertools.chain.from_iterable(orders), sizes, self._settings.batch_size, _MIN_LANES)
        for batch in itertools.islice(batches, self.state.step, self._planned_steps):
            yield sorted(batch, key=sizes.__getitem__)

    def _gradients(self, batch: list[int], pool: ThreadPoolExecutor) -> tuple[float, list[Tensor]]:
        """The batch's mean loss, and each weight's clipped gradient. Lanes are summed in a fixed order."""
        weights, words = list(self._weights.values()), sum(self._sizes[index] for index in batch)
        lanes = min(max(min(self.state.threads, words // _MIN_LANE_WORDS), _MIN_LANES), len(batch))

        @torch.enable_grad()
        def run_lane(lane: int) -> tuple[float, int, Sequence[Tensor]]:
            generator = np.random.default_rng([self._settings.seed, 1, self.state.step, lane])
            total, count = self._lesson.loss(batch[lane::lanes], generator)
            return total.item(), count, torch.autograd.grad(total, weights, allow_unused=True, materialize_grads=True)

        losses, counts, by_lane = zip(*pool.map(run_lane, range(lanes)), strict=True)
        gradients = [
            sum(rest, first).coalesce() if first.is_sparse else functools.reduce(Tensor.add_, rest, first.contiguous())
            for first, *rest in zip(*by_lane, strict=True)
        ]
        values, count = [(g.values() if g.is_sparse else g).view(-1) for g in gradients], max(sum(counts), 1)
        norm = math.sqrt(sum(float(part @ part) for part in values)) / count
        if not math.isfinite(norm + sum(losses)):
            raise ElmoError(f"The loss is not finite at step {self.state.step + 1}. Try a lower --set learning_rate.")
        for name, part in zip(self._weights, values, strict=True):
            if not name.endswith(_SGD_WEIGHTS):
                part.mul_(1 / count / max(norm / _MAX_GRADIENT_NORM, 1))
        return sum(losses) / count, gradients

    @torch.no_grad()
    def _update(self, gradients: list[Tensor]) -> None:
        """The learning rate warms up, and then falls linearly to a tenth."""
        step, groups = self.state.step, defaultdict(list)
        schedule = min((step + 1) / _WARMUP_STEPS, 1 - 0.9 * step / self.state.steps)
        rate = self._settings.learning_rate * schedule
        for (name, weight), gradient in zip(self._weights.items(), gradients, strict=True):
            if name.endswith(_SGD_WEIGHTS):
                weight.index_add_(0, gradient.indices()[0], gradient.values() * (-_SGD_RATE * schedule))
            elif gradient.is_sparse:  # the word embeddings: only the rows that the batch used are updated
                rows, tables = gradient.indices()[0], (weight, *self._moments[name])
                used = [table.index_select(0, rows) for table in tables]
                _adamw([(used[0], gradient.values(), *used[1:])], step, _EMBEDDING_RATE_FACTOR * rate, 0.0)
                for table, updated in zip(tables, used, strict=True):
                    table.index_copy_(0, rows, updated)
            else:
                factor = _MIX_RATE_FACTOR if name.startswith("mix.") or name.endswith("transitions") else 1
                groups[factor, weight.dim() > 1].append((weight, gradient, *self._moments[name]))
        for (factor, is_matrix), tensors in groups.items():
            _adamw(tensors, step, factor * rate, self._settings.weight_decay if is_matrix else 0.0)
        if step % _AVERAGE_EVERY == 0:  # a running mean that mostly reflects the last tenth of the steps so far
            for mean, weight in zip(self._averaged.parameters(), self._weights.values(), strict=True):
                mean.lerp_(weight, 9 / (step // _AVERAGE_EVERY + 9))
        self.state.step += 1

    def _validate(self, progress: Progress) -> None:
        score = self._lesson.score(self._averaged)
        state, epoch, loss = self.state, self.state.step / self._epoch_steps, float(np.mean(self.state.losses))
        row: dict[str, Any] = {"step": state.step, "epoch": epoch, "seconds": state.seconds, "train_loss": loss}
        state.metrics.append(row | {"metric": score.metric, "score": score.score})
        state.losses = []
        if state.best is state.metrics[-1]:
            self._best.load_state_dict(self._averaged.state_dict())
        progress.detail(
            f"epoch {epoch:.1f}  {duration(state.seconds)}  loss {loss:.3f}  dev {score.metric} {score.score:.2f}"
        )

    def _is_validation_due(self) -> bool:
        """Each epoch, unless they would be too many or would take over a tenth of the time; and at the end."""
        step, steps = self.state.step, self.state.steps
        affordable = steps / self._epoch_steps * self._words / (3 * self._lesson.dev_words)
        interval = math.ceil(max(min(self._epoch_steps, 1000), steps / min(max(affordable, 4), _MAX_VALIDATIONS)))
        since = len(self.state.losses)
        return step == steps or (since >= interval and steps - step >= interval / 2)

    def run(self, backend: Backend, budget: Budget, progress: Progress) -> None:
        """It takes fewer steps if the budget needs that.

        Ctrl-C and SIGTERM are raised only between two steps, so that the caller can `save`.
        """
        state, saved_at = self.state, self.state.seconds
        start_time, seconds = budget.seconds_spent() - state.seconds, budget.seconds_left() + state.seconds
        with backend.pool() as pool, deferred_signals() as signals:
            for batch in self._batches():
                if signals or state.step >= state.steps or state.has_stalled(self._settings.patience):
                    break
                mean_loss, gradients = self._gradients(batch, pool)
                self._update(gradients)
                state.losses.append(mean_loss)
                state.seconds = budget.seconds_spent() - start_time
                if state.step % _REPLAN_EVERY == 0 or state.seconds > seconds:
                    affordable = min(state.step * seconds / state.seconds, self._planned_steps)
                    state.steps = max(int(affordable), state.step)
                steps = state.steps
                if self._is_validation_due():
                    self._validate(progress)
                if state.seconds - saved_at >= _CHECKPOINT_SECONDS:
                    self.save()
                    saved_at = state.seconds
                left = duration(state.seconds / state.step * (steps - state.step))
                status = f"step {state.step:,}/{steps:,}  loss {mean_loss:.3f}  at most {left} left"
                progress.update(status, state.step / steps)
        if signals:
            raise Terminated if signals[0] == signal.SIGTERM else KeyboardInterrupt
