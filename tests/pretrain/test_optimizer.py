"""Each update rule against torch's optimizers or its definition in float64. 19 numbers fill a vector, and more."""

import numpy as np
import pytest
import torch

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.pretrain.optimizer import Adam, Gradient, RowRms, Whitened

both_backends = pytest.mark.parametrize("backend", [Backend(), FusedBackend()], ids=str)


def draws(count, *shape):
    return torch.randn(count, *shape, generator=torch.Generator().manual_seed(0))


@both_backends
def test_adam_is_torchs(backend):
    weight, *gradients = draws(9, 19)
    expected = torch.nn.Parameter(weight.clone())
    rule, optimizer = Adam(weight, 0.1, backend), torch.optim.Adam([expected], lr=0.1)
    for step, gradient in enumerate(gradients):
        expected.grad = gradient / (step + 1)
        optimizer.step()
        rule.update(Gradient(gradient), step, 0.1, clip=1 / (step + 1))
    torch.testing.assert_close(weight, expected.data)


@both_backends
def test_a_tables_rows_are_scaled_by_their_own_history_and_all_decay(backend):
    weight, *gradients = draws(21, 6, 19)
    rule, expected, squares = RowRms(weight, 0.1, 0.05, backend), weight.double().numpy(), np.zeros((6, 1))
    for step, gradient in enumerate(gradients):
        rows, dense = torch.tensor([step % 3, 4]), np.zeros((6, 19))  # rows 3 and 5 are never used
        dense[rows] = gradient[rows] / (step + 1)
        squares = 0.999 * squares + 0.001 * (dense**2).mean(1, keepdims=True)
        expected *= 0.995**16 if step in (0, 16) else 1
        expected -= 0.1 * dense / (np.sqrt(squares / (1 - 0.999 ** (step + 1))) + 1e-8)
        rule.update(Gradient(gradient[rows], rows), step, 0.1, clip=1 / (step + 1))
    np.testing.assert_allclose(weight, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(4, 12), (12, 4)])
def test_a_matrixs_first_update_is_its_gradient_with_equal_singular_values(shape):
    weight, gradient = draws(2, *shape)
    left, _, right = np.linalg.svd(gradient.double().numpy(), full_matrices=False)
    rms = np.sqrt(np.mean((left @ right) ** 2, axis=np.argmin(weight.shape), keepdims=True))
    expected = 0.95 * weight.numpy() - 0.1 * 0.2 * left @ right / rms
    Whitened(weight, 0.1, 0.5, Backend()).update(Gradient(gradient), 0, 0.1)
    np.testing.assert_allclose(weight, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 19), (19, 5)])
def test_the_kernel_whitens_as_torch_does_and_marks_the_weight_as_changed(shape):
    weight, *gradients = draws(9, *shape)
    plain, fused = (Whitened(weight.clone(), 0.1, 0.5, backend) for backend in (Backend(), FusedBackend()))
    for step, gradient in enumerate(gradients):
        version = fused.weight._version
        for rule in (plain, fused):
            rule.update(Gradient(gradient.clone()), step, 0.1, clip=1 / (step + 1))
        assert fused.weight._version > version
    torch.testing.assert_close(fused.weight, plain.weight)


def test_the_gram_matrix_keeps_its_small_eigenvalues_in_bf16():
    weight, gradient = draws(2, 4, 12)
    gradient = gradient[:1] + 0.01 * gradient  # rows that are nearly the same
    exact = gradient.double().numpy() * (1 - 0.95**2)  # Nesterov's momentum, after one step
    rule = Whitened(weight, 0.1, 0, Backend("bf16"))
    rule.update(Gradient(gradient), 0, 0.1)
    found, expected = np.linalg.eigvalsh(rule.state["spread"].double().numpy()), np.linalg.eigvalsh(exact @ exact.T / 2)
    np.testing.assert_allclose(found, expected, rtol=0.01)
