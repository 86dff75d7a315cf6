"""What the stages of one fit have in common, and how one network is trained and checkpointed."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from elmo_cli.errors import ElmoError, Terminated, counted
from elmo_cli.fitting import legacy
from elmo_cli.fitting.loop import Fitter
from elmo_cli.fitting.noise import Noise
from elmo_cli.fitting.request import Request
from elmo_cli.fitting.results import Result
from elmo_cli.fitting.state import FitState, Saved
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.arrays import NEVER
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.lesson import Lesson, Net
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.parts.bag import bag_share_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.states import States
from elmo_cli.training.budget import Budget
from elmo_cli.training.checkpoint import FOLDER
from elmo_cli.training.progress import Progress


class Stopped(KeyboardInterrupt):
    """A stage was stopped and saved. The `__cause__` tells Ctrl-C from SIGTERM."""

    def __init__(self, so_far: Result[Net]) -> None:
        self.so_far = so_far


def _too_short(budget: Budget, what: str, more_seconds: float) -> ElmoError:
    return ElmoError(
        f"--minutes {budget.minutes:g} allowed only {what}, which is too few to learn from, so no task was written. "
        f"At this speed, all of them need about --minutes {budget.minutes_needed(more_seconds)}. Give more, or leave "
        "--minutes out."
    )


@dataclass(frozen=True)
class Trainer:
    request: Request
    task: Fitted  # whose network stays untrained
    train: Examples
    dev: Examples
    raw: Examples
    states: States
    training: Backend
    exact: Backend  # for the language models, and for the task before it is rounded
    identity: FitState  # what a resumed fit must match, which every stage's checkpoint repeats
    progress: Progress

    def embed(self, examples: Examples, budget: Budget, must_finish: bool = False) -> float:
        """Runs the language models, and returns the seconds that they took for a word."""
        start_time, seconds_per_word = budget.seconds_spent(), 0.0

        def report(done: int, words: int) -> None:
            nonlocal seconds_per_word
            self.progress.update(f"running the language models: {done:,}/{words:,} words", done / max(words, 1))
            seconds_per_word = (budget.seconds_spent() - start_time) / max(done, 1)
            if must_finish and done < words and budget.seconds_left() < 0:
                read = f"the language models to read {done:,} of the {counted(words, 'word')}"
                raise _too_short(budget, read, (words - done) * seconds_per_word)

        self.states.add_examples(examples, self.exact, self.task.settings.document_context, report)
        return seconds_per_word

    def new_network(self, settings: Settings, layer: int | None = None) -> Network:
        """With a `layer`, its mix is that layer alone."""
        network = self.task.new_network(settings)
        if network.mix and layer is not None:
            network.mix.scalars.data.fill_(NEVER)[layer], network.only_layer = 0, layer
        elif network.mix and settings.head == "linear":  # in the layers' mean, each would be learned more slowly
            network.mix.gamma.data.fill_(len(network.mix.scalars))
        return network

    def lesson(self, network: Network, examples: Examples, settings: Settings, budget: Budget) -> Lesson[Network]:
        task, noise = self.task, Noise(examples, settings.noise, strips=bool(bag_share_of(self.task.schema)))
        self.embed(list(noise.copies.values()), budget)
        network.to(self.training.device).given = task.network.given

        def loss(indices: list[int], generator: np.random.Generator) -> tuple[Tensor, int]:
            batch = [noise.draw(index, generator) for index in indices]
            return task.loss(network, batch, self.states, Context(self.training, generator))

        def score(averaged: Network) -> Score:
            predictions = task.predict_with([averaged], self.dev, self.states, self.training)
            return task.kind.score(self.dev, predictions, task.schema)

        sizes, dev_words = [example.size for example in examples], sum(example.size for example in self.dev)
        return Lesson(network, sizes, settings, loss, score, dev_words)

    def fit(
        self,
        lesson: Lesson[Net],
        folder: Path,
        saved: Saved | None,
        budget: Budget,
        plan: dict[str, int] | None = None,
        must_learn: bool = False,
    ) -> Result[Net]:
        """Goes on from the `saved` checkpoint, so a stage that had finished is passed through without training."""
        saved = legacy.if_it_fits(saved, lesson.network)
        state = saved.run if saved else replace(self.identity, metrics=[], losses=[], plan=plan or {})
        fitter, first_step = Fitter(lesson, state, folder), state.step
        if saved:
            saved.restore(fitter.tensors())
            budget.charge(state.seconds)
        try:
            fitter.run(self.training, budget, self.progress)
        except (KeyboardInterrupt, Terminated) as stop:
            fitter.save()
            raise Stopped(fitter.result()) from stop
        result = fitter.result()
        if must_learn and result.is_starved:
            shutil.rmtree(folder / FOLDER, ignore_errors=True)
            steps = f"{state.step:,} of {counted(result.planned_steps, 'step')}"
            raise _too_short(budget, steps, (result.planned_steps - state.step) * state.seconds / state.step)
        if state.step > first_step:
            fitter.save()
        return result
