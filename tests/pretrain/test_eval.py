import json
import math
import shutil

import numpy as np
import pytest
from helpers.commands import TINY
from helpers.oracle import Oracle
from helpers.text import made_up_text
from safetensors.numpy import load_file, save_file

from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.model.folder import load_model
from elmo_cli.pretrain import perplexity
from elmo_cli.pretrain.perplexity import token_losses
from elmo_cli.tokens.tokenizer import END, load_tokenizer

TEXT = made_up_text(20, seed=5) + "Žižek rests.\n"


def ids_of(model, lines):
    return np.array([END, *load_tokenizer(model).encode_text([line.split() for line in lines])[0]])


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("context", ["document", "line"])
def test_perplexity_equals_an_independent_float64_computation(elmo, model, write, monkeypatch, backend, context):
    monkeypatch.setattr(perplexity, "CHUNK_WORDS", 50)
    found = elmo("eval", model, write("text", TEXT), "--context", context, "--backend", backend, "--json").json
    lines = [line for line in TEXT.splitlines() if line]
    groups = [[line] for line in lines] if context == "line" else [part.splitlines() for part in TEXT.split("\n\n")]
    passages = [ids_of(model, group) for group in groups]
    words, tokens = len(TEXT.split()), sum(len(ids) - 1 for ids in passages)
    assert (found["words"], found["lines"], found["tokens"], found["unknown_rate"]) == (words, 21, tokens, 0)
    for direction, order in (("forward", 1), ("backward", -1)):
        loss = sum(Oracle(model, direction).losses(ids[::order]).sum() for ids in passages)
        expected = {
            "word_perplexity": math.exp(loss / (words + 21)),
            "token_perplexity": math.exp(loss / tokens),
            "bits_per_byte": loss / math.log(2) / len(TEXT.replace("\n\n", "\n").encode()),
            "loss": loss,
        }
        assert found[direction] == pytest.approx(expected, rel=1e-5)
    assert found["average"] == pytest.approx({k: (v + found["backward"][k]) / 2 for k, v in found["forward"].items()})


def test_neither_direction_sees_its_target_or_beyond(model):
    """Over all values of one token, its probabilities sum to 1, and earlier predictions do not move."""
    network, ids, place = load_model(model).network, ids_of(model, ["The cat sees a dog and the cat rests"]), 4
    variants = np.tile(ids, (network.shape.vocab_size, 1))
    variants[:, place] = np.arange(len(variants))
    forward, backward = token_losses(network, list(variants), FusedBackend()).reshape(2, len(variants), -1)
    assert np.exp(-forward[:, place - 1]).sum() == pytest.approx(1, abs=1e-5)
    assert np.exp(-backward[:, place]).sum() == pytest.approx(1, abs=1e-5)
    assert np.ptp(forward[:, : place - 1], axis=0).max() == np.ptp(backward[:, place + 1 :], axis=0).max() == 0


def test_a_uniform_model_scores_its_vocabulary_size(elmo, model, write, tmp_path):
    flat = shutil.copytree(model, tmp_path / "flat")
    weights = load_file(model / "weights.safetensors")
    save_file({name: np.zeros_like(value) for name, value in weights.items()}, flat / "weights.safetensors")
    assert elmo("eval", flat, write("text", "a"), "--json").json["average"]["token_perplexity"] == pytest.approx(345)
    shown = elmo("eval", flat, write("text", "a")).out
    assert "per-token perplexity" in shown and "345.00" in shown and "1 word, 1 line," in shown


def test_per_line_scores_line_up_with_the_input(elmo, model, write, tmp_path):
    text, out = write("text", "The cat rests.\n\nzebra\nThe dog\n"), tmp_path / "scores.jsonl"
    total = elmo("eval", model, text, "--per-line", out, "--json").json
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(row["line"], row["words"]) for row in rows] == [(1, 3), (2, 0), (3, 1), (4, 2)]
    assert rows[1]["word_perplexity"] is None
    assert rows[2]["forward_loss"] == pytest.approx(
        Oracle(model, "forward").losses(ids_of(model, ["zebra"])).sum(), 1e-5
    )
    last = Oracle(model, "backward").losses(ids_of(model, ["The dog"])[::-1]).sum()
    assert rows[3]["backward_loss"] == pytest.approx(last, 1e-5)
    assert sum(row["backward_loss"] for row in rows) == pytest.approx(total["backward"]["loss"])
    assert elmo("eval", model, text, "--per-line", out).refused("--overwrite")


def test_a_word_too_long_for_a_perplexity_still_gives_valid_json(elmo, model, write):
    average = elmo("eval", model, write("text", "QZ" * 1000), "--json").json["average"]
    assert average["word_perplexity"] is None and math.isfinite(average["bits_per_byte"])


@pytest.mark.parametrize("line", ["猫看见狗在河边", "ACDEFGHIKLMNPQRSTVWY ACDEFGHIKLMNPQRSTVWY MNPQRSTVWY"])
def test_text_without_spaces_is_reported_per_character(elmo, write, tmp_path, line):
    model, text = tmp_path / "m", write("text", f"{line}\n{line[::-1]}\n" * 20)
    run = elmo("train", text, "--valid", text, "--steps", 2, "-o", model, *TINY)
    found = elmo("eval", model, text, "--json").json
    each = [math.exp(found[name]["loss"] / (40 * (len(line) + 1))) for name in ("forward", "backward")]
    assert found["average"]["character_perplexity"] == pytest.approx(np.mean(each))
    summary = json.loads((model / "summary.json").read_text())
    assert summary["valid_character_perplexity"] == pytest.approx(np.mean(each), rel=1e-5)
    assert f"perplexity: {np.mean(each):,.2f} per character" in run.out and "per word" not in run.out + run.err
    shown = elmo("eval", model, text).out
    assert "per-character perplexity" in shown and f"{each[0]:,.2f}" in shown and "per-word" not in shown


def test_token_data_scores_as_its_text_does_and_unknown_words_are_counted(elmo, corpus, write, tmp_path):
    model, text = tmp_path / "model", write("text", "The zebra rests\n\nThe cat\nThe <unk> dog\n")
    assert elmo("train", corpus, "--unit", "word", "--steps", 3, "-o", model, *TINY).code == 0
    assert elmo("tokenize", text, "--tokenizer", model, "-o", tmp_path / "data").code == 0
    direct = elmo("eval", model, text, "--json").json
    assert direct == elmo("eval", model, tmp_path / "data", "--json").json
    assert direct["unknown_rate"] == 1 / 8


def test_the_zero_state_predicts_a_first_token_about_as_well_as_a_carried_one(model):
    network, lines = load_model(model).network, [line for line in made_up_text(60, seed=7).splitlines() if line]
    alone = [ids_of(model, [line]) for line in lines]
    ends = np.cumsum([len(ids) - 1 for ids in alone])
    fresh, carried = (token_losses(network, text, FusedBackend()) for text in (alone, [ids_of(model, lines)]))
    assert fresh[0, ends[:-1]].mean() == pytest.approx(carried[0, ends[:-1]].mean(), abs=0.1)
    assert fresh[1, ends[:-1] - 1].mean() == pytest.approx(carried[1, ends[:-1] - 1].mean(), abs=0.1)
