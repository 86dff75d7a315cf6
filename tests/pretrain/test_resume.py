import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from helpers.commands import TINY, replaced, run_main
from helpers.stopping import FLAGS, KILLED_AT_RENAME, during_step, interrupt

from elmo_cli import storage
from elmo_cli.kernels.cpu import tile
from elmo_cli.pretrain.checkpoint import load_checkpoint


@pytest.fixture(scope="module")
def unbroken(corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "model"
    assert run_main("train", corpus, "-o", out, *FLAGS) == 0
    return out


def assert_identical(folder, unbroken):
    for name in ("weights.safetensors", "config.json"):
        assert (folder / name).read_bytes() == (unbroken / name).read_bytes()
    found, expected = load_checkpoint(folder), load_checkpoint(unbroken)
    assert all(torch.equal(found.tensors[name], tensor) for name, tensor in expected.tensors.items())
    rows = [
        [json.loads(row) | {"seconds": 0} for row in (f / "metrics.jsonl").read_text().splitlines()]
        for f in (folder, unbroken)
    ]
    assert rows[0] == rows[1]
    assert {path.name for path in folder.rglob("*")} == {path.name for path in unbroken.rglob("*")}


@pytest.mark.parametrize(
    ("count", "target", "notice"),
    [
        (1, "config.json", "from the beginning"),
        (2, "step-", "from the beginning"),
        (5, "step-", "Resuming from step 15"),
        (2, "weights", "Resuming from step 60"),
        (1, "summary", "already finished"),
    ],
)
def test_after_kill_9_resume_equals_an_unbroken_run(elmo, corpus, unbroken, tmp_path, count, target, notice):
    arguments = ["train", str(corpus), "-o", str(tmp_path / "model"), *FLAGS]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_RENAME, str(count), target, *arguments], capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    assert notice in elmo(*arguments, "--resume").err
    assert_identical(tmp_path / "model", unbroken)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_resume_needs_no_flags(elmo, corpus, unbroken, tmp_path, monkeypatch, number):
    interrupt(elmo, monkeypatch, corpus, "-o", tmp_path / "model", *FLAGS, number=number)
    assert "Resuming from step 17" in elmo("train", corpus, "-o", tmp_path / "model", "--resume").err
    assert_identical(tmp_path / "model", unbroken)


def test_a_signal_while_the_directions_run_apart_saves_both_at_one_step(elmo, corpus, unbroken, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        during_step(patch, 16, lambda _learner: os.kill(os.getpid(), signal.SIGINT), stretch_seconds=60)
        assert elmo("train", corpus, "-o", tmp_path / "model", *FLAGS).code == 128 + signal.SIGINT
    assert 17 <= load_checkpoint(tmp_path / "model").run.step < 130
    assert elmo("train", corpus, "-o", tmp_path / "model", "--resume").code == 0
    assert_identical(tmp_path / "model", unbroken)


def test_checkpoints_come_by_time_too(elmo, corpus, tmp_path, monkeypatch):
    during_step(monkeypatch, 3, lambda _learner: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        elmo("train", corpus, "-o", tmp_path / "m", *FLAGS, "--set", "checkpoint_seconds=1e-9")
    assert load_checkpoint(tmp_path / "m").run.step == 3


def test_a_damaged_checkpoint_falls_back_to_the_one_before(elmo, corpus, unbroken, tmp_path, monkeypatch):
    interrupt(elmo, monkeypatch, corpus, "-o", tmp_path / "model", *FLAGS)
    os.truncate(max((tmp_path / "model/checkpoints").iterdir()), 5000)
    run = elmo("train", corpus, "-o", tmp_path / "model", "--resume")
    assert "damaged" in run.err and "Resuming from step 15" in run.err
    assert_identical(tmp_path / "model", unbroken)


@pytest.mark.parametrize(("step", "stretch_seconds"), [(9, 0), (7, 60)])
def test_a_nan_stops_the_run_and_spares_the_checkpoint(
    elmo, corpus, unbroken, tmp_path, monkeypatch, step, stretch_seconds
):
    with monkeypatch.context() as patch:
        during_step(patch, step, lambda learner: learner.tensors()["layers.0.bias"].fill_(torch.nan), stretch_seconds)
        assert elmo("train", corpus, "-o", tmp_path / "model", *FLAGS).refused("finite", "learning_rate=")
    assert "Resuming from step 5" in elmo("train", corpus, "-o", tmp_path / "model", "--resume").err
    assert_identical(tmp_path / "model", unbroken)


def test_overwrite_keeps_the_old_model_until_the_new_is_whole(elmo, corpus, unbroken, tmp_path, monkeypatch):
    out = tmp_path / "model"
    assert elmo("train", corpus, "-o", out, "--steps", 2, *TINY).code == 0
    old = (out / "weights.safetensors").read_bytes()
    interrupt(elmo, monkeypatch, corpus, "-o", out, *FLAGS, "--overwrite")
    assert (out / "weights.safetensors").read_bytes() == old
    assert elmo("train", corpus, "-o", out, *FLAGS, "--resume").refused("Add --overwrite")
    assert "from step 17" in elmo("train", corpus, "-o", out, *FLAGS, "--resume", "--overwrite").err
    assert_identical(out, unbroken)
    assert list(tmp_path.iterdir()) == [out]


def test_resume_refuses_other_text_or_settings_but_takes_a_larger_budget(elmo, corpus, write, tmp_path):
    out = tmp_path / "model"
    assert elmo("train", corpus, "-o", out, "--steps", 6, *TINY).code == 0
    assert elmo("train", write("other", "a cat"), "-o", out, "--resume").refused("not what", "--from")
    assert elmo("train", corpus, "-o", out, "--resume", "--seed", 8).refused("seed=0")
    assert elmo("train", corpus, "-o", out, "--resume", "--steps", 4).refused("step 6")
    assert not (out / "tokens").exists()
    assert elmo("train", corpus, "-o", out, "--resume", "--steps", 9, "--json").json["steps"] == 9


def test_the_seed_matters_and_the_thread_count_does_not(elmo, corpus, unbroken, tmp_path):
    assert elmo("train", corpus, "-o", tmp_path / "one", "--config", unbroken / "config.json", "--threads", 1).code == 0
    assert_identical(tmp_path / "one", unbroken)
    assert elmo("train", corpus, "-o", tmp_path / "other", *replaced(FLAGS, "--seed", 4)).code == 0
    assert (tmp_path / "other/weights.safetensors").read_bytes() != (unbroken / "weights.safetensors").read_bytes()


def test_an_overwrite_stopped_before_its_first_checkpoint_starts_again(elmo, corpus, unbroken, tmp_path):
    assert elmo("train", corpus, "-o", tmp_path / "m", *replaced(FLAGS, "--steps", 2)).code == 0
    assert "from the beginning" in elmo("train", corpus, "-o", tmp_path / "m", *FLAGS, "--overwrite", "--resume").err
    assert_identical(tmp_path / "m", unbroken)


def test_an_abandoned_overwrite_never_replaces_a_later_model(elmo, corpus, tmp_path, monkeypatch):
    arguments = [corpus, "-o", tmp_path / "m", *FLAGS]
    assert elmo("train", *replaced(arguments, "--steps", 2)).code == 0
    interrupt(elmo, monkeypatch, *arguments, "--overwrite")
    shutil.rmtree(tmp_path / "m")
    assert elmo("train", *replaced(arguments, "--steps", 3)).refused("--resume", "--overwrite")
    assert elmo("train", *replaced(arguments, "--steps", 3), "--overwrite").code == 0
    assert elmo("train", corpus, "-o", tmp_path / "m", "--resume", "--json").json["steps"] == 3


def test_an_overwrite_that_fails_or_is_stopped_early_leaves_the_unfinished_one(
    elmo, corpus, write, tmp_path, monkeypatch
):
    arguments = ["-o", tmp_path / "m", *FLAGS, "--overwrite"]
    assert elmo("train", corpus, *replaced(arguments, "--steps", 2)).code == 0
    interrupt(elmo, monkeypatch, corpus, *arguments)
    assert elmo("train", write("empty", ""), *arguments).refused("empty")
    with monkeypatch.context() as patch:
        during_step(patch, 3, lambda _learner: os.kill(os.getpid(), signal.SIGINT))
        assert "Starting again" in elmo("train", corpus, *arguments).err
    assert "from step 17" in elmo("train", corpus, *replaced(arguments, "--steps", 18), "--resume").err


@pytest.mark.parametrize(("name", "flag"), [("summary.json", "--resume"), ("config.json", "--overwrite")])
def test_a_damaged_model_can_be_made_again(elmo, corpus, unbroken, tmp_path, name, flag):
    (shutil.copytree(unbroken, tmp_path / "m") / name).write_text("{")
    assert elmo("train", corpus, "-o", tmp_path / "m", *FLAGS, flag, "--json").json["steps"] == 130
    assert_identical(tmp_path / "m", unbroken)


def test_two_commands_cannot_write_one_output(elmo, corpus, tmp_path):
    with storage.claim(tmp_path / "m"):
        assert elmo("train", corpus, "-o", tmp_path / "m", *FLAGS).refused("Another elmo")


def test_one_changed_bit_in_a_checkpoint_falls_back_to_the_one_before(elmo, corpus, tmp_path, monkeypatch):
    interrupt(elmo, monkeypatch, corpus, "-o", tmp_path / "model", *FLAGS)
    content = bytearray((newest := max((tmp_path / "model/checkpoints").iterdir())).read_bytes())
    content[-5000] ^= 1
    newest.write_bytes(content)
    run = elmo("train", corpus, "-o", tmp_path / "model", "--resume", "--steps", 20)
    assert "damaged" in run.err and "Resuming from step 15" in run.err


def test_a_changed_corpus_does_not_cost_a_stopped_run_its_text(elmo, corpus, tmp_path, monkeypatch):
    text, out = shutil.copy(corpus, tmp_path / "text"), tmp_path / "model"
    interrupt(elmo, monkeypatch, text, "-o", out, *FLAGS)
    text.write_text("other words")
    assert elmo("train", text, "-o", out, "--resume").refused("not what", out / "tokens")
    data = shutil.copytree(out / "tokens", tmp_path / "data")
    assert elmo("train", data, "-o", out, "--resume", "--steps", 20, "--accumulate", 2, "--json").json["steps"] == 20


def test_a_run_resumes_in_the_precision_that_its_first_cpu_chose(elmo, corpus, tmp_path, monkeypatch):
    flags = [corpus, "-o", tmp_path / "model", *TINY, "--set", "vector_size=0", "--json", "--steps"]
    monkeypatch.setattr(tile, "FASTEST", "int16")
    assert elmo("train", *flags, 2).json["precision"] == "int16"
    monkeypatch.setattr(tile, "FASTEST", "fp32")
    run = elmo("train", *flags, 3, "--resume")
    assert run.json["precision"] == "int16" and "bit for bit" not in run.err
    assert elmo("train", *flags, 4, "--resume", "--precision", "fp32").json["precision"] == "fp32"
