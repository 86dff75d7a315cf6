"""Self-training (Yarowsky 1995; Xie et al. 2020): teachers label raw text, and one student learns from all of them.

Each teacher labels its share of the text. Their mistakes differ, so the student learns what a vote would say, at the
cost of labelling the text once. In the next round the student is the teacher.
"""

import bisect
import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from statistics import fmean
from typing import Any

from elmo_cli.errors import counted
from elmo_cli.fitting.results import Result, Results
from elmo_cli.fitting.state import Saved
from elmo_cli.fitting.trainer import Trainer
from elmo_cli.fitting.unlabelled import segmented
from elmo_cli.tasks.counts import counts_of, in_words
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.network import Network
from elmo_cli.tasks.recipes import Role, Stage
from elmo_cli.tasks.settings import Settings, resolve
from elmo_cli.training.budget import Budget

OVERRUN = 1.5  # the first round may take so much longer than was estimated
_WORDS = 200_000  # of raw text in a round, without --minutes
_EPOCHS = 3  # that a student plans, at least
_LABELLED_SHARE = 0.2  # the labelled examples are repeated until they are this share of the others


class Students:
    """Runs one round after another, each on as much of the raw text as there is time for."""

    def __init__(self, trainer: Trainer, first: Result[Network], embedding_seconds: float, is_warm: bool) -> None:
        """`first` is the first head, and `embedding_seconds` what the language models take for a word."""
        self._trainer, self._first, self._raw, self._texts = trainer, first, trainer.raw, len(trainer.raw)
        # Labelling a word, and each pass over it in larger batches, take about half as long as the first head did.
        # A new student makes three passes; if it is slower, it takes fewer steps. A warm one gains more from new text,
        # and is sure of only one. That leaves no slack for the noise's copies, which the language models read too.
        head = first.state.seconds / first.words_read
        self._seconds_per_word = head + 2 * embedding_seconds if is_warm else 2 * head + embedding_seconds

    def _segment(self, saved: Saved | None, budget: Budget) -> None:
        """Finding the words and sentences of raw texts takes time, so only as many as a student could read are cut."""
        trainer = self._trainer
        if saved:
            self._texts = saved.run.plan.get("texts", self._texts)
        else:
            word_length = fmean(len(word) + 1 for example in trainer.train for word in example.texts[0].words)
            parts = (example.documents[0].part for example in self._raw)
            ends = list(accumulate(len(part.whole.text) if part and part.is_last else 0 for part in parts))
            self._texts = bisect.bisect(ends, word_length * budget.seconds_left() / self._seconds_per_word)
        self._raw = segmented(trainer.task, self._raw[: self._texts], trainer.dev, trainer.training)

    def _affordable(self, budget: Budget) -> int:
        """How many of the raw examples."""
        words = budget.seconds_left() / self._seconds_per_word if budget.minutes else _WORDS
        return bisect.bisect(list(accumulate(example.size for example in self._raw)), words)

    def _labelled(self, raw: Examples, teachers: Sequence[Result[Network]], trusted_share: float) -> Examples:
        trainer, task, labelled = self._trainer, self._trainer.task, Examples()
        for number, teacher in enumerate(teachers):
            examples = raw[number :: len(teachers)]
            predictions = task.label(teacher.network, examples, trainer.states, trainer.training)
            pairs = zip(examples, predictions, strict=True)
            documents = [document for pair in pairs for document in task.kind.annotate(*pair, task.schema)]
            labelled += task.kind.examples(task.kind.trusted(documents, trusted_share))
        return labelled

    def _settings(self, stage: Stage, examples: Examples) -> Settings:
        """Its examples are many and alike, so it takes few epochs and keeps the last.

        However little raw text there is, it reads as many words as a teacher did.
        """
        request, words = self._trainer.request, sum(example.size for example in examples)
        sized = resolve(request.defaults(self._trainer.task.schema), request.settings, len(examples), words, False)
        epochs = sized.epochs
        if "epochs" not in request.settings:
            epochs = round(max(epochs / 3, _EPOCHS, self._first.words_read / words), 1)
        sizes: dict[str, Any] = {"batch_size": sized.batch_size, "weight_decay": sized.weight_decay}
        return replace(stage.settings, epochs=epochs, patience=0, **sizes)

    def fit(
        self, stage: Stage, folder: Path, saved: Saved | None, budget: Budget, results: Results, rounds_left: int
    ) -> Result[Network] | None:
        """None if the round is not worth running."""
        trainer, earlier = self._trainer, results.of(Role.STUDENT)[-1:]
        rounds_left = saved.run.plan.get("rounds", rounds_left) if saved else rounds_left
        if trainer.task.segmenter and not earlier:
            self._segment(saved, budget.part(1 / rounds_left))
        start = results.start_of(stage)
        share = budget.part(1 / (rounds_left if start or earlier else max(rounds_left, OVERRUN)))
        round_size = saved.run.plan["examples"] if saved else self._affordable(share)
        raw = self._raw[:round_size]
        if not raw or (earlier and len(raw) < len(earlier[0].raw) / 2):  # much less text would be a step back
            return None
        start_time, teachers = budget.seconds_spent(), earlier or [self._first, *results.of(Role.TEACHER)]
        trainer.embed(raw, budget)
        labelled = self._labelled(raw, teachers, stage.trusted_share)
        trainer.embed(labelled, budget)  # a teacher's share of a document is a new document
        trainer.progress.say(
            f"{stage.title}, on {in_words(counts_of(labelled))} labelled by {counted(len(teachers), 'teacher')} "
            "and on yours"
        )
        least = stage.labelled_epochs / trainer.request.settings.get("epochs", _EPOCHS)
        repeats = max(_LABELLED_SHARE * len(labelled) / len(trainer.train), least, 1)
        both = labelled + trainer.train * round(repeats)
        settings = self._settings(stage, both)
        lesson = trainer.lesson(
            copy.deepcopy(start.network) if start else trainer.new_network(settings), both, settings, budget
        )
        plan = {"examples": round_size, "texts": self._texts, "rounds": rounds_left}
        result = trainer.fit(lesson, folder, saved, share if start else budget, plan)  # a new network must finish
        words = sum(example.size for example in raw)
        self._seconds_per_word = (budget.seconds_spent() - start_time) / words
        has_read_enough = start is not None and result.words_read > words / 2
        return replace(result, raw=raw, is_starved=result.is_starved and not has_read_enough)
