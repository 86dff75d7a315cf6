"""What 0.1.0 stored gives the same results. samples/record.py made the record: never make it again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from elmo_cli import Elmo, Task

RECORD = Path(__file__).parent / "samples/0.1.0"
COMMANDS = json.loads((RECORD / "commands.json").read_bytes())
TASKS = sorted(path.name for path in (RECORD / "tasks").iterdir())


def assert_kept(found, recorded, where=""):
    """Keys may have been added. Probabilities are rounded to four places, so the last may differ."""
    if isinstance(recorded, dict):
        assert recorded.keys() - found.keys() == set(), where
        for key in recorded.keys() - {"backend"}:  # which one runs depends on the machine
            assert_kept(found[key], recorded[key], f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for number, pair in enumerate(zip(found, recorded, strict=True)):
            assert_kept(*pair, f"{where}/{number}")
    else:
        assert found == (pytest.approx(recorded, rel=1e-4, abs=2e-4) if type(recorded) is float else recorded), where


def assert_same_array(found, recorded):
    np.testing.assert_allclose(found, recorded, rtol=0, atol=2e-5, strict=True)  # float32 sums in another order


@pytest.mark.parametrize("command", [command for command in COMMANDS if not command.startswith("embed")])
def test_commands_print_the_same_scores_and_predictions(elmo, command, monkeypatch):
    monkeypatch.chdir(RECORD)
    run = elmo(*command.split(), "--precision", "fp32")
    assert run.code == 0, run.err
    assert_kept([json.loads(line) for line in run.out.splitlines()], COMMANDS[command])


@pytest.mark.parametrize("command", [command for command in COMMANDS if command.startswith("embed")])
def test_embed_writes_the_same_files(elmo, command, monkeypatch, tmp_path):
    monkeypatch.chdir(RECORD)
    *arguments, out = command.split()
    run = elmo(*arguments, tmp_path / Path(out).name, "--precision", "fp32")
    assert run.code == 0, run.err
    for recorded in Path("outputs").glob(f"{Path(out).stem}.*"):
        if recorded.suffix == ".npy":
            assert_same_array(np.load(tmp_path / recorded.name), np.load(recorded))
        else:
            assert (tmp_path / recorded.name).read_text("utf-8") == recorded.read_text("utf-8")


@pytest.mark.parametrize("name", ["pieces", "words", "characters", "zero", "warm"])
def test_python_gives_the_same_vectors(name):
    lines = (RECORD / "inputs/raw.txt").read_text("utf-8").splitlines()
    vectors = Elmo.load(RECORD / "models" / name, precision="fp32").embed(lines)
    assert_same_array(np.concatenate(vectors), np.load(RECORD / f"outputs/{name}.npy"))


@pytest.mark.parametrize("name", TASKS)
def test_python_gives_the_same_predictions_and_scores(name):
    task, recorded = Task.load(RECORD / "tasks" / name, precision="fp32"), RECORD / "python.json"
    inputs, predictions = json.loads(recorded.read_bytes())[name]
    assert_kept(task.predict(inputs), predictions)
    (labelled,) = (RECORD / "inputs").glob(f"{name}.*")
    assert_kept([task.evaluate(labelled)], COMMANDS[f"eval tasks/{name} inputs/{labelled.name} --json"])


def test_a_checkpoint_resumes_to_the_same_perplexity(elmo, tmp_path):
    model = shutil.copytree(RECORD / "models/pieces", tmp_path / "model")
    run = elmo("train", RECORD / "data", "--out", model, "--resume", "--steps", 124, "--precision", "fp32", "--json")
    assert "from step 120" in run.err and run.json["steps"] == 124
    found = elmo("eval", model, RECORD / "data", "--precision", "fp32", "--json").json["average"]["loss"]
    assert found == pytest.approx(json.loads((RECORD / "python.json").read_bytes())["resumed_loss"], rel=2e-3)
