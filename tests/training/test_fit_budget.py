"""A fit keeps within its minutes, and fails where they are too few to learn in."""

import itertools
import time

import pytest
from helpers import labelled
from helpers.treebank import treebank

from elmo_cli import ElmoError, Task
from elmo_cli.fitting import loop, self_training
from elmo_cli.model.encoder import Encoder
from elmo_cli.training.progress import Progress

SMALL = {"hidden": 8, "projection": 16, "word_size": 8}
ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(30)]


class Clock(Progress):
    """Only steps and the language models take time. From the line `busy_from` on, a step takes an hour."""

    now, step, word, busy_from = 0.0, 1.0, 0.0, "never"

    def say(self, text):
        self.step = 3600 if text.startswith(self.busy_from) else self.step


@pytest.fixture
def clock(monkeypatch):
    clock, ticks = Clock(), itertools.count(1)

    def update(*arguments, real=loop.Fitter._update):
        clock.now += clock.step
        real(*arguments)

    def encode(encoder, lines, real=Encoder.encode):
        clock.now += clock.word * sum(map(len, lines))
        return real(encoder, lines)

    monkeypatch.setattr(time, "monotonic", lambda: clock.now + 1e-6 * next(ticks))
    monkeypatch.setattr(loop.Fitter, "_update", update)
    monkeypatch.setattr(Encoder, "encode", encode)
    return clock


@pytest.fixture
def fit(model, tmp_path, clock):
    usual = SMALL | {"task": "tag", "out": tmp_path / "task", "epochs": 2, "progress": clock}
    return lambda train=ROWS, **options: Task.fit(model, train, **usual | options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_too_few_steps_are_a_failure_and_the_old_task_stays(fit, clock, tmp_path):
    fit()
    before, clock.step = contents(tmp_path), 3.5
    with pytest.raises(ElmoError, match=r"--minutes 0.3 allowed only 5 of 80 steps.* about --minutes 5\."):
        fit(minutes=0.3, epochs=20, overwrite=True)
    assert contents(tmp_path) == before
    assert fit(minutes=5, epochs=20, overwrite=True).summary["steps"] == 80


def test_a_parser_fails_if_its_segmenter_has_too_few_steps(fit, write):
    with pytest.raises(ElmoError, match=r"--minutes 1 allowed only 12 of"):
        fit(write("a.conllu", treebank(12)), task="parse", minutes=1)


def test_language_models_that_use_up_the_minutes_are_stopped(fit, clock, monkeypatch):
    monkeypatch.setattr(Encoder, "chunks", lambda _encoder, lines: ([line] for line in lines))
    clock.word = 1
    with pytest.raises(ElmoError, match="allowed only the language models to read"):
        fit(minutes=1)
    assert clock.now < 75


def test_a_fold_with_too_few_steps_is_resumed_with_more_minutes(fit, clock):
    clock.busy_from = "Fold 2"
    with pytest.raises(ElmoError, match="allowed only 1 of"):
        fit(minutes=10, folds=2)
    clock.busy_from, clock.step, began = "never", 1, clock.now
    assert len(fit(minutes=20, folds=2, resume=True).summary["folds"]) == 2
    assert clock.now - began == 4  # two epochs of two steps, for the last fold alone


def test_a_head_with_too_few_steps_is_not_averaged_in(fit, clock, write):
    clock.busy_from = "Head 3"
    task = fit(write("a.csv", labelled.as_csv(labelled.classified(30))), task="classify", minutes=10)
    assert len(task.fitted.network.others) == 1


def test_the_language_models_time_on_unlabelled_text_is_budgeted(fit, clock):
    clock.step, clock.word = 0.01, 0.05  # the 3,000 raw texts would take the language models about 20 minutes
    raw = [" ".join([*words, f"w{number}"]) for number, (words, _) in enumerate(labelled.tagged(3000, 1))]
    task = fit(minutes=1, unlabelled=raw)
    assert clock.now <= 60 and task.summary["unlabelled_examples"] > 20


def test_an_unlabelled_text_that_the_minutes_cannot_read_is_not_read(fit, clock, write, caplog):
    clock.step, clock.word = 0.01, 0.05
    train = write("a.csv", labelled.as_csv(labelled.classified(12)))
    task = fit(train, task="classify", minutes=1, unlabelled=["a cat " * 3000])
    assert clock.now <= 60 and task.summary["unlabelled_examples"] == 0 and "none of the --minutes" in caplog.text


def test_a_parser_segments_only_the_raw_text_that_it_has_time_for(fit, clock, write, monkeypatch):
    def segmented(task, raw, *rest, real=self_training.segmented):
        assert 0 < len(raw) < 1000
        clock.now += 0.01 * len(raw)
        return real(task, raw, *rest)

    monkeypatch.setattr(self_training, "segmented", segmented)
    clock.step, raw = 0.4, [f"The cat sees {number} dogs." for number in range(2000)]
    task = fit(write("a.conllu", treebank(12)), task="parse", minutes=1.5, epochs=8, depth=1, unlabelled=raw)
    assert clock.now <= 90 and task.summary["unlabelled_examples"] > 0
