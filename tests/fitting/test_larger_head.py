"""What a tagger does with minutes to spare and no raw text."""

import json

import pytest
from helpers import labelled

from elmo_cli import Task
from elmo_cli.errors import Interrupted

ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(30)]


def fit(model, out, **options):
    return Task.fit(model, ROWS, task="tag", out=out, **{"minutes": 60, "epochs": 2, "projection": 16} | options)


def shape(folder):
    settings = json.loads((folder / "task.json").read_text())["settings"]
    return [settings[key] for key in ("hidden", "projection", "epochs", "dropout")]


def test_the_larger_head_is_saved_with_its_settings_and_resumes_exactly(model, tmp_path, watcher):
    task = fit(model, tmp_path / "whole")
    assert shape(tmp_path / "whole") == [256, 16, 2, 0.45]
    assert Task.load(tmp_path / "whole").predict(["Jo ran"]) == task.predict(["Jo ran"])
    watcher.stop("A larger head")
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "broken")
    assert shape(tmp_path / "broken-stopped-1") == [128, 16, 2, 0.3]
    assert sorted(path.name for path in (tmp_path / ".broken.unfinished").iterdir()) == ["head", "larger-head"]
    fit(model, tmp_path / "broken", resume=True)
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()


def test_enough_dev_examples_keep_the_first_head_if_the_larger_is_no_better(model, tmp_path, watcher):
    fit(model, tmp_path / "task", patience=1, epochs=0.5, learning_rate=1e-9, dev=[{"words": ["a"], "tags": ["O"]}])
    assert shape(tmp_path / "task")[0] == 128 and "did not raise the dev score" in watcher.lines[-2]


def test_there_is_no_larger_head_without_time_for_it(model, tmp_path, watcher):
    fit(model, tmp_path / "task", minutes=0.3)
    assert shape(tmp_path / "task")[0] == 128 and not watcher.has_said("A larger")


def test_with_little_time_it_keeps_the_usual_dropout_even_if_resumed_with_more(model, tmp_path, watcher):
    watcher.stop("A larger head")
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "task", minutes=0.4)
    fit(model, tmp_path / "task", resume=True)
    assert shape(tmp_path / "task") == [256, 16, 2, 0.3]
