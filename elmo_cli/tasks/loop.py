"""The one loop that fits every task: AdamW, an average of the weights, and early stopping."""

import copy
import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.layers import Pass
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network, in_batches
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.states import States

_LANES = 2  # parts of a batch that run side by side; fixed, so that the number of cores cannot change a result
_AVERAGE_EVERY = 4  # steps
_CHECKS = 20  # at most, in a run
_CLIP = 1.0
_BETAS = (0.9, 0.99)
_FEW, _SELDOM = 5, 3  # times the learning rate, for weights that are few and for those seldom used


@dataclass
class Progress:
    """What the loop has done so far. It is whole at any moment, so that an interrupted fit can be kept."""

    steps: int = 0
    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    best: tuple[dict[str, Any], list[Tensor]] | None = None  # a row of the history, and its weights


class Watcher:
    """Hears how a fit is going."""

    def embedded(self, _done: int, _words: int) -> None:
        """The language models have read more of the text."""

    def planned(self, _settings: Settings, _train: int, _dev: int) -> None:
        """Training is about to start on so many examples."""

    def stepped(self, _progress: Progress, _loss: float) -> None:
        """A step is done."""

    def checked(self, _row: dict[str, Any]) -> None:
        """The dev examples have been scored."""


def _optimizers(network: Network, settings: Settings) -> list[torch.optim.Optimizer]:
    """The table of words has one of its own, which touches only the rows that a step used."""
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, weight in network.named_parameters():
        rate = settings.learning_rate * (_FEW if name.startswith("mix.") or name.endswith("transitions") else 1)
        if weight is not network.words:
            groups.setdefault((rate, settings.weight_decay * (weight.dim() > 1)), []).append(weight)
    listed = [{"params": weights, "peak": rate, "weight_decay": decay} for (rate, decay), weights in groups.items()]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.AdamW(listed, betas=_BETAS, fused=True)]
    if network.words is not None:
        table = {"params": [network.words], "peak": _SELDOM * settings.learning_rate}
        optimizers.append(torch.optim.SparseAdam([table], betas=_BETAS))
    return optimizers


def _batches(train: Sequence[Example], settings: Settings) -> Iterator[list[Example]]:
    """Epoch after epoch, each in another order."""
    sizes = [example.size for example in train]
    orders = (np.random.default_rng([settings.seed, 0, epoch]).permutation(len(train)) for epoch in itertools.count())
    for members in in_batches(itertools.chain.from_iterable(orders), sizes, settings.batch_size, _LANES):
        yield [train[member] for member in sorted(members, key=sizes.__getitem__)]


def _set_gradients(
    network: Network,
    batch: list[Example],
    states: States,
    backend: Backend,
    seed: list[int],
    threads: ThreadPoolExecutor,
) -> float:
    """Returns the batch's mean loss."""
    weights = list(network.parameters())

    def lane(number: int) -> tuple[float, int, Sequence[Tensor]]:
        with torch.enable_grad():
            loss, count = network.loss(
                batch[number::_LANES], states, Pass(backend, np.random.default_rng([*seed, number]))
            )
            return loss.item(), count, torch.autograd.grad(loss, weights, allow_unused=True, materialize_grads=True)

    losses, counts, gradients = zip(*threads.map(lane, range(min(_LANES, len(batch)))), strict=True)
    values, count = [], max(sum(counts), 1)
    for weight, (total, *others) in zip(weights, zip(*gradients, strict=True), strict=True):
        total = (
            sum(others, total).coalesce()
            if total.is_sparse
            else functools.reduce(Tensor.add_, others, total.contiguous())
        )
        values.append((total.values() if total.is_sparse else total).view(-1))
        weight.grad = total
    norm = math.sqrt(sum(float(part @ part) for part in values)) / count
    for part in values:
        part.mul_(1 / count / max(norm / _CLIP, 1))
    return sum(losses) / count if math.isfinite(norm) else math.nan


def _update(optimizers: list[torch.optim.Optimizer], step: int, steps: int) -> None:
    """The rate warms up, and then falls in a line to a tenth."""
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min((step + 1) / 20, 1 - 0.9 * step / steps)
        optimizer.step()


@torch.no_grad()
def _average(averaged: nn.Module, network: nn.Module, count: int) -> None:
    """A mean that leans on the last tenth of the steps so far."""
    for mean, weight in zip(averaged.parameters(), network.parameters(), strict=True):
        mean.lerp_(weight, 9 / (count + 9))


def _has_stalled(progress: Progress, patience: int) -> bool:
    scores = [row["score"] for row in progress.history]
    return max(scores) > 0 and len(scores) - 1 - int(np.argmax(scores)) >= patience


def run_loop(
    network: Network,
    train: Sequence[Example],
    dev_words: int,
    states: States,
    score: Callable[[Network], Score],
    settings: Settings,
    backend: Backend,
    progress: Progress,
    watcher: Watcher,
) -> None:
    """Leaves in `progress` the averaged weights that `score` liked best."""
    an_epoch = sum(1 for _ in in_batches(range(len(train)), [e.size for e in train], settings.batch_size, _LANES))
    progress.steps = steps = math.ceil(settings.epochs * an_epoch)
    # Checks come each epoch, unless they would be too many or would take over a tenth of the time.
    affordable = settings.epochs * sum(example.size for example in train) / (3 * dev_words)
    between = math.ceil(max(min(an_epoch, 1000), steps / min(max(affordable, 4), _CHECKS)))
    averaged, optimizers = copy.deepcopy(network, {id(network.given): network.given}), _optimizers(network, settings)
    began, losses = time.monotonic(), []
    with backend.pool() as threads:
        for step, batch in zip(range(steps), _batches(train, settings), strict=False):
            losses.append(_set_gradients(network, batch, states, backend, [settings.seed, 1, step], threads))
            if not math.isfinite(losses[-1]):
                raise ElmoError(f"The loss is not finite at step {step + 1}. Try a lower --set learning_rate.")
            _update(optimizers, step, steps)
            if step % _AVERAGE_EVERY == 0:
                _average(averaged, network, step // _AVERAGE_EVERY)
            progress.step = step + 1
            watcher.stepped(progress, losses[-1])
            if (steps - progress.step) % between == 0 and progress.step >= min(between / 2, steps):
                found = score(averaged)
                row: dict[str, Any] = {
                    "step": progress.step,
                    "epoch": progress.step / an_epoch,
                    "seconds": time.monotonic() - began,
                }
                row |= {"train_loss": float(np.mean(losses)), "metric": found.metric, "score": found.score}
                progress.history.append(row)
                if not progress.best or found.score >= progress.best[0]["score"]:
                    progress.best = row, [weight.detach().clone() for weight in averaged.parameters()]
                watcher.checked(row)
                losses = []
                if _has_stalled(progress, settings.patience):
                    return
