"""A fit keeps within its minutes, and fails where they are too few to learn in."""

import re
from functools import partial

import pytest
from helpers import labelled
from helpers.treebank import treebank

from elmo_cli import ElmoError, Task
from elmo_cli.errors import Interrupted
from elmo_cli.fitting import self_training
from elmo_cli.model.encoder import Encoder

SMALL = {"hidden": 8, "projection": 16, "word_size": 8}
ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(30)]
RAW = [" ".join(words) for words, _ in labelled.tagged(70)[30:]]


@pytest.fixture
def fit(model, tmp_path, watcher):
    usual = SMALL | {"task": "tag", "out": tmp_path / "task", "epochs": 2}
    return lambda train=ROWS, **options: Task.fit(model, train, **usual | options)


@pytest.fixture
def fit_parser(fit, write, monkeypatch):
    """With more raw text than it has time for."""
    monkeypatch.setattr("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 10)
    raw = [f"The cat sees {number} dogs." for number in range(2000)]
    return partial(fit, write("a.conllu", treebank(12)), task="parse", epochs=8, depth=1, unlabelled=raw)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_too_few_steps_are_a_failure_and_the_old_task_stays(fit, watcher, tmp_path):
    fit()
    before, watcher.step_seconds = contents(tmp_path), 3.5
    with pytest.raises(ElmoError, match=r"--minutes 0.3 allowed only 6 of 80 steps.* about --minutes 5\."):
        fit(minutes=0.3, epochs=20, overwrite=True)
    assert contents(tmp_path) == before
    assert fit(minutes=5, epochs=20, overwrite=True).summary["steps"] == 80


def test_a_parser_fails_if_its_segmenter_has_too_few_steps(fit, write):
    with pytest.raises(ElmoError, match=r"--minutes 1 allowed only 13 of"):
        fit(write("a.conllu", treebank(12)), task="parse", minutes=1)


def test_language_models_that_use_up_the_minutes_are_stopped(fit, watcher, monkeypatch):
    monkeypatch.setattr(Encoder, "chunks", lambda _encoder, lines: ([line] for line in lines))
    watcher.word_seconds = 1
    with pytest.raises(ElmoError, match="allowed only the language models to read"):
        fit(minutes=1)
    assert watcher.now < 75


def test_a_fold_with_too_few_steps_is_resumed_with_more_minutes(fit, watcher):
    watcher.busy_from = "Fold 2"
    with pytest.raises(ElmoError, match="allowed only 2 of"):
        fit(minutes=10, folds=2, epochs=3)
    watcher.busy_from, watcher.step_seconds, began = None, 1, watcher.now
    assert len(fit(minutes=20, folds=2, epochs=3, resume=True).summary["folds"]) == 2
    assert round(watcher.now - began) == 6  # three epochs of two steps, for the last fold alone


def test_a_head_with_too_few_steps_is_not_averaged_in(fit, watcher, write):
    watcher.busy_from = "Head 3"
    task = fit(write("a.csv", labelled.as_csv(labelled.classified(30))), task="classify", minutes=10, epochs=4)
    assert len(task.fitted.networks) == 2


def test_the_language_models_time_on_unlabelled_text_is_budgeted(fit, watcher):
    watcher.step_seconds, watcher.word_seconds = (
        0.01,
        0.05,
    )  # the 3,000 raw texts would take the language models about 20 minutes
    raw = [" ".join([*words, f"w{number}"]) for number, (words, _) in enumerate(labelled.tagged(3000, 1))]
    task = fit(minutes=1, unlabelled=raw)
    assert watcher.now <= 60 and task.summary["unlabelled_examples"] > 20


def test_an_unlabelled_text_that_the_minutes_cannot_read_is_not_read(fit, watcher, write, caplog):
    watcher.step_seconds, watcher.word_seconds = 0.01, 0.05
    train = write("a.csv", labelled.as_csv(labelled.classified(12)))
    task = fit(train, task="classify", minutes=1, unlabelled=["a cat " * 3000])
    assert watcher.now <= 60 and task.summary["unlabelled_examples"] == 0 and "none of the --minutes" in caplog.text


def test_a_parser_segments_only_the_raw_text_that_it_has_time_for(fit, watcher, write, monkeypatch):
    def segmented(task, raw, *rest, real=self_training.segmented):
        assert 0 < len(raw) < 1000
        watcher.now += 0.01 * len(raw)
        return real(task, raw, *rest)

    monkeypatch.setattr(self_training, "segmented", segmented)
    watcher.step_seconds, raw = 0.4, [f"The cat sees {number} dogs." for number in range(2000)]
    task = fit(write("a.conllu", treebank(12)), task="parse", minutes=1.5, epochs=8, depth=1, unlabelled=raw)
    assert watcher.now <= 90 and task.summary["unlabelled_examples"] > 0


def test_self_training_keeps_within_its_minutes(fit, watcher):
    task = fit(minutes=1, epochs=3, unlabelled=RAW)
    assert 30 < watcher.now <= 60 and task.summary["seconds"] <= 60 and task.summary["unlabelled_examples"]


def test_no_time_is_kept_for_a_student_that_could_not_begin(fit, watcher, tmp_path):
    """Of 6 times a head's time, closing and two teachers leave 3.7, for one student. Of 7.5 they leave 5.1, for two."""
    fit(epochs=10, out=tmp_path / "plain")
    head_minutes, raw = watcher.now / 60, [" ".join(words) for words, _ in labelled.tagged(2000, 1)]

    def first_students_examples(heads):
        watcher.lines = []
        fit(epochs=10, minutes=heads * head_minutes, unlabelled=raw, overwrite=True)
        return int(re.search(r"Student 1, on (\d+) examples labelled by 2 ", "".join(watcher.lines))[1])

    alone, first_of_two = first_students_examples(6), first_students_examples(7.5)
    assert alone / first_of_two == pytest.approx((3.7 / 1.5) / (5.1 / 2), rel=0.1)  # alone, it allows for an overrun


def test_a_parsers_first_student_leaves_time_for_the_second(fit_parser, watcher):
    times = {}
    watcher.say = lambda line: times.setdefault(line[:9], watcher.now)
    fit_parser(minutes=5)
    first, second = times["Student 2"] - times["Student 1"], times["The stude"] - times["Student 2"]
    assert first == pytest.approx(second, rel=0.1) and 270 < watcher.now <= 300


def test_a_parsers_only_student_goes_on_if_it_is_resumed_with_time_for_two(fit_parser, watcher):
    watcher.stop("Student 1", 12)
    with pytest.raises(Interrupted):
        fit_parser(minutes=1.1)
    times = {}
    watcher.say = lambda line: times.setdefault(line[:9], watcher.now)
    fit_parser(minutes=1.2, resume=True)
    assert times["The stude"] - times["Student 1"] > 12 and "Student 2" not in times


def test_a_parsers_student_that_read_almost_nothing_is_not_the_task(fit_parser, watcher, caplog):
    watcher.busy_from = "Student"
    assert fit_parser(minutes=10).summary["unlabelled_examples"] == 0 and "too little of the --minutes" in caplog.text


def test_a_teacher_that_takes_most_of_the_minutes_is_the_task(fit, watcher, tmp_path, caplog):
    fit(epochs=10, out=tmp_path / "plain")
    task = fit(epochs=10, minutes=1.2 * watcher.now / 60, unlabelled=RAW)
    assert (tmp_path / "task/head.safetensors").read_bytes() == (tmp_path / "plain/head.safetensors").read_bytes()
    assert "none of the --minutes left" in caplog.text and task.summary["unlabelled_examples"] == 0


def test_a_student_that_the_clock_cuts_short_is_not_the_task(fit, watcher, caplog):
    watcher.busy_from = "Student"
    assert fit(minutes=10, unlabelled=RAW).summary["steps"] == 8 and "too little of the --minutes" in caplog.text


def test_a_fit_says_how_many_of_its_steps_the_minutes_allowed(fit, watcher, caplog):
    fit(minutes=0.5, epochs=100, learning_rate=0.02, dropout=0.1)
    assert "--minutes 0.5 allowed 29 of the 400 steps" in caplog.text


def test_a_parser_says_when_its_segmenter_was_cut_short(fit, write, caplog):
    fit(write("a.conllu", treebank(12)), task="parse", minutes=4, epochs=1)
    assert re.search(r"--minutes 4 allowed the segmenter \d+\.\d of its usual 100.0 epochs", caplog.text)
