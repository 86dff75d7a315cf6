import json
import math
import threading

import numpy as np
import pytest
import torch
from helpers.commands import TINY
from helpers.text import made_up_text
from safetensors.torch import load_file

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain import plan, validation
from elmo_cli.pretrain.batches import Batches
from elmo_cli.pretrain.initialise import count_tokens, initialise
from elmo_cli.pretrain.sampling import Sampler
from elmo_cli.pretrain.schedule import Intensity
from elmo_cli.pretrain.step import Trainer
from elmo_cli.tokens.corpus import CorpusFiles, tokenize
from elmo_cli.tokens.shards import Stream


def config_for(vocab_size, **settings):
    return plan.plan({"steps": 9, **settings}, plan.Situation("piece", vocab_size, 5000, workers=1))


@pytest.fixture(scope="module")
def make_trainer(corpus, tmp_path_factory):
    data = tokenize(CorpusFiles([corpus]), tmp_path_factory.mktemp("data") / "data")
    stream, size = data.streams["train"], data.tokenizer.size

    def make(backend, **settings):
        config = config_for(size, **{"width": 13, "batch_size": 7, "window": 5, "negatives": 50} | settings)
        network, counts = BiLM(config.architecture), count_tokens(stream, size)
        initialise(network, stream, counts, 0, Backend())
        return Trainer(network, stream, counts, np.arange(size), config, backend)

    return make


def assert_same_gradients(first, second, dropout=0):
    for step in range(2):
        for one, other in zip(first.learners, second.learners, strict=True):
            (loss, gradients), (other_loss, others) = one.gradients(step, dropout), other.gradients(step, dropout)
            assert loss == pytest.approx(other_loss, rel=1e-5)
            for a, b in zip(gradients, others, strict=True):
                assert (a.values - b.values).norm() <= 1e-4 * b.values.norm() > 0


@pytest.mark.parametrize("settings", [{"tied": True}, {"tied": False, "layers": 3, "cells": 21}])
def test_a_whole_fused_step_has_the_references_gradients(make_trainer, settings):
    assert_same_gradients(make_trainer(FusedBackend(), **settings), make_trainer(Backend(), **settings), dropout=0.3)


def test_lanes_add_up_to_the_whole_batch(make_trainer):
    assert_same_gradients(make_trainer(FusedBackend(), lanes=3), make_trainer(FusedBackend()))


def test_a_direction_runs_ahead_and_the_other_ends_on_the_same_step(make_trainer, monkeypatch):
    trainer, alone, has_ended = make_trainer(FusedBackend(threads=2)), make_trainer(FusedBackend()), threading.Event()
    real = trainer.learners[1].step
    monkeypatch.setattr(trainer.learners[1], "step", lambda *arguments: has_ended.wait(60) and real(*arguments))

    def is_enough(step):
        """Would stop the late direction at once."""
        if step == 4:
            has_ended.set()
        return has_ended.is_set()

    with trainer.stepping() as take_steps, alone.stepping() as take_one:
        losses = take_steps(0, lambda _: Intensity(), is_enough)
        assert [[loss] for loss in losses] == [take_one(n, lambda _: Intensity(), lambda _: True) for n in range(4)]
    assert all(map(torch.equal, trainer.tensors().values(), alone.tensors().values()))


def test_every_weight_moves_and_the_directions_share_none(make_trainer):
    trainer = make_trainer(FusedBackend(threads=2), tied=False, cells=21)
    before = {name: weight.clone() for name, weight in trainer.network.state_dict().items()}
    with trainer.stepping() as take_steps:
        take_steps(1, lambda _: Intensity(), lambda _: True)
    after = trainer.network.state_dict()
    assert not [name for name in before if torch.equal(before[name], after[name])]
    assert len({weight.data_ptr() for weight in after.values()}) == len(after) == 26
    assert sum(weight.numel() for weight in after.values()) == trainer.network.shape.parameters


@pytest.mark.parametrize("direction", [0, 1])
def test_an_epoch_reads_every_token_once_in_its_direction(direction):
    size = 4 * 16 * 20
    config, ids = config_for(size + 1, batch_size=4, window=16), np.arange(1, size + 1, dtype=np.uint16)
    batches = Batches(Stream([ids[:99], ids[99:]]), np.arange(size + 1), config, direction)
    inputs, targets, keep = (np.concatenate(parts) for parts in zip(*map(batches.at, range(20)), strict=True))
    assert sorted(targets.ravel()) == ids.tolist()
    assert ((targets - inputs) % size == (size - 1 if direction else 1)).all()
    assert not keep[0].any() and (inputs[1:] == targets[:-1])[keep[1:] == 1].all() and keep.mean() > 0.98


def test_the_sampled_denominator_is_unbiased():
    random = np.random.default_rng(0)
    counts = 10**5 // np.arange(1, 501)
    sampler, terms = Sampler(counts, 60), counts * random.uniform(0.5, 2, 500)
    samples = [sampler.draw(random) for _ in range(3000)]
    assert {len(sample.ids) for sample in samples} == {60}
    estimates = [(terms[sample.ids] * np.exp(sample.log_weight)).sum() for sample in samples]
    assert np.mean(estimates) == pytest.approx(terms.sum(), abs=4 * np.std(estimates) / 3000**0.5)


def test_held_out_text_is_apart_and_none_is_lost(write, tmp_path):
    text = "".join(f"a{line} b{line} c{line}\n" for line in range(9000))
    data = tokenize(CorpusFiles([write("text", text)]), tmp_path / "data", unit="word")
    stream, passages = validation.separate(data)
    trained = data.tokenizer.decode(np.maximum(stream.read(1, len(stream)), 0).tolist()).splitlines()
    held = [line for ids in passages for line in data.tokenizer.decode(ids[1:].tolist()).splitlines()]
    assert sorted(trained + held) == sorted(text.splitlines())
    assert len(held) == pytest.approx(450, abs=5) and len(passages) > 1


def test_it_learns_the_language_nearly_to_its_entropy(elmo, write, tmp_path):
    """A line is one of 10 * 9 * 6 * 5 equally likely ones. Forgetting its noun would cost 29% more."""
    model, corpus = tmp_path / "model", write("corpus", made_up_text(4000))
    flags = ["--unit", "word", "--steps", 300, "--batch-size", 16, "--set", "width=32", "--set", "vector_size=0"]
    assert elmo("train", corpus, *flags, "-o", model).code == 0
    scores = elmo("eval", model, write("text", made_up_text(200, seed=3)), "--json").json
    for direction in ("forward", "backward"):
        assert 0.99 < scores[direction]["loss"] / 200 / math.log(2700) < 1.15


def test_the_summary_agrees_with_eval_and_the_best_weights_are_kept(elmo, write, tmp_path):
    """Validation text that contradicts the corpus gets worse as training goes on."""
    corpus, valid = write("train", "a b c d\n" * 300), write("valid", "d c b a\n" * 20)
    run = elmo(
        "train",
        corpus,
        "--valid",
        valid,
        "--steps",
        60,
        "-o",
        tmp_path / "m",
        "--json",
        "--set",
        "validations=6",
        *TINY,
    )
    rows = [json.loads(line) for line in (tmp_path / "m/metrics.jsonl").read_text().splitlines()]
    best = min(rows, key=lambda row: row["valid_perplexity"])
    assert [row["step"] for row in rows] == [10, 20, 30, 40, 50, 60] and run.json["best_step"] == best["step"] < 60
    scored = elmo("eval", tmp_path / "m", valid, "--json").json["average"]["word_perplexity"]
    assert run.json["valid_perplexity"] == pytest.approx(scored, 1e-6) == pytest.approx(best["valid_perplexity"], 0.05)
    assert (run.json["steps"], run.json["tokens"]) == (60, 60 * 8 * 12)
    assert run.json["parameters"] == sum(w.numel() for w in load_file(tmp_path / "m/weights.safetensors").values())
    assert run.err.startswith("Plan:") and "\x1b" not in run.err


@pytest.mark.parametrize(
    "flags",
    [
        "--set layers=1 --set layer_norm=false",
        "--set layers=5 --set residual=false --set lanes=2 --threads 4",
        "--set cells=40 --set cell_clip=3 --set projection_clip=3",
        "--backend reference --precision bf16",
        "--precision bf16 --set negatives=0",
    ],
)
def test_variants_of_the_model_learn(elmo, corpus, tmp_path, flags):
    summary = elmo("train", corpus, "--steps", 150, "-o", tmp_path / "m", "--json", *TINY, *flags.split()).json
    assert summary["valid_token_perplexity"] < 7  # word frequencies alone give about 20


@pytest.mark.parametrize("text", ["a", "a b c\n" * 3, "ab" * 400])
def test_a_tiny_corpus_trains_with_no_flags(elmo, write, tmp_path, text):
    run = elmo("train", write("text", text), "-o", tmp_path / "m", "--json")
    assert math.isfinite(run.json["valid_token_perplexity"]) and "more minutes cannot help" in run.err


def test_from_adapts_a_model_and_leaves_it_untouched(elmo, model, write, tmp_path):
    text = write("other", made_up_text(200, seed=9).replace("rests", "źle"))
    before = {path: path.read_bytes() for path in model.rglob("*") if path.is_file()}
    assert elmo("train", text, "--from", model, "--steps", 40, "-o", tmp_path / "new", "--json").json["steps"] == 40
    old, new = (elmo("eval", folder, text, "--json").json["average"]["loss"] for folder in (model, tmp_path / "new"))
    assert new < 0.8 * old
    assert (tmp_path / "new/tokenizer.model").read_bytes() == before[model / "tokenizer.model"]
    assert before == {path: path.read_bytes() for path in before}
    assert elmo("train", text, "--from", model, "--set", "width=8", "-o", tmp_path / "x").refused("width=24")
    assert elmo("train", text, "--from", model, "-o", model, "--overwrite").refused("would delete")
