"""What holds for every kind of token encoder, on the stored sample of each."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import elmo_cli
from elmo_cli import Elmo

MODELS = Path(__file__).parents[1] / "samples/0.1.0/models"
KINDS = ["pieces", "words", "characters", "zero"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_config_counts_the_parameters_that_the_network_has(kind):
    network = Elmo.load(MODELS / kind).model.network
    assert network.shape.parameters == sum(weight.numel() for weight in network.parameters())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fused", [False, True])
def test_vectors_follow_an_optimizer_step(kind, fused):
    """A fused step does not raise a tensor's version. A copy of the model has no cached weights or words."""
    elmo = Elmo.load(MODELS / kind)
    before, weights = elmo.embed(["a cat"])[0], list(elmo.model.network.parameters())
    for weight in weights:
        weight.grad = torch.randn(weight.shape, generator=torch.Generator().manual_seed(0))
    torch.optim.Adam(weights, 0.1, fused=fused).step()
    after = elmo.embed(["a cat"])[0]
    np.testing.assert_array_equal(after, Elmo(copy.deepcopy(elmo.model), elmo.backend).embed(["a cat"])[0])
    assert np.abs(after - before).max() > 0.01


@pytest.mark.parametrize("kind", ["pieces", "words", "characters"])
def test_composed_and_decomposed_accents_give_the_same_vectors(kind):
    np.testing.assert_array_equal(*Elmo.load(MODELS / kind).embed([["caf\u00e9"], ["cafe\u0301"]]))


@pytest.mark.parametrize("kind", ["pieces", "words", "characters"])
def test_a_prompt_is_embedded_as_the_start_of_a_training_line(kind):
    elmo = Elmo.load(MODELS / kind)
    tokenizer, lm, ids = elmo.model.tokenizer, elmo.model.network.forward_lm, [5, 3, 4]
    found = lm.token_encoder.embed_prompt(lm.token_weights, tokenizer.decode(ids).split(), ids, elmo.backend)
    torch.testing.assert_close(found, lm.tokens(torch.tensor([0, *ids]), elmo.backend))  # 0 is the boundary token


def test_only_the_config_and_the_model_ask_for_the_kind_of_encoder():
    package, asks = Path(elmo_cli.__file__).parent, re.compile(r"""encoder\W{0,2} [!=]= |\.imported\b""")
    found = {
        path.relative_to(package).parts[0] for path in package.rglob("*.py") if asks.search(path.read_text("utf-8"))
    }
    assert found <= {"config.py", "model"}
