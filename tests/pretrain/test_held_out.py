"""`elmo eval` on the data that a model was trained on."""

import json

import pytest
from helpers.commands import TINY
from helpers.text import made_up_text

from elmo_cli import Elmo
from elmo_cli.training.progress import Progress


@pytest.mark.parametrize("unit", ["piece", "word"])
def test_eval_scores_what_training_held_out_of_the_data(elmo, write, tmp_path, unit):
    data, model, text = tmp_path / "data", tmp_path / "model", write("text", made_up_text(2500))
    assert elmo("tokenize", text, "--unit", unit, "-o", data).code == 0
    summary = elmo("train", data, "--steps", 3, "--set", "vector_size=0", "-o", model, "--json", *TINY).json
    run = elmo("eval", model, data, "--json")
    assert run.json["tokens"] == summary["valid_tokens"] < 0.06 * summary["corpus"]["tokens"]
    assert run.json["average"]["word_perplexity"] == pytest.approx(summary["valid_perplexity"], rel=1e-6)

    del summary["checksums"]  # as 0.1.0 wrote it
    (model / "summary.json").write_text(json.dumps(summary))
    shown, progress = [], Progress()
    progress.update = lambda text, fraction=None: shown.append((text.split()[0], fraction))
    assert Elmo.load(model).evaluate(data, progress=progress)["tokens"] == summary["valid_tokens"]
    assert max(shown, key=lambda both: both[1]) == ("{0:,}/{0:,}".format(summary["valid_tokens"]), 1)


def test_data_that_training_held_nothing_out_of_is_scored_whole(elmo, corpus, write, tmp_path):
    data, model, valid = tmp_path / "data", tmp_path / "model", write("valid", made_up_text(9, seed=1))
    tokens = elmo("tokenize", corpus, "-o", data, "--json").json["tokens"]
    assert elmo("train", data, "--valid", valid, "--steps", 1, "-o", model, *TINY).code == 0
    run = elmo("eval", model, data, "--json")
    assert run.json["tokens"] == tokens and "name of the training text" in run.err


def test_other_lines_in_memory_are_not_taken_for_the_training_text(tmp_path, caplog):
    trained = Elmo.train(made_up_text(20).splitlines(), tmp_path / "model", steps=1, width=8, vector_size=0)
    caplog.clear()
    assert trained.evaluate(["The cat rests"])["words"] == 3 and not caplog.text
