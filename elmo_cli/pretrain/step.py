"""One training step of both directions."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from elmo_cli.config import Config
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.dropout import drop_units
from elmo_cli.model.language_model import DIRECTIONS, BiLM, LanguageModel
from elmo_cli.pretrain.batches import DROPOUT, SAMPLING, Batch, Batches, generator
from elmo_cli.pretrain.optimizer import Gradient, add_up, rules_for
from elmo_cli.pretrain.sampling import Sample, Sampler
from elmo_cli.pretrain.schedule import Intensity
from elmo_cli.ranks import ALONE, Team
from elmo_cli.text.shards import Stream
from elmo_cli.text.tokenizer import UNKNOWN

Spread = Callable[..., Iterator[Any]]  # `map`, or a thread pool's


class Learner:
    """One direction: its model, data, optimizer and carried state.

    A batch's rows are dealt to `config.lanes` lanes, which run on separate cores or in separate processes, or
    take turns. Their gradients are added in a fixed order, so the result does not depend on timing.
    """

    def __init__(
        self,
        model: LanguageModel,
        direction: int,
        batches: Batches,
        sampler: Sampler,
        config: Config,
        backend: Backend,
        team: Team = ALONE,
    ) -> None:
        self._model, self._direction, self._batches, self._sampler = model, direction, batches, sampler
        self._config, self._backend, self._team = config, backend, team
        self._rules = rules_for(model, config, backend)
        self._rows = np.array_split(np.arange(config.batch_size), config.lanes)
        self._carried = [model.zero_state(len(rows)) for rows in self._rows]
        self._last_loss = torch.zeros(1, device=backend.device)

    def tensors(self) -> dict[str, Tensor]:
        """Everything that the next step depends on. Copying into these restores it."""
        tensors = {"last_loss": self._last_loss}
        for name, rule in self._rules.items():
            tensors[name] = rule.weight
            tensors |= {f"{name}.{key}": value for key, value in rule.state.items()}
        for lane, layers in enumerate(self._carried):
            for depth, (h, c) in enumerate(layers):
                tensors |= {f"carried.{lane}.{depth}.h": h, f"carried.{lane}.{depth}.c": c}
        return tensors

    def synchronise(self, starting: bool = False) -> None:
        """Give every process the leader's weights, and each lane's state from the process that ran it."""
        for name, tensor in self.tensors().items():
            lane = int(name.split(".")[1]) if name.startswith("carried.") and not starting else 0
            self._team.broadcast_tensor(tensor, lane % self._team.size, self._direction)

    def _table_rows(self, inputs: Tensor, targets: Tensor, sampled: Tensor) -> list[tuple[str, Tensor]]:
        output = "embedding" if self._config.tied else "softmax_weight"
        read = [(name, inputs) for name in self._model.token_encoder.sparse_weights]
        return [*read, (output, targets), (output, sampled)]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).flatten().to(self._backend.device)

    def _lane(
        self, step: int, lane: int, batch: Batch, sample: Sample, drop: float
    ) -> tuple[float, list[tuple[str, Gradient]]]:
        """A lane's share of the batch's mean loss, and of its gradient."""
        model, config, rows = self._model, self._config, self._rows[lane]
        inputs, targets, keep = (self._tensor(part[:, rows]) for part in batch)
        sampled, random = self._tensor(sample.ids), generator(config.seed, DROPOUT, self._direction, step, lane)

        # Rows are copied out of the tables, so that gradients are as small as what was used.
        used = self._table_rows(inputs, targets, sampled)
        copies = [self._rules[name].weight.index_select(0, ids).requires_grad_() for name, ids in used]
        x, (target_weight, sampled_weight) = model.tokens(inputs, self._backend, copies[:-2]), copies[-2:]

        def dropout(below: Tensor, depth: int) -> Tensor:
            return drop_units(below, drop / 3 * (1 if depth else 2), random)

        layers, carried = model(x, self._carried[lane], [len(rows)] * config.window, self._backend, keep, dropout)
        self._carried[lane] = [(h.detach(), c.detach()) for h, c in carried]  # truncated backpropagation
        top = drop_units(layers[-1], drop, random)
        own = (top * target_weight).sum(1) + model.output_bias.index_select(0, targets)
        bias = model.output_bias.index_select(0, sampled) + self._tensor(sample.log_weight)
        skip = self._tensor(sample.row_of[batch.targets[:, rows]])
        loss = total = self._backend.total_log_partition(top, sampled_weight, bias, own, skip) - own.sum()
        if config.activation_penalty:
            # As in Merity et al. 2017, but in proportion to the loss, which it would swamp on predictable text.
            total = loss + config.activation_penalty * float(self._last_loss) / config.width * layers[-1].square().sum()

        dense = {name: weight for name, weight in model.named_parameters() if name not in dict(used)}
        values = torch.autograd.grad(total / config.step_tokens, [*copies, *dense.values()])
        owners: list[tuple[str, Tensor | None]] = [*used, *((name, None) for name in dense)]
        gradients = [(name, Gradient(value, ids)) for (name, ids), value in zip(owners, values, strict=True)]
        return loss.item() / config.step_tokens, gradients

    def gradients(self, step: int, dropout: float, spread: Spread = map) -> tuple[float, list[Gradient]]:
        """The mean loss of the step's batch, and the gradient of each weight. Advances the carried state."""
        batch = self._batches.at(step)
        sample = self._sampler.draw(generator(self._config.seed, SAMPLING, self._direction, step))
        own, loss, sums = range(self._team.rank, len(self._rows), self._team.size), 0.0, list[Gradient]()
        for turn in np.array_split(own, min(self._config.accumulate, len(own))):
            lanes = list(spread(lambda lane: self._lane(step, lane, batch, sample, dropout), turn.tolist()))
            named = [*zip(self._rules, sums, strict=False), *(pair for _, pairs in lanes for pair in pairs)]
            sums = list(spread(add_up, [[part for owner, part in named if owner == name] for name in self._rules]))
            loss = sum((share for share, _ in lanes), loss)
        return self._over_the_team(loss, sums, batch, sample) if self._team.size > 1 else (loss, sums)

    def _over_the_team(
        self, loss: float, gradients: list[Gradient], batch: Batch, sample: Sample
    ) -> tuple[float, list[Gradient]]:
        """One all-reduce. Every process knows the whole batch, so of a table they add up only the rows that it uses."""
        used = self._table_rows(*map(self._tensor, (batch.inputs, batch.targets, sample.ids)))
        parts = [
            own if own.rows is None else own.over(torch.cat([ids for table, ids in used if table == name]).unique())
            for name, own in zip(self._rules, gradients, strict=True)
        ]
        flat = torch.cat([*(part.values.flatten() for part in parts), parts[0].values.new_tensor([loss])])
        self._team.all_reduce(flat, self._direction)
        sums = zip(parts, flat[:-1].split([part.values.numel() for part in parts]), strict=True)
        return float(flat[-1]), [Gradient(total.view(part.values.shape), part.rows) for part, total in sums]

    def step(self, step: int, intensity: Intensity, spread: Spread) -> float:
        """Learn from one batch. Returns its loss: NaN, with no weight moved, if anything is not finite."""
        loss, gradients = self.gradients(step, self._config.dropout * intensity.dropout, spread)
        norm = float(torch.stack([gradient.values.norm() for gradient in gradients]).norm())
        if not math.isfinite(loss + norm):
            return math.nan
        limit = self._config.gradient_clip or math.inf

        def update(name: str, gradient: Gradient) -> None:
            if norm > limit:
                gradient.values.mul_(limit / norm)
            self._rules[name].update(gradient, step, self._rules[name].rate * intensity.rate)

        list(spread(update, self._rules, gradients))
        self._last_loss.fill_(loss)
        return loss


class Trainer:
    """Both directions, side by side."""

    def __init__(
        self,
        network: BiLM,
        stream: Stream,
        counts: np.ndarray,
        free_standing: np.ndarray,
        config: Config,
        backend: Backend,
        team: Team = ALONE,
    ) -> None:
        self.network, self.backend, self.team, self.counts = network, backend, team, counts
        self._lanes = config.lanes
        sampler, stand_in = Sampler(counts, config.negatives), free_standing
        if config.unit == "word" and not network.token_encoder.open_vocabulary:
            # Words seen once teach it what to make of an unknown one.
            stand_in = np.where((counts == 1) & (stand_in > UNKNOWN), UNKNOWN, stand_in)
        self.learners = [
            Learner(model, direction, Batches(stream, stand_in, config, direction), sampler, config, backend, team)
            for direction, model in enumerate(network.directions)
        ]

    def tensors(self) -> dict[str, Tensor]:
        pairs = zip(DIRECTIONS, self.learners, strict=True)
        return {f"{name}.{key}": value for name, learner in pairs for key, value in learner.tensors().items()}

    def synchronise(self, starting: bool = False) -> None:
        for learner in self.learners if self.team.size > 1 else ():
            learner.synchronise(starting)

    @contextmanager
    def stepping(self) -> Iterator[Callable[[int, Intensity], float]]:
        """A function from a step's number and intensity to its mean loss."""
        with self.backend.pool() as pool, ThreadPoolExecutor(min(self.backend.workers, 2)) as pair:
            spread: Spread = pool.map if self._lanes > 1 else map

            def step(number: int, intensity: Intensity) -> float:
                return sum(pair.map(lambda learner: learner.step(number, intensity, spread), self.learners)) / 2

            yield step
