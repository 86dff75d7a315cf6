"""Damaged weights, and a model's fingerprint."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from helpers.labelled import as_conll, tagged

from elmo_cli.model.folder import is_same_model, load_model, save_model

MODELS = Path(__file__).parents[1] / "samples/0.1.0/models"
FINGERPRINTS = {
    "pieces": "7c15d5f3c36c56dd-22448f88",
    "words": "cf038e4cbfab044b-65c524a3",
    "characters": "cf038e4cbfab044b-6459aa04",
    "zero": "b270ea5dc5e44f00-e891f37f",
    "warm": "b270ea5dc5e44f00-31a85b81",
}


@pytest.mark.parametrize("name", ["head.safetensors", "model/weights.safetensors"])
def test_weights_whose_middle_is_zeroed_are_refused(elmo, write, tmp_path, name):
    task, text = tmp_path / "task", write("a.conll", as_conll(tagged(20)))
    assert elmo("fit", MODELS / "words", text, "--task", "tag", "--epochs", 1, "--out", task).code == 0
    content = (task / name).read_bytes()
    middle = len(content) // 2
    (task / name).write_bytes(content[:middle] + bytes(4096) + content[middle + 4096 :])
    assert elmo("predict", task, text).refused(task / name, "damaged", "checksum")


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_a_fingerprint_is_the_same_in_every_release_and_every_copy(name, tmp_path):
    """Tasks store it, so these values must never change."""
    save_model(tmp_path, model := load_model(MODELS / name))
    assert model.fingerprint == load_model(tmp_path).fingerprint == FINGERPRINTS[name]


@pytest.mark.parametrize("name", ["pieces", "warm"])
def test_a_fingerprint_depends_on_every_tensor(name):
    model = load_model(MODELS / name)
    seen = {model.fingerprint}
    for tensor in (tensors := model.network.state_dict()).values():
        tensor[(-1,) * tensor.ndim] += 1e-3
        seen.add(model.fingerprint)
    assert len(seen) == len(tensors) + 1


def test_a_fingerprint_depends_on_the_tokenizer_and_on_settings_that_change_vectors():
    model = load_model(MODELS / "characters")

    def with_setting(**change):
        return dataclasses.replace(model, config=dataclasses.replace(model.config, **change))

    changes = {
        "residual": False,
        "cell_clip": 3.0,
        "projection_clip": 3.0,
        "letter_activation": "tanh",
        "word_places": 9,
    }
    assert not any(is_same_model(model, with_setting(**{key: value})) for key, value in changes.items())
    pieces = load_model(MODELS / "pieces")
    assert not is_same_model(pieces, dataclasses.replace(pieces, tokenizer=model.tokenizer))
    assert is_same_model(model, with_setting(dropout=0.5))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer.model", "weights.safetensors"])
def test_a_model_reads_nothing_outside_its_folder(elmo, model, corpus, tmp_path, name):
    path = shutil.copytree(model, tmp_path / "copy") / name
    path.unlink()
    path.symlink_to(model / name)
    assert elmo("eval", path.parent, corpus).refused(name, "leads out of its folder")


@pytest.mark.parametrize(
    "change", [{"layers": 10**9}, {"cells": 2**62}, {"encoder": "characters", "highways": 10**9}, {"version": [1]}]
)
def test_a_strangers_sizes_are_checked_before_anything_is_built(elmo, model, corpus, tmp_path, change):
    path = shutil.copytree(model, tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert elmo("eval", path.parent, corpus).refused("copy")


def test_weights_that_are_not_numbers_give_no_vectors(elmo, model, corpus, tmp_path):
    path = shutil.copytree(model, tmp_path / "copy") / "weights.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    tensors["backward_lm.layers.1.bias"][3] = np.nan
    safetensors.torch.save_file(tensors, path)
    assert elmo("embed", path.parent, corpus, "-o", tmp_path / "x.npy").refused("not finite")
