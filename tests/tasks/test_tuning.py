"""Tuning the language models under --minutes, and the mix beside each single layer."""

from contextlib import closing
from pathlib import Path

import labelled
import numpy as np
import pytest
import torch
from test_self_training import Listener

from elmo_cli import Elmo, ElmoError, Task
from elmo_cli.documents.document import from_words
from elmo_cli.errors import Interrupted
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.folder import load_model
from elmo_cli.model.layers import choose_layers
from elmo_cli.tasks import loop, tuning
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.states import States

ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(60)]
SMALL = {"hidden": 8, "projection": 0, "word_size": 0, "character_size": 0, "epochs": 3, "precision": "fp32"}
RELEASED = Path(__file__).parents[1] / "samples/0.1.0/models"


def fit(model, out, **options):
    return Task.fit(model, ROWS[:30], dev=ROWS[30:], task="tag", out=out, **SMALL | options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def tuning_wins(monkeypatch):
    monkeypatch.setattr(loop.Fitter, "score", property(lambda fitter: fitter.best.lstms is not None))


@pytest.mark.parametrize(("name", "choice"), [("pieces", "all"), ("characters", "average"), ("warm", "0,2")])
def test_the_states_while_tuning_are_those_of_the_model_that_is_saved(name, choice):
    model, backend = load_model(RELEASED / name), choose_backend("auto", "fp32", "cpu", 1)
    lstms, layers = tuning.copy_lstms(model), choose_layers(choice, 3)
    for weight in lstms.parameters():
        weight.data *= 0.7
    texts = [from_words(text.split()) for text in ("The unheard-of cat sees", "a", "dog and the farmer rests today .")]
    found = tuning.tuned_states(model, lstms, layers, texts, Context(backend))
    with closing(States(tuning.with_lstms(model, lstms), layers)) as new, closing(States(model, layers)) as old:
        new.add(texts, backend), old.add(texts, backend)
        assert torch.allclose(found, new.of(texts), rtol=1e-3, atol=1e-4)  # stored states are float16
        assert not torch.allclose(found, old.of(texts), atol=1e-2)


def test_a_long_text_is_tuned_on_in_parts(model):
    loaded, context = load_model(model), Context(choose_backend("auto", "fp32", "cpu", 1), np.random.default_rng(0))
    lstms, text = tuning.copy_lstms(loaded), from_words(["The", "cat", "rests"] * 700)
    (states := tuning.tuned_states(loaded, lstms, choose_layers("all", 3), [text], context)).sum().backward()
    assert len(states) == 2100 and all(weight.grad.isfinite().all() for weight in lstms.parameters())
    assert all(weight.grad is None for weight in loaded.network.parameters())


def test_tuned_lstms_go_into_the_tasks_copy_and_not_the_users_model(model, tmp_path, tuning_wins):
    before = contents(model)
    task = fit(model, tmp_path / "task", minutes=5, patience=5)
    assert task.summary["tuned"] and contents(model) == before
    old, new = (Elmo.load(folder).embed(["The cat rests"])[0] for folder in (model, tmp_path / "task/model"))
    assert np.array_equal(old[:, 0], new[:, 0]) and not np.allclose(old[:, 1:], new[:, 1:], atol=1e-3)
    assert task.evaluate(ROWS[30:])["score"] == task.summary["score"]


def test_tuning_that_does_not_help_is_dropped(model, tmp_path, monkeypatch):
    plain = fit(model, tmp_path / "plain", patience=5)
    monkeypatch.setattr(loop.Fitter, "score", property(lambda fitter: fitter.best.lstms is None))
    task = fit(model, tmp_path / "task", minutes=5, patience=5, progress=(listener := Listener()))
    assert not task.summary["tuned"] and any("Tuning did not raise" in line for line in listener.lines)
    assert task.predict(["The cat rests"]) == plain.predict(["The cat rests"])


@pytest.mark.parametrize("options", [{}, {"patience": 5, "head": "linear"}, {"patience": 5, "layers": "0"}])
def test_nothing_is_tuned_with_too_few_dev_examples_or_for_a_probe(model, tmp_path, tuning_wins, options):
    assert not fit(model, tmp_path / "task", minutes=5, **options).summary["tuned"]


def test_resuming_without_a_flag_of_the_first_command_is_refused(model, tmp_path):
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "task", compare_layers=True, progress=Listener("Layer 1"))
    with pytest.raises(ElmoError, match="compare_layers=True"):
        fit(model, tmp_path / "task", resume=True)


def test_a_fit_stopped_while_tuning_leaves_the_plain_task_and_resumes_exactly(model, tmp_path, tuning_wins):
    plain, whole = fit(model, tmp_path / "plain", patience=5), fit(model, tmp_path / "whole", minutes=5, patience=5)
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "task", minutes=5, patience=5, progress=Listener("Tuning"))
    assert Task.load(tmp_path / "task", precision="fp32").predict(["a cat"]) == plain.predict(["a cat"])
    assert fit(model, tmp_path / "task", minutes=5, patience=5, resume=True).predict(["a"]) == whole.predict(["a"])


def test_each_layers_score_is_that_of_a_fit_on_it_alone(model, tmp_path):
    task, plain = fit(model, tmp_path / "task", compare_layers=True), fit(model, tmp_path / "plain")
    alone = {layer: fit(model, tmp_path / layer, layers=layer).summary["score"] for layer in "012"}
    assert task.summary["layer_scores"] == alone | {"mix": plain.summary["score"]} and len({*alone.values()}) > 1
    assert task.predict(["The cat rests"]) == plain.predict(["The cat rests"])


def test_the_command_shows_the_comparison(elmo, model, write, tmp_path):
    command = "fit", model, write("a.conll", labelled.as_conll(labelled.tagged(20))), "--task", "tag", "--epochs", 1
    assert elmo(*command, "--out", tmp_path / "no", "--compare-layers", "--baseline").refused("Leave out --baseline")
    assert elmo(*command, "--out", tmp_path / "no", "--compare-layers", "--minutes", 1).refused("run to its end")
    shown = elmo(*command, "--out", tmp_path / "task", "--compare-layers").out
    assert all(name in shown for name in ("the mix", "layer 0 alone", "layer 2 alone"))
