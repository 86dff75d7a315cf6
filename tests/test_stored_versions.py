"""What a release stored must open in every later one. Never regenerate samples/: add a folder for a new version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from elmo_cli import Elmo, Task
from elmo_cli.tokens.shards import open_data

SAMPLES = sorted((Path(__file__).parent / "samples").glob("v*"))
TASK_SAMPLES = sorted((Path(__file__).parent / "samples").glob("task-*"))


def same(found, expected):
    if isinstance(expected, dict):
        return all(same(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(same, found, expected))
    return found == (pytest.approx(expected, abs=2e-4) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_stored_data_models_and_checkpoints_keep_their_meaning(elmo, sample, tmp_path):
    expected = json.loads((sample / "expected.json").read_text())  # the first line, scored by oracle.py
    data, first = open_data(sample / "data"), (sample / "text.txt").read_text().splitlines()[0]
    assert data.streams["train"].read(1, len(expected["ids"])).tolist() == expected["ids"][1:]
    assert data.tokenizer.encode_text([first.split()])[0].tolist() == expected["ids"][1:]

    model, scores = shutil.copytree(sample / "model", tmp_path / "model"), tmp_path / "scores.jsonl"
    assert elmo("eval", model, sample / "text.txt", "--context", "line", "--per-line", scores).code == 0
    row = json.loads(scores.read_text().splitlines()[0])
    for key in ("forward_loss", "backward_loss"):
        assert row[key] == pytest.approx(expected[key], rel=1e-5)

    resumed = elmo("train", sample / "data", "-o", model, "--resume", "--steps", 22, "--json")
    assert "Resuming from step 20" in resumed.err and resumed.json["steps"] == 22


@pytest.mark.parametrize("task", sorted(SAMPLES[0].parent.glob("v*/tasks/*/")), ids=lambda path: path.name)
def test_stored_tasks_keep_their_predictions(task):
    """The expected ones are what each predicted when it was stored."""
    expected = json.loads((task.parent / "expected.json").read_text())[task.name]
    assert same(Task.load(task).predict([expected["input"]])[0], expected["prediction"])


def record_of(sample):
    return json.loads((sample / "expected.json").read_bytes())


def short(path):
    return f"{path.parents[1].name}-{path.name}"


@pytest.mark.parametrize(
    "task", [path for sample in TASK_SAMPLES for path in sorted(sample.glob("tasks/*"))], ids=short
)
def test_a_task_of_each_kind_in_each_version_keeps_its_predictions(task):
    inputs, expected = record_of(task.parents[1])["tasks"][task.name]
    if short(task) == "task-2-tag":  # raw text would be cut into sentences
        inputs = [{key: row[key] for key in ("text", "words")} for row in expected]
    assert same(Task.load(task, precision="fp32").predict(inputs), expected)


@pytest.mark.parametrize(
    "train", [path for sample in TASK_SAMPLES for path in sorted(sample.glob("unfinished/[a-z]*.*"))], ids=short
)
def test_an_unfinished_fit_in_each_version_resumes(elmo, train, tmp_path):
    sample, path = train.parents[1], shutil.copytree(train.parent, tmp_path / "unfinished") / train.name
    flags = ["--task", path.stem, "--out", path.with_suffix(""), *record_of(sample)["flags"].split()]
    run = elmo("fit", sample / "tasks/tag/model", path, *flags, "--resume", "--json")
    assert "Resuming from step 10" in run.err and run.json["steps"] == 40 and run.json["score"] == 100
    assert Task.load(path.with_suffix("")).predict(["The cat sees a dogs"])[0]["spans"][0]["text"] == "The cat"


def test_a_stored_imported_model_keeps_its_vectors():
    expected = np.load(SAMPLES[1] / "imported.npy")  # from bilm.py
    assert np.abs(Elmo.load(SAMPLES[1] / "imported").embed(["The café closed"])[0] - expected).max() < 1e-5
