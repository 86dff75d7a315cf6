"""`elmo eval MODEL --against MODEL`."""

import io
import json
import math
import shutil

import numpy as np
import pytest
from helpers.commands import TINY, run_main
from helpers.text import made_up_text
from scipy import signal, stats

from elmo_cli import Elmo
from elmo_cli.pretrain import perplexity
from elmo_cli.pretrain.comparison import passages_of, ratio_test

QUICK = ["--steps", 2, "--set", "vector_size=0", *TINY]
TEXT = made_up_text(150, seed=3)


@pytest.fixture(scope="module")
def poor(corpus, tmp_path_factory):
    """A barely trained model, with another tokenizer than `model`."""
    path = tmp_path_factory.mktemp("poor") / "model"
    assert run_main("train", corpus, "-o", path, "--vocab-size", 320, *QUICK) == 0
    return path


def test_documents_of_one_size_get_scipys_paired_t_test(elmo, model, poor, write, tmp_path, monkeypatch):
    monkeypatch.setattr(perplexity, "CHUNK_WORDS", 50)
    lines = [f"The cat sees {number} dogs" for number in range(100, 164)]
    text, scores = write("text", "\n\n".join("\n".join(lines[n : n + 16]) for n in range(0, 64, 16))), []
    for folder in (model, poor):
        elmo("eval", folder, text, "--per-line", tmp_path / "rows", "--overwrite")
        rows = map(json.loads, (tmp_path / "rows").read_text().splitlines())
        nats = [(row["forward_loss"] + row["backward_loss"]) / 2 for row in rows if row["words"]]
        scores.append(np.reshape(nats, (4, 16)).mean(1) / math.log(2) / (len(lines[0]) + 1))
    expected, found = stats.ttest_rel(*scores), elmo("eval", model, text, "--against", poor, "--json").json
    assert [found["average"]["bits_per_byte"], found["other_score"]] == pytest.approx(np.mean(scores, 1))
    assert found["difference"] == pytest.approx(np.mean(scores[0] - scores[1])) and found["passages"] == 4
    assert found["difference_interval"] == pytest.approx(expected.confidence_interval())
    assert found["p_value"] == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("dependence", ["none", "neighbours", "documents", "copies"])
def test_equal_models_are_told_apart_one_time_in_twenty(dependence):
    generator, count, rejected = np.random.default_rng(0), 1000, 0
    for _ in range(600):
        keys, documents, sizes = np.arange(count), np.zeros(count, int), np.ceil(generator.lognormal(4.5, 0.7, count))
        bits = 10 * np.sqrt(sizes) * generator.standard_t(4, count)
        if dependence == "neighbours":
            bits += sizes * signal.lfilter([0.6], [1, -0.8], generator.normal(size=count))
        elif dependence == "documents":
            documents = np.sort(generator.integers(6, size=count))
            bits += sizes * generator.normal(size=6)[documents]
        elif dependence == "copies":
            keys = generator.permutation(count) % 200
            bits, sizes = bits[keys], sizes[keys]
        passages = passages_of(keys, documents, sizes)
        rejected += ratio_test(np.bincount(passages, bits), np.bincount(passages, sizes))["p_value"] < 0.05
    assert stats.binomtest(rejected, 600, 0.05).pvalue > 0.001


def test_the_verdict_is_in_words_and_swapping_the_models_turns_it_round(elmo, model, poor, write, monkeypatch):
    text = write("text", TEXT)
    assert "The first model is better" in elmo("eval", model, text, "--against", poor).out
    assert "The --against model is better" in elmo("eval", poor, text, "--against", model).out
    assert "p = 1.000.\nThe text cannot tell" in elmo("eval", model, text, "--against", model).out
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(TEXT.encode()))))
    piped = elmo("eval", model, "-", "--against", poor, "--json").json
    swapped = Elmo.load(poor).evaluate(TEXT.splitlines(), against=Elmo.load(model))
    assert piped["difference_interval"] == [-end for end in swapped["difference_interval"][::-1]]
    assert piped["p_value"] == swapped["p_value"] < 0.001


def test_copies_are_not_new_evidence(elmo, model, poor, write):
    once, often = (Elmo.load(model).evaluate(f"{TEXT}\n".splitlines() * n, against=poor) for n in (1, 5))
    assert often["difference_interval"] == pytest.approx(once["difference_interval"])
    one_line = write("text", "The cat rests.\nthe cat  rests\n" * 100)
    found = elmo("eval", model, one_line, "--against", poor, "--json").json
    assert (found["difference_interval"], found["p_value"]) == (None, 1)
    assert "too few distinct lines" in elmo("eval", model, one_line, "--against", poor).out


def test_unknown_words_are_refused_unless_both_models_lack_the_same(elmo, model, corpus, write, tmp_path):
    data, first, second = (tmp_path / name for name in ("data", "first", "second"))
    assert elmo("tokenize", corpus, "--unit", "word", "--vocab-size", 20, "-o", data).code == 0
    assert elmo("train", data, "-o", first, *QUICK).code == 0
    assert elmo("train", data, "-o", second, "--seed", 1, "--valid", write("valid", "a cat"), *QUICK).code == 0
    text = write("text", "The a\n\nThe zebra rests\n")
    assert elmo("eval", first, text, "--against", model).refused("of the model lacks 'zebra' (line 3)", "--unit piece")
    assert elmo("eval", model, text, "--against", first).refused("of the --against model lacks 'zebra'")
    assert elmo("eval", first, data, "--against", model).refused("another tokenizer", "raw text")
    assert elmo("tokenize", text, "--tokenizer", first, "-o", tmp_path / "encoded").code == 0
    for other, source in ((second, text), (second, tmp_path / "encoded"), (model, write("known", "The <unk> rests"))):
        alone = elmo("eval", other, source, "--json").json["average"]["bits_per_byte"]
        assert elmo("eval", first, source, "--against", other, "--json").json["other_score"] == pytest.approx(alone)
    run = elmo("eval", second, data, "--against", first, "--json")
    assert run.json["tokens"] == Elmo.load(first).summary["valid_tokens"] and "second was trained on" in run.err


def test_the_other_must_be_a_language_model_and_is_never_overwritten(elmo, model, poor, tagger, write, tmp_path):
    flags, copy = [model, write("text", TEXT), "--against"], shutil.copytree(poor, tmp_path / "copy")
    assert elmo("eval", *flags, tagger.folder).refused("task")
    assert elmo("eval", *flags, tagger.folder / "model").refused("--against: This is a task's copy")
    assert elmo("eval", *flags, copy, "--per-line", copy / "config.json", "--overwrite").refused("config.json")
