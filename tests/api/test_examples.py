"""The examples in the docstrings of the public classes and functions give the output that they show."""

import doctest
import shutil
from importlib import import_module
from pathlib import Path

from helpers.bilm import write_bilm

from elmo_cli import Elmo, Task

SAMPLES = Path(__file__).parents[1] / "samples/0.1.0"
MODULES = ["api.elmo", "api.folders", "api.task", "adapters.pytorch", "adapters.scikit_learn", "compat", "model.mix"]


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLES / "models/pieces", "model")
    shutil.copytree(SAMPLES / "tasks/tag", "tagger")
    shutil.copy(SAMPLES / "inputs/corpus.txt", "corpus.txt")
    shutil.copy(SAMPLES / "inputs/tag.conll", "train.conll")
    write_bilm(tmp_path)
    loaded = {"elmo": Elmo.load("model"), "task": Task.load("tagger")}
    modules = [import_module(f"elmo_cli.{name}") for name in MODULES]
    results = [doctest.testmod(module, extraglobs=loaded, optionflags=doctest.ELLIPSIS) for module in modules]
    assert sum(result.attempted for result in results) > 20 and not any(result.failed for result in results)
