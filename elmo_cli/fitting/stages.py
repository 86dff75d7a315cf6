"""A fit as a series of stages, each a new network in the one loop: such as teachers and then their students."""

import dataclasses
import math
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from elmo_cli.errors import ElmoError, counted
from elmo_cli.fitting.loop import FitState, Fitter
from elmo_cli.fitting.resume import newest_checkpoint
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.lesson import Loss, Net
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.states import States
from elmo_cli.training.checkpoint import FOLDER, Checkpoint
from elmo_cli.training.progress import Progress

_CLOSING_SHARE = 0.05  # of a budget, kept for the last scoring and for saving


@dataclasses.dataclass
class Stages:
    """Each has its own checkpoints in `folder`, so a resumed fit passes through the finished ones without training."""

    task: Fitted
    dev: Examples
    states: States
    training: Backend
    exact: Backend  # for the language models
    template: FitState  # what the states of all stages have in common
    folder: Path
    minutes: float | None
    began: float  # by time.monotonic(), had the fit never been stopped
    progress: Progress
    share: float = 1.0  # of the minutes, by the end of which these stages have to be done
    count: int = 0  # of the stages that have begun
    current: Fitter | None = None
    kept: Fitter | None = None  # the finished stage that would be the task, were the fit to stop now
    others: Sequence[Network] = ()  # that are averaged with the kept stage's
    embedding_seconds: float = 0.0  # that the language models take for a word

    def seconds_left(self) -> float:
        elapsed = time.monotonic() - self.began
        return math.inf if self.minutes is None else 60 * self.minutes * self.share * (1 - _CLOSING_SHARE) - elapsed

    def _too_short(self, what: str, more_seconds: float) -> ElmoError:
        needed = (time.monotonic() - self.began + more_seconds) / (60 * self.share * (1 - _CLOSING_SHARE))
        return ElmoError(
            f"--minutes {self.minutes:g} allowed only {what}, which is too few to learn from, so no task was written. "
            f"At this speed, all of them need about --minutes {math.ceil(needed)}. Give more, or leave --minutes out."
        )

    def embed(self, examples: Examples) -> None:
        began = time.monotonic()

        def report(done: int, words: int) -> None:
            self.embedding_seconds = (time.monotonic() - began) / max(done, 1)
            if not self.kept and done < words and self.seconds_left() < 0:
                read = f"the language models to read {done:,} of the {counted(words, 'word')}"
                raise self._too_short(read, (words - done) * self.embedding_seconds)
            self.progress.update(f"running the language models: {done:,}/{words:,} words", done / max(words, 1))

        self.states.add_examples(examples, self.exact, self.task.settings.document_context, report)

    def score(self, network: Network) -> Score:
        predictions = self.task.predict_with([network], self.dev, self.states, self.training)
        return self.task.kind.score(self.dev, predictions, self.task.schema)

    def keep_if_better(self, later: Fitter, first: Fitter) -> None:
        """By the dev score. If that is too noisy, `later` is better unless it had time to read less than `first`."""
        assert self.kept
        is_undertrained = later.is_cut_short and later.words_read < first.words_read
        if later.score >= self.kept.score if first.state.stops_early else not is_undertrained:
            self.kept = later

    def _next_folder(self) -> Path:
        return self.folder / f"stage-{self.count + 1}" if self.count else self.folder

    def saved(self) -> Checkpoint[FitState] | None:
        """The next stage's checkpoint, if an earlier command began it."""
        return newest_checkpoint(self._next_folder())

    def _new_network(self, settings: Settings) -> Network:
        """A probe's mix starts as the layers' sum. In their mean, each would be learned more slowly than alone."""
        network = self.task.new_network(settings)
        if network.mix and settings.head == "linear":
            network.mix.gamma.data.fill_(len(network.mix.scalars))
        return network

    def run(
        self, train: Examples, settings: Settings, network: Network | None = None, share: float = 1, **plan: int
    ) -> Fitter:
        """`plan` is kept in the stage's state, since it may depend on the clock."""
        network = (network or self._new_network(settings)).to(self.training.device)
        network.given = self.task.network.given

        def loss(indices: list[int], generator: np.random.Generator) -> tuple[Tensor, int]:
            return self.task.loss(
                network, [train[index] for index in indices], self.states, Context(self.training, generator)
            )

        sizes, dev_words = [example.size for example in train], sum(example.size for example in self.dev)
        return self.fit(network, sizes, settings, loss, self.score, dev_words, share, **plan)

    def fit(
        self,
        network: Net,
        sizes: Sequence[int],
        settings: Settings,
        loss: Loss,
        score: Callable[[Net], Score],
        dev_words: int,
        share: float,
        **plan: int,
    ) -> Fitter[Net]:
        """The next stage, in at most a `share` of the time that is left."""
        saved, folder = self.saved(), self._next_folder()
        state = saved.run if saved else dataclasses.replace(self.template, metrics=[], losses=[], plan=plan)
        fitter, first_step = Fitter(network, sizes, settings, state, folder), state.step
        if saved:  # a classifier's first checkpoint from 0.1.0 may also hold the heads of later stages
            saved.tensors = {name: value for name, value in saved.tensors.items() if ".others." not in name}
            saved.restore(fitter.tensors())
        self.count, self.current, self.began = self.count + 1, fitter, self.began - state.seconds
        seconds = share * (state.seconds + self.seconds_left())
        fitter.run(loss, score, dev_words, self.training, self.progress, seconds)
        if fitter.is_starved and not self.kept:  # there is no earlier stage to fall back on
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
            steps = f"{state.step:,} of {counted(fitter.planned_steps, 'step')}"
            raise self._too_short(steps, (fitter.planned_steps - state.step) * state.seconds / state.step / share)
        if state.step > first_step:
            fitter.save()
        return fitter

    def with_other_seeds(self, first: Fitter, train: Examples, name: str, most: int, share: float) -> list[Network]:
        """The network of `first` and more like it: `most` in all, or as many as fit in a `share` of the time left."""
        networks, settings, reserved = [first.best], self.task.settings, self.seconds_left() * (1 - share)
        while len(networks) < most:
            if saved := self.saved():
                has_room = not saved.run.plan  # only a student has one
            else:
                has_room = self.minutes is None or self.seconds_left() - first.state.seconds > reserved
            if not has_room:
                break
            self.progress.say(f"{name} {len(networks) + 1}")
            fitter = self.run(train, dataclasses.replace(settings, seed=settings.seed + 1000 * len(networks)))
            if fitter.is_starved:
                break
            networks.append(fitter.best)
        return networks
