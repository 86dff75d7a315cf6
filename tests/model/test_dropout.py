import numpy as np
import pytest
import torch

from elmo_cli.model.dropout import drop_units


@pytest.mark.parametrize("rate", [0, 0.25, 0.5])
def test_dropout_zeroes_its_rate_and_keeps_the_mean(rate):
    dropped, again = (drop_units(torch.ones(401, 99), rate, np.random.default_rng(0)) for _ in range(2))
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.01)  # four standard errors
    assert dropped[dropped != 0].unique().tolist() == pytest.approx([1 / (1 - rate)])
    assert torch.equal(dropped, again)
