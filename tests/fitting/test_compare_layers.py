"""The mix beside each single layer."""

import pytest
from helpers import labelled

from elmo_cli import ElmoError, Task
from elmo_cli.errors import Interrupted

ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(60)]
SMALL = {"hidden": 8, "projection": 0, "word_size": 0, "character_size": 0, "epochs": 3, "precision": "fp32"}
SMALL |= {"learning_rate": 0.02, "dropout": 0.1}


def fit(model, out, **options):
    return Task.fit(model, ROWS[:30], dev=ROWS[30:], task="tag", out=out, **SMALL | options)


def test_resuming_without_a_flag_of_the_first_command_is_refused(model, tmp_path, watcher):
    watcher.stop("Layer 1")
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "task", compare_layers=True)
    with pytest.raises(ElmoError, match="compare_layers=True"):
        fit(model, tmp_path / "task", resume=True)


def test_each_layers_score_is_that_of_a_fit_on_it_alone(model, tmp_path):
    task, plain = fit(model, tmp_path / "task", compare_layers=True), fit(model, tmp_path / "plain")
    alone = {layer: fit(model, tmp_path / layer, layers=layer).summary["score"] for layer in "012"}
    assert task.summary["layer_scores"] == alone | {"mix": plain.summary["score"]} and len({*alone.values()}) > 1
    assert task.predict(["The cat rests"]) == plain.predict(["The cat rests"])


def test_a_probes_mix_starts_with_each_layer_as_strong_as_alone(model, tmp_path):
    still = fit(model, tmp_path / "still", head="linear", epochs=0.1, learning_rate=1e-9)
    assert [still.gamma * weight for weight in still.mix] == pytest.approx([1, 1, 1])
    alone = fit(model, tmp_path / "alone", head="linear", epochs=0.1, learning_rate=1e-9, layers="0")
    assert [alone.gamma * weight for weight in alone.mix] == pytest.approx([1, 0, 0])


def test_the_command_shows_the_comparison(elmo, model, write, tmp_path):
    command = "fit", model, write("a.conll", labelled.as_conll(labelled.tagged(20))), "--task", "tag", "--epochs", 1
    assert elmo(*command, "--out", tmp_path / "no", "--compare-layers", "--baseline").refused("Leave out --baseline")
    assert elmo(*command, "--out", tmp_path / "no", "--compare-layers", "--minutes", 1).refused("run to its end")
    shown = elmo(*command, "--out", tmp_path / "task", "--compare-layers").out
    assert all(name in shown for name in ("the mix", "layer 0 alone", "layer 2 alone"))
