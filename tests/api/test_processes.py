"""Models and tasks in other processes: inherited by a fork, loaded after one, or sent as a pickle."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from elmo_cli import Task

SAMPLES = Path(__file__).parents[1] / "samples"
TASKS = sorted(path.parent for version in ("v2", "v3") for path in (SAMPLES / version).glob("tasks/*/task.json"))
FORKING = """
import multiprocessing, signal, sys, torch
from elmo_cli import Elmo, Task
torch.set_num_threads(2)
folder, texts = sys.argv[1], ["The cat sees a dog ."] * 3
task, elmo = Task.load(folder), Elmo.load(folder + "/model", backend="reference", threads=2)

def work(is_inherited):
    signal.alarm(120)  # a deadlock must end
    own = (task, elmo) if is_inherited else (Task.load(folder), Elmo.load(folder + "/model", backend="reference"))
    with own[1].backend.pool():
        assert torch.ones(1 << 20).sum() == 1 << 20  # as large as a real model's weights, which OpenMP shares out
    return own[0].predict(texts), own[1].embed(texts)[0].shape

expected = work(True)
for is_inherited in (True, False):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(work(is_inherited) != expected))
    child.start()
    child.join()
    assert child.exitcode == 0
assert torch.get_num_threads() == 2
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_load_and_can_use_what_it_inherits():
    done = subprocess.run([sys.executable, "-c", FORKING, SAMPLES / "v3/tasks/tag"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("folder", TASKS, ids=lambda folder: f"{folder.parents[1].name}-{folder.name}")
def test_a_task_that_has_been_used_is_pickled_whole(folder):
    task = Task.load(folder, threads=1)
    text = " ".join(getattr(task.fitted.schema, "consensus", "")) or "The cat sees a dog ."
    inputs = [(text, text) if task.fitted.wanted.texts == 2 else text]
    expected, copy = task.predict(inputs), pickle.loads(pickle.dumps(task))
    assert copy.predict(inputs) == expected and copy.summary == task.summary
