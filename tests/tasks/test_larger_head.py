"""What a tagger does with minutes to spare and no raw text."""

import json

import pytest
from helpers import labelled
from test_self_training import ROWS, Listener

from elmo_cli import Task
from elmo_cli.errors import Interrupted
from elmo_cli.fitting import loop, prepare, stages


def fit(model, out, **options):
    return Task.fit(model, ROWS[:30], task="tag", out=out, **{"minutes": 60, "epochs": 2, "projection": 16} | options)


def shape(folder):
    settings = json.loads((folder / "task.json").read_text())["settings"]
    return [settings[key] for key in ("hidden", "projection", "epochs", "dropout")]


def test_the_larger_head_is_saved_with_its_own_settings_and_resumes_exactly(model, tmp_path):
    task = fit(model, tmp_path / "whole")
    assert shape(tmp_path / "whole") == [256, 16, 2, 0.45]
    assert Task.load(tmp_path / "whole").predict(["Jo ran"]) == task.predict(["Jo ran"])
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "broken", progress=Listener("A larger head"))
    assert shape(tmp_path / "broken-stopped-1") == [128, 16, 2, 0.3]
    fit(model, tmp_path / "broken", resume=True)
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("options", "cells"), [({"minutes": None}, 128), ({"hidden": 8}, 8), ({"head": "linear"}, 128)]
)
def test_a_head_that_was_asked_for_is_not_replaced(model, tmp_path, options, cells):
    fit(model, tmp_path / "task", **options)
    assert shape(tmp_path / "task")[0] == cells


@pytest.mark.parametrize(("scores", "cells"), [({128: 90, 256: 80}, 128), ({128: 80, 256: 90}, 256)])
def test_enough_dev_examples_choose_between_the_heads(model, tmp_path, monkeypatch, scores, cells):
    monkeypatch.setattr(prepare, "_MIN_DEV_EXAMPLES", 1)
    monkeypatch.setattr(loop.Fitter, "score", property(lambda fitter: scores[fitter.best.settings.hidden]))
    fit(model, tmp_path / "task", dev=[{"words": words, "tags": tags} for words, tags in labelled.tagged(3)])
    assert shape(tmp_path / "task")[0] == cells


def test_there_is_no_larger_head_without_time_for_it(model, tmp_path, monkeypatch):
    monkeypatch.setattr(stages.Stages, "seconds_left", lambda self: 0 if self.kept else 3600)
    fit(model, tmp_path / "task")
    assert shape(tmp_path / "task")[0] == 128


def test_with_little_time_the_larger_head_keeps_the_usual_dropout(model, tmp_path, monkeypatch):
    monkeypatch.setattr(stages.Stages, "seconds_left", lambda self: 2 * self.kept.state.seconds if self.kept else 3600)
    monkeypatch.setattr(stages.Stages, "keep_if_better", lambda self, later, first: setattr(self, "kept", later))
    fit(model, tmp_path / "task")
    assert shape(tmp_path / "task") == [256, 16, 2, 0.3]
