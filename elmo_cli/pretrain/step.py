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
from elmo_cli.kernels.cuda import graphs
from elmo_cli.model.dropout import drop_units
from elmo_cli.model.language_model import DIRECTIONS, BiLM, LanguageModel
from elmo_cli.pretrain.batches import DROPOUT, SAMPLING, Batch, Batches, seeded
from elmo_cli.pretrain.optimizer import Gradient, Rule, rules_for, sum_gradients
from elmo_cli.pretrain.sampling import Sample, Sampler
from elmo_cli.pretrain.schedule import Intensity
from elmo_cli.ranks import ALONE, Team
from elmo_cli.tokens.shards import Stream
from elmo_cli.tokens.tokenizer import UNKNOWN

Map = Callable[..., Iterator[Any]]  # `map`, or a thread pool's
IsEnough = Callable[[int], bool]  # given the number of steps that are done
TakeSteps = Callable[[int, Callable[[int], Intensity], IsEnough], list[float]]
NamedGradients = list[tuple[str, Gradient]]  # a table's name may come more than once


class Learner:
    """One direction: its model, data, optimizer, and the LSTM state that is carried from step to step.

    A batch's rows are split into `config.lanes` micro-batches, called lanes, which run on separate cores, in separate
    processes, or one after another. Their gradients are summed in a fixed order, so timing cannot change the result.
    """

    def __init__(self, model: LanguageModel, batches: Batches, sampler: Sampler, backend: Backend, team: Team) -> None:
        self._model, self._batches, self._sampler, self._backend, self._team = model, batches, sampler, backend, team
        self._config, self.direction = batches.config, batches.direction
        self.rules, self._weights = rules_for(model, self._config, backend), dict(model.named_parameters())
        self._rows = np.array_split(np.arange(self._config.batch_size), self._config.lanes)
        self._carried = [model.zero_state(len(rows)) for rows in self._rows]
        self._last_loss = torch.zeros(1, device=backend.device)

    def tensors(self) -> dict[str, Tensor]:
        """Everything that the next step depends on. Copying into these restores it."""
        tensors = {"last_loss": self._last_loss}
        for name, rule in self.rules.items():
            tensors[name] = rule.weight
            tensors |= {f"{name}.{key}": value for key, value in rule.state.items()}
        for lane, layers in enumerate(self._carried):
            for depth, (h, c) in enumerate(layers):
                tensors |= {f"carried.{lane}.{depth}.h": h, f"carried.{lane}.{depth}.c": c}
        return tensors

    def synchronise(self, starting: bool = False) -> None:
        """Give every rank the weights of rank 0, and each lane's LSTM state from the rank that ran the lane."""
        for name, tensor in self.tensors().items():
            lane = int(name.split(".")[1]) if name.startswith("carried.") and not starting else 0
            self._team.broadcast_tensor(tensor, lane % self._team.size, self.direction)

    def _table_rows(self, inputs: Tensor, targets: Tensor, sampled: Tensor) -> list[tuple[str, Tensor]]:
        """The name of each embedding table that a step reads, with the ids that it reads there."""
        output = "embedding" if self._config.tied else "softmax_weight"
        read = [(name, inputs) for name in self._model.token_encoder.sparse_weights]
        return [*read, (output, targets), (output, sampled)]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.flatten()).to(self._backend.device)

    def _lane(self, step: int, lane: int, batch: Batch, sample: Sample, rate: float) -> tuple[float, NamedGradients]:
        """A lane's part of the batch's mean loss and gradient, at this dropout rate. N is T times the lane's rows."""
        model, config, rows = self._model, self._config, self._rows[lane]
        inputs, targets, keep = (self._tensor(part[:, rows]) for part in batch)  # (N,) each
        sampled, rng = self._tensor(sample.ids), seeded(config.seed, DROPOUT, self.direction, step, lane)

        # Rows are copied out of the tables, so that gradients are as small as what was used.
        used = self._table_rows(inputs, targets, sampled)
        copies = [self.rules[name].weight.index_select(0, ids).requires_grad_() for name, ids in used]
        x, (target_weight, sampled_weight) = model.tokens(inputs, self._backend, copies[:-2]), copies[-2:]

        def dropout(below: Tensor, depth: int) -> Tensor:
            return drop_units(below, rate / 3 * (1 if depth else 2), rng)

        layers, carried = model(x, self._carried[lane], [len(rows)] * config.window, self._backend, keep, dropout)
        self._carried[lane] = [(h.detach(), c.detach()) for h, c in carried]  # truncated backpropagation
        top = drop_units(layers[-1], rate, rng)  # (N, D)
        logits = (top * target_weight).sum(1) + model.output_bias.index_select(0, targets)  # (N,) of the targets
        bias = model.output_bias.index_select(0, sampled) + self._tensor(sample.log_weight)  # (K,)
        skip = self._tensor(sample.row_of[batch.targets[:, rows]])  # (N,) so that no target is counted twice
        loss = total = self._backend.total_log_partition(top, sampled_weight, bias, logits, skip) - logits.sum()
        if config.activation_penalty:
            # As in arxiv.org/abs/1708.02182, but scaled by the loss, which it would outweigh on predictable text.
            total = loss + config.activation_penalty * float(self._last_loss) / config.width * layers[-1].square().sum()

        dense = {name: weight for name, weight in self._weights.items() if name not in dict(used)}
        values = torch.autograd.grad(total / config.step_tokens, [*copies, *dense.values()])
        keys: list[tuple[str, Tensor | None]] = [*used, *((name, None) for name in dense)]
        gradients = [(name, Gradient(value, ids)) for (name, ids), value in zip(keys, values, strict=True)]
        return loss.item() / config.step_tokens, gradients

    def gradients(self, step: int, dropout: float, map_: Map = map) -> tuple[float, list[Gradient]]:
        """The mean loss of the step's batch, and the gradient of each weight. Advances the carried state."""
        batch = self._batches.at(step)
        sample = self._sampler.draw(seeded(self._config.seed, SAMPLING, self.direction, step))
        local, loss, sums = range(self._team.rank, len(self._rows), self._team.size), 0.0, list[Gradient]()
        for group in np.array_split(local, min(self._config.accumulate, len(local))):
            lanes = list(map_(lambda lane: self._lane(step, lane, batch, sample, dropout), group.tolist()))
            named = [*zip(self.rules, sums, strict=False), *(pair for _, pairs in lanes for pair in pairs)]
            sums = list(map_(sum_gradients, [[part for key, part in named if key == name] for name in self.rules]))
            loss = sum((part for part, _ in lanes), loss)
        return self._reduce(loss, sums, batch, sample) if self._team.size > 1 else (loss, sums)

    def _reduce(self, loss: float, local: list[Gradient], batch: Batch, sample: Sample) -> tuple[float, list[Gradient]]:
        """Sum over the ranks in one all-reduce. All know the whole batch, so only the table rows it uses are sent."""
        used = self._table_rows(*map(self._tensor, (batch.inputs, batch.targets, sample.ids)))
        parts = [
            part if part.rows is None else part.expanded(torch.cat([ids for key, ids in used if key == name]).unique())
            for name, part in zip(self.rules, local, strict=True)
        ]
        flat = torch.cat([*(part.values.flatten() for part in parts), parts[0].values.new_tensor([loss])])
        self._team.all_reduce(flat, self.direction)
        sums = zip(parts, flat[:-1].split([part.values.numel() for part in parts]), strict=True)
        return float(flat[-1]), [Gradient(total.view(part.values.shape), part.rows) for part, total in sums]

    def step(self, step: int, intensity: Intensity, map_: Map) -> float:
        """Train on one batch. Returns its loss, or NaN with no weight changed if anything is not finite."""
        loss, gradients = self.gradients(step, self._config.dropout * intensity.dropout, map_)
        norm = math.hypot(*torch.stack(torch._foreach_norm([part.values for part in gradients])).tolist())
        if not math.isfinite(loss + norm):
            return math.nan
        limit = self._config.gradient_clip or math.inf
        clip = limit / norm if norm > limit else 1.0

        def update(rule: Rule, gradient: Gradient) -> None:
            rule.update(gradient, step, rule.rate * intensity.rate, clip)

        list(map_(update, self.rules.values(), gradients))
        self._last_loss.fill_(loss)
        return loss


class Trainer:
    """Trains both directions in parallel. `counts` (V,) is how often each id occurs in `stream`."""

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
        sampler, substitutes = Sampler(counts, config.negatives), free_standing
        if config.unit == "word" and not network.token_encoder.open_vocabulary:
            # Words seen once sometimes stand for unknown words, which trains that embedding.
            substitutes = np.where((counts == 1) & (substitutes > UNKNOWN), UNKNOWN, substitutes)
        self.learners = [
            Learner(model, Batches(stream, substitutes, config, direction), sampler, backend, team)
            for direction, model in enumerate(network.directions)
        ]

    def tensors(self) -> dict[str, Tensor]:
        pairs = zip(DIRECTIONS, self.learners, strict=True)
        return {f"{name}.{key}": value for name, learner in pairs for key, value in learner.tensors().items()}

    def synchronise(self, starting: bool = False) -> None:
        for learner in self.learners if self.team.size > 1 else ():
            learner.synchronise(starting)

    @contextmanager
    def stepping(self) -> Iterator[TakeSteps]:
        """A function that takes a stretch of steps, and gives each one's mean loss.

        The directions share nothing, so they wait for each other only at its end. Whichever first finishes a step
        asks whether to go on, and the other follows that answer.
        """
        with self.backend.pool() as pool, ThreadPoolExecutor(min(self.backend.workers, 2)) as pair:
            map_: Map = pool.map if self._lanes > 1 else map

            def take_steps(first: int, intensity: Callable[[int], Intensity], is_enough: IsEnough) -> list[float]:
                answers = {first: False}

                def run(learner: Learner) -> list[float]:
                    losses = list[float]()
                    while not answers[step := first + len(losses)]:
                        losses.append(learner.step(step, intensity(step), map_))
                        answers.setdefault(step + 1, is_enough(step + 1) or not math.isfinite(losses[-1]))
                    return losses

                return [sum(both) / 2 for both in zip(*pair.map(run, self.learners), strict=True)]

            try:
                yield take_steps
            finally:
                graphs.forget()  # the next run in this process may have other shapes
