"""A stopped fit resumes to the weights of an unbroken one, and a fit's seed is its own."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from helpers import labelled
from helpers.commands import TINY, replaced, run_main
from helpers.labelled import SMALL

from elmo_cli import Task
from elmo_cli.training import restarts

FLAGS = ["--task", "tag", *SMALL, "--epochs", 4, "--batch-size", 8]  # 5 steps in an epoch


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "a.conll"
    path.write_text(labelled.as_conll(labelled.tagged(44)))
    return path


@pytest.fixture(scope="module")
def unbroken(model, train):
    assert run_main("fit", model, train, "-o", train.parent / "task", *FLAGS) == 0
    return result(train.parent / "task")


@pytest.fixture
def fit(elmo, model, train, tmp_path, watcher):
    """Fits into tmp_path/task, and sends itself a signal at the step `stop`."""

    def run(*flags, stop=None, number=signal.SIGINT, model=model, train=train, out="task"):
        if stop:
            watcher.stop(step=stop, action=lambda: signal.raise_signal(number))
        return elmo("fit", model, train, "-o", tmp_path / out, *replaced(FLAGS, *flags))

    return run


def result(folder):
    rows = [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return (folder / "head.safetensors").read_bytes(), rows


def test_a_fit_stopped_three_times_ends_as_an_unbroken_one(fit, model, train, unbroken, tmp_path):
    first = fit(stop=2)
    assert first.code == 130 and "saved at step 2" in first.err and not (tmp_path / "task").exists()
    second = fit("--resume", stop=7, number=signal.SIGTERM)
    assert second.code == 143 and "from step 2" in second.err and "task-stopped-1 has the best weights" in second.err
    assert fit().refused("--resume", "--overwrite")
    assert fit("--resume", "--threads", 1, stop=13).code == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == [".task.unfinished", "task-stopped-1"]
    command = [sys.executable, "-m", "elmo_cli", "fit", model, train, "-o", tmp_path / "task", *FLAGS, "--resume"]
    assert "from step 13" in subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stderr
    assert result(tmp_path / "task") == unbroken and [path.name for path in tmp_path.iterdir()] == ["task"]


def test_a_fit_stopped_in_its_last_step_keeps_its_best_weights(fit, unbroken, tmp_path):
    assert fit(stop=20).code == 130 and fit("--resume").code == 0 and result(tmp_path / "task") == unbroken


def test_a_killed_fit_resumes_from_the_newest_sound_checkpoint(fit, unbroken, tmp_path, watcher):
    watcher.step_seconds = 61  # a checkpoint is saved every minute
    watcher.stop(step=4, action=lambda: sys.exit(9))
    assert fit().code == 9
    assert fit().refused("--resume", "--overwrite")
    newest = tmp_path / ".task.unfinished/head/checkpoints/step-0000000004.safetensors"
    newest.write_bytes(newest.read_bytes()[:-4] + b"\1\2\3\4")
    assert "from step 3" in fit("--resume").err and result(tmp_path / "task") == unbroken


def test_other_data_or_settings_are_refused_with_the_cause(elmo, fit, corpus, train, write, unbroken, tmp_path):
    assert fit(stop=7).code == 130
    assert fit("--resume", "--seed", 3).refused("seed=0 (now 3)")
    assert fit("--resume", "--layers", "top").refused("layers=all (now top)")
    dev = write("dev.conll", labelled.as_conll(labelled.tagged(5, 1)))
    assert fit("--resume", "--dev", dev).refused("other dev examples")
    relabelled = write("b.conll", train.read_text().replace("B-WHOM", "B-WHO", 3))
    assert fit("--resume", train=relabelled).refused("other training examples")
    assert elmo("train", corpus, "-o", tmp_path / "other", "--steps", 1, "--vocab-size", 345, *TINY).code == 0
    assert fit("--resume", model=tmp_path / "other").refused("other language models")
    assert fit("--resume", train=shutil.copy(train, tmp_path / "moved.conll")).code == 0
    assert result(tmp_path / "task") == unbroken


def test_resume_replaces_a_finished_task_only_with_overwrite(fit, unbroken, tmp_path):
    assert "no checkpoint yet" in fit("--resume").err and "already finished" in fit("--resume").err
    assert fit("--resume", "--seed", 1).refused("another fit", "--overwrite")
    assert fit("--overwrite", "--seed", 1, stop=2).code == 130 and fit("--resume", "--seed", 1).refused("--overwrite")
    assert result(tmp_path / "task") == unbroken
    assert "from step 2" in fit("--resume", "--overwrite", "--seed", 1).err and result(tmp_path / "task") != unbroken


def test_a_full_disk_at_the_last_save_costs_no_step(fit, unbroken, tmp_path, watcher, monkeypatch):
    def full(folder, _task):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))

    with monkeypatch.context() as patch:
        patch.setattr("elmo_cli.fitting.fit.save_task", full)
        assert fit().refused("No space left", "--resume") and not (tmp_path / "task").exists()
    assert fit("--resume").code == 0 and result(tmp_path / "task") == unbroken and round(watcher.now) == 20


def test_a_new_start_that_fails_leaves_the_old_checkpoints(fit, unbroken, tmp_path):
    assert fit(stop=7).code == 130
    assert fit("--overwrite", "--set", "learning_rate=1e18", "--head", "linear").refused("not finite")
    assert "from step 7" in fit("--resume").err and result(tmp_path / "task") == unbroken


def test_a_new_start_takes_the_old_ones_place_once_it_is_further_or_another_fit(fit):
    assert fit(stop=7).code == fit("--overwrite", stop=2).code == 130
    assert "from step 7" in fit("--resume", stop=8).err
    assert fit("--overwrite", "--seed", 1, stop=2).code == 130
    assert "from step 2" in fit("--resume", "--seed", 1, stop=3).err


def test_a_new_start_that_is_killed_at_once_leaves_the_old_checkpoints(fit, tmp_path):
    assert fit(stop=7).code == 130
    restarts.set_aside(tmp_path / ".task.unfinished")
    assert fit().refused("--resume") and "from step 7" in fit("--resume").err


@pytest.mark.parametrize(("name", "content"), [("summary.json", "{"), ("summary.json", "7"), ("task.json", '{"for')])
def test_a_damaged_task_can_be_replaced(fit, train, unbroken, tmp_path, name, content):
    (shutil.copytree(train.parent / "task", tmp_path / "task") / name).write_text(content)
    assert fit().refused("--overwrite to replace")
    assert fit("--overwrite").code == 0 and result(tmp_path / "task") == unbroken


def test_a_new_start_can_be_stopped_before_it_removes_the_old_checkpoints(fit, watcher, monkeypatch):
    assert fit(stop=2).code == 130
    with monkeypatch.context() as patch:
        patch.setattr(watcher, "update", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert fit("--overwrite").refused("stop now and add --resume")
    assert "Resuming from step 2" in fit("--resume").err


def test_more_threads_get_more_lanes_and_a_resumed_fit_keeps_them(fit, write, tmp_path):
    long = [(words * 20, tags * 20) for words, tags in labelled.tagged(20)]  # so that a batch has 960 words
    fit = partial(fit, "--epochs", 2, train=write("long.conll", labelled.as_conll(long)))
    assert fit("--threads", 4, out="whole").code == fit("--threads", 2, out="two").code == 0
    assert fit("--threads", 4, stop=2).code == 130 and fit("--threads", 1, "--resume").code == 0
    assert result(tmp_path / "task") == result(tmp_path / "whole") != result(tmp_path / "two")
    # Without dropout and noise, only the order of the sums differs.
    for threads in (2, 4):
        flags = ["--set", "dropout=0", "--set", "word_size=0", "--set", "noise=0", "--precision", "fp32"]
        assert fit("--threads", threads, *flags, out=str(threads)).code == 0
    two, four = ([row["train_loss"] for row in result(tmp_path / name)[1]] for name in "24")
    assert two == pytest.approx(four, rel=1e-4)


def test_fits_in_threads_have_their_own_generators(model, train, tmp_path, monkeypatch):
    def fit(name):
        Task.fit(model, train, task="tag", out=tmp_path / name, epochs=2, hidden=16, resume=True)
        return result(tmp_path / name)

    def linear(*arguments, real=torch.nn.Linear.reset_parameters):
        """Another thread of the program draws from the global generator while a network is built."""
        others.submit(torch.rand, 1).result()
        draws.append(1)
        real(*arguments)

    alone, draws = fit("alone"), []
    monkeypatch.setattr(torch.nn.Linear, "reset_parameters", linear)
    torch.manual_seed(5)
    with ThreadPoolExecutor(2) as pool, ThreadPoolExecutor(1) as others:
        assert list(pool.map(fit, "ab")) == [alone, alone]
    expected = torch.rand(len(draws) + 1, generator=torch.Generator().manual_seed(5))[-1]
    assert draws and torch.rand(1) == expected


@pytest.mark.parametrize(
    "call",
    ["load(f'{folder}/task').predict(['a cat'])", "fit(model, f'{folder}/a.conll', task='tag', out=out, epochs=1)"],
    ids=["load", "fit"],
)
def test_torchs_compiler_is_not_imported(model, train, unbroken, tmp_path, call):
    code = f"import sys, elmo_cli; _, model, folder, out = sys.argv; elmo_cli.Task.{call}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, model, train.parent, tmp_path / "t"], text=True)
    assert "torch" in loaded.split() and not {"torch._dynamo", "sympy"} & {*loaded.split()}
