import numpy as np
import pytest
import torch

from elmo_cli import ElmoError, ScalarMix


def _mix(**options):
    mix = ScalarMix(2, **options)
    mix.load_state_dict({"scalars": torch.tensor([0.0, np.log(3)], dtype=torch.float32), "gamma": torch.tensor(2.0)})
    return mix


def test_the_mix_is_the_papers_formula():
    stack = torch.tensor([[[4.0, 8.0], [0.0, -4.0]]])
    torch.testing.assert_close(_mix()(stack), torch.tensor([[2.0, -2.0]]))
    torch.testing.assert_close(_mix()(list(stack.unbind(1))), torch.tensor([[2.0, -2.0]]))
    torch.testing.assert_close(ScalarMix(2)(stack), torch.tensor([[2.0, 2.0]]))
    assert _mix(penalty=4).penalty().item() == pytest.approx(2 * np.log(3) ** 2)
    with pytest.raises(ElmoError, match="of 3 layers"):
        ScalarMix(3)(stack)


def test_layer_norm_is_of_each_word_alone():
    stack = torch.tensor([[[4.0, 8.0], [0.0, -4.0]], [[900.0, 0.0], [7.0, 1.0]]])
    torch.testing.assert_close(_mix(layer_norm=True)(stack), torch.tensor([[1.0, -1.0], [2.0, -2.0]]))


def test_dropout_is_only_for_training():
    mix, stack = ScalarMix(2, dropout=0.5), torch.ones(200, 2, 8)
    assert set(mix(stack).unique().tolist()) == {0, 2} and (mix.eval()(stack) == 1).all()
