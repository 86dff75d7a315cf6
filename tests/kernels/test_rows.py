"""The kernels that add to a table's rows. Those have 19 numbers: whole vectors on any CPU, and some left over."""

import numpy as np
import pytest
import torch

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.kernels.cpu.skip_gram import skip_gram


@pytest.mark.parametrize("backend", [Backend(), FusedBackend()], ids=str)
def test_rows_are_scaled_and_added_to_their_targets(backend):
    out, rows = np.ones((2, 2, 19), np.float32), torch.arange(4 * 19.0).view(4, 19)
    backend.add_rows(out, 1, np.array([1, -1, 1, 0]), rows, np.array([0.5, 1, 0.5, 2], np.float32))
    assert (out[:, 0] == 1).all()
    assert out[:, 1].tolist() == [(1 + 2 * rows[3]).tolist(), (1 + (rows[0] + rows[2]) / 2).tolist()]


def test_skip_gram_takes_a_step_down_the_gradient_of_the_logistic_loss():
    table, contexts = (torch.randn(9, 19, generator=torch.Generator().manual_seed(n)).requires_grad_() for n in (0, 1))
    rows, targets = np.array([0, 1, 2, 5, 7], np.int32), np.array([[[3, 0, 8], [1, 2, 4]]], np.int32)
    logits = contexts[targets[0]] @ table[rows[2:]].mean(0)
    (-torch.nn.functional.logsigmoid(logits * torch.tensor([1, -1, -1])).sum()).backward()
    found = [weight.detach().numpy().copy() for weight in (table, contexts)]
    word, starts = np.array([1], np.int32), np.array([0, 2, 5])
    skip_gram(word, targets, starts, rows, *found, np.float32(0.1), np.empty((2, 19), np.float32))
    assert np.allclose(found[0], (table - 0.1 * 3 * table.grad).detach(), atol=1e-5)  # each row gets the whole gradient
    assert np.allclose(found[1], (contexts - 0.1 * contexts.grad).detach(), atol=1e-5)
