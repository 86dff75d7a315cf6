"""Two processes on the loopback address, as torchrun and srun start them."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers.commands import TINY
from helpers.text import made_up_text

from elmo_cli import ranks
from elmo_cli.pretrain.checkpoint import load_checkpoint

FLAGS = [*TINY, "--steps", "60", "--set", "dropout=0.2", "--set", "negatives=40", "--set", "checkpoint_steps=10"]
PLAIN = [*TINY, "--steps", "1", "--precision", "fp32", "--set", "dropout=0", "--set", "negatives=40"]

# Runs elmo, and at step 25 sends one of the processes a signal.
SIGNALLED = """
import os, sys
from elmo_cli.cli.app import run
from elmo_cli.pretrain.step import Learner
real, signal_number = Learner.step, int(sys.argv.pop(1))
def step(self, number, *rest):
    if number == 25 and os.environ["SLURM_PROCID"] == "1":
        os.kill(os.getpid(), signal_number)
    return real(self, number, *rest)
Learner.step = step
run()
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={free_port()}"]
    command = [*launcher, "--master-addr=127.0.0.1", "-m", "elmo_cli", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def srun(signal_number, *arguments):
    """Two processes as srun starts them, with no launcher to end one when the other dies. Their codes and messages.

    This starts sooner than torchrun. Signal 0 has no effect.
    """
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    shared |= {"SLURM_STEP_NUM_TASKS": "2", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", SIGNALLED, str(int(signal_number)), *map(str, arguments)]
    both = [
        subprocess.Popen(command, env=os.environ | shared | {"SLURM_PROCID": r}, stderr=subprocess.PIPE, text=True)
        for r in "01"
    ]
    try:
        said = [process.communicate(timeout=400)[1] for process in both]
    finally:
        for process in both:
            process.kill()
    return [process.returncode for process in both], said


def run_two(*arguments):
    """Rank 0's messages, from a run that succeeds."""
    codes, said = srun(0, *arguments)
    assert codes == [0, 0], said
    return said[0]


@pytest.fixture(scope="module")
def unbroken(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "valid").write_text(made_up_text(3, seed=5))  # less than a batch for each process
    arguments = ["train", corpus, "--valid", folder / "valid", *FLAGS]
    return folder, arguments, *torchrun(*arguments, "-o", folder / "model")


def test_slurms_tasks_are_one_run_only_with_a_master_address_and_torchrun_comes_first(monkeypatch):
    monkeypatch.setattr(os, "environ", {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2"})
    assert not ranks.is_launched() and not ranks.is_follower()
    os.environ["MASTER_ADDR"] = "127.0.0.1"
    assert ranks.is_launched() and ranks.is_follower()
    os.environ.update(RANK="0", WORLD_SIZE="16")
    assert ranks.is_launched() and not ranks.is_follower()


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(("quota", "cores"), [("300000 100000", 3), ("50000 100000", 1), ("max 100000", 64)])
def test_a_containers_quota_limits_the_cores(monkeypatch, quota, cores):
    limit, exists, real = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _pid: set(range(64)))
    monkeypatch.setattr(os.path, "exists", lambda path: path == limit or exists(path))
    monkeypatch.setattr("builtins.open", lambda p, *a, **k: io.StringIO(quota) if p == limit else real(p, *a, **k))
    assert ranks.allowed_cores() == cores


def assert_same_step(folder, other):
    """After one step the optimizer's means are multiples of the gradient, and a table's scales are of its squares."""
    found, expected = (load_checkpoint(path).tensors for path in (folder, other))
    names = [name for name in expected if name.endswith((".mean", ".square", ".embedding", "last_loss"))]
    assert len(names) > 20
    for name in names:
        assert (found[name] - expected[name]).norm() <= 1e-4 * expected[name].norm(), name


def test_gradients_are_those_of_one_process_on_the_joined_batch(elmo, corpus, tmp_path):
    assert elmo("train", corpus, "-o", tmp_path / "one", *PLAIN, "--set", "lanes=1").code == 0
    run_two("train", corpus, "-o", tmp_path / "two", *PLAIN, "--accumulate", 2)
    assert load_checkpoint(tmp_path / "two").run.config.lanes == 4
    assert_same_step(tmp_path / "two", tmp_path / "one")
    assert elmo("train", corpus, "-o", tmp_path / "turns", *PLAIN, "--accumulate", 3).code == 0
    assert_same_step(tmp_path / "turns", tmp_path / "one")


def test_one_process_reports_and_its_validation_is_evals(elmo, unbroken):
    folder, _, summary, said = unbroken
    scores = elmo("eval", folder / "model", folder / "valid", "--json").json
    assert summary["valid_perplexity"] == pytest.approx(scores["average"]["word_perplexity"], rel=1e-6)
    assert summary["processes"] == 2 and said.count("Plan:") == 1


def test_a_killed_process_ends_the_run_and_resuming_equals_an_unbroken_one(unbroken, tmp_path):
    folder, arguments, *_ = unbroken
    codes, said = srun(signal.SIGKILL, *arguments, "-o", tmp_path / "m")
    assert codes == [1, -signal.SIGKILL] and "Another process" in said[0] and "Traceback" not in said[0]
    assert "Resuming from step 20" in run_two(*arguments, "-o", tmp_path / "m", "--resume")
    found, expected = (load_checkpoint(path).tensors for path in (tmp_path / "m", folder / "model"))
    assert all(torch.equal(found[name], tensor) for name, tensor in expected.items())


def test_a_signal_to_any_process_saves_and_one_process_can_go_on(elmo, unbroken, tmp_path):
    _, arguments, summary, _ = unbroken
    codes, said = srun(signal.SIGTERM, *arguments, "-o", tmp_path / "m")
    assert codes == [128 + signal.SIGTERM] * 2 and "saved at step 26" in said[0]
    run = elmo(*arguments, "-o", tmp_path / "m", "--resume", "--json")
    assert "had 2 processes" in run.err
    assert run.json["valid_loss"] == pytest.approx(summary["valid_loss"], rel=0.02)


def test_two_processes_take_over_from_one_and_agree_when_the_minutes_end(elmo, corpus, tmp_path):
    assert elmo("train", corpus, "-o", tmp_path / "m", *FLAGS, "--threads", 1).code == 0
    spent = load_checkpoint(tmp_path / "m").run.seconds
    said = run_two("train", corpus, "-o", tmp_path / "m", "--resume", "--minutes", (spent + 4) / 60)
    run = load_checkpoint(tmp_path / "m").run
    assert "had 1 process and" in said and run.config.lanes == 2 and run.step == run.config.steps > 60


def test_embedding_in_turns_gives_the_same_files(elmo, model, write, tmp_path):
    text = write("text", made_up_text(11_000))  # two chunks, of unlike sizes
    run_two("embed", model, text, "-o", tmp_path / "two.npy", "--layers", "0,1,2,2")
    assert elmo("embed", model, text, "-o", tmp_path / "one.npy", "--layers", "0,1,2,2").code == 0
    assert np.load(tmp_path / "one.npy", "r").nbytes > 64 << 20
    for suffix in (".npy", ".offsets.npy", ".words.jsonl"):
        assert Path(f"{tmp_path}/one{suffix}").read_bytes() == Path(f"{tmp_path}/two{suffix}").read_bytes()
