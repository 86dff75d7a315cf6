"""Fits that version 0.1.0 left unfinished. expected.json has what that version gave when it was not stopped."""

import json
import shutil
from pathlib import Path

import pytest

from elmo_cli import ElmoError, Task
from elmo_cli.errors import Interrupted

SAMPLES = Path(__file__).parent / "samples"
MODEL = SAMPLES.parents[1] / "samples/task-2/tasks/tag/model"
EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())


@pytest.fixture
def resume(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))
    return lambda name, **changes: Task.fit(
        MODEL, EXPECTED[name]["train"], out=name, resume=True, **EXPECTED[name]["options"] | changes
    )


def assert_as_recorded(task, name):
    losses = [json.loads(line)["train_loss"] for line in Path(name, "metrics.jsonl").read_text().splitlines()]
    assert losses == pytest.approx(EXPECTED[name]["losses"], rel=1e-3)
    assert task.mix == pytest.approx(EXPECTED[name]["mix"], rel=1e-3)
    assert task.summary.get("folds") == pytest.approx(EXPECTED[name].get("folds"))


def test_numbered_stages_resume_in_the_second_student(resume, watcher):
    with pytest.raises(ElmoError, match=r"seed=0 \(now 1\)"):
        resume("students", seed=1)
    assert_as_recorded(task := resume("students"), "students")
    assert round(watcher.now) == task.summary["steps"] - 1  # no other stage took a step


def test_a_student_finishes_its_steps_if_the_raw_text_now_reads_as_fewer_examples(resume):
    summary = resume("students", unlabelled=Path("raw.txt").read_text().splitlines()[:1]).summary
    assert summary["steps"] == 10 and summary["unlabelled_examples"] == 1


def test_heads_and_folds_resume_and_can_be_stopped_again_in_a_named_stage(resume, watcher):
    watcher.stop("Fold 2")
    with pytest.raises(Interrupted):
        resume("folds")
    assert_as_recorded(task := resume("folds"), "folds")
    assert len(task.fitted.networks) == 5


def test_a_tagger_of_residues_resumes_with_the_settings_that_it_was_given_unasked(resume):
    assert_as_recorded(task := resume("residues"), "residues")
    assert task.fitted.settings.depth == 3


def test_a_stage_whose_tables_have_changed_starts_again(resume, monkeypatch, caplog):
    """Two of its words are now one, as where they differed by an invisible character."""
    monkeypatch.setattr("elmo_cli.tasks.vocabulary.key_of", lambda word, _dotless_i: word.replace("G", "F"))
    assert resume("residues").summary["steps"] > 0 and "stopped fit starts again" in caplog.text
