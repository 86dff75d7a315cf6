"""Ways to stop a pretraining run part of the way through."""

import os
import signal

from elmo_cli.pretrain.step import Learner
from helpers.commands import TINY

# 130 steps cross an epoch's end, with dropout, sampling and carried state all in play.
FLAGS = [*TINY, "--steps", "130", "--seed", "3", "--set", "dropout=0.2", "--set", "negatives=40"]
FLAGS += ["--set", "checkpoint_steps=5", "--set", "validations=4"]

# Runs elmo, and kills it as `kill -9` would just before the n-th file or folder takes its name.
KILLED_AT_RENAME = """
import os, signal, sys
from elmo_cli.cli.app import main
left = int(sys.argv[1])
def hook(event, _arguments):
    global left
    left -= event == "os.rename" and sys.argv[2] in str(_arguments[1])
    if left == 0:
        left = -1
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(hook)
main(sys.argv[3:])
"""


def during_step(monkeypatch, number, action, stretch_seconds=0):
    """By default the directions keep in step, so that the run stops at a known one."""
    real = Learner.step
    monkeypatch.setattr("elmo_cli.pretrain.loop._STRETCH_SECONDS", stretch_seconds)

    def step(self, current, *rest):
        if current == number and self.direction == 0:
            action(self)
        return real(self, current, *rest)

    monkeypatch.setattr(Learner, "step", step)


def interrupt(elmo, monkeypatch, *arguments, number=signal.SIGINT):
    with monkeypatch.context() as patch:
        during_step(patch, 16, lambda _learner: os.kill(os.getpid(), number))
        run = elmo("train", *arguments)
    assert run.code == 128 + number and "step 17" in run.err
