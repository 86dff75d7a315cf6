import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from random_layers import assert_near, random_layer, results_and_gradients

from elmo_cli.errors import ElmoError
from elmo_cli.kernels import choose
from elmo_cli.kernels.backend import PRECISIONS, Backend
from elmo_cli.kernels.cpu import fused, machine, packing, softmax
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.kernels.reference import Cell

BOTH = [Backend(), FusedBackend()]


@pytest.fixture(autouse=True)
def poisoned_buffers(monkeypatch):
    """Fresh buffers are full of NaN, so that reading what was never written shows."""
    real = packing.aligned

    def poisoned(*shape, kind="float"):
        array = real(*shape, kind=kind)
        if isinstance(array, np.ndarray):
            array.view(np.int32)[:] = -1
        return array

    for module in (packing, fused):
        monkeypatch.setattr(module, "aligned", poisoned)
    torch.manual_seed(0)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("layer_norm", [True, False])
@pytest.mark.parametrize(
    ("inputs", "cells", "width", "sizes"),
    [(5, 33, 33, [1]), (33, 33, 33, [1] * 9), (7, 40, 17, [11, 11, 6, 6, 1]), (300, 70, 70, [133, 130, 2])],
)
def test_fused_equals_reference_in_outputs_state_and_every_gradient(precision, layer_norm, inputs, cells, width, sizes):
    tensors, keep = random_layer(inputs, cells, width, sizes, layer_norm), torch.arange(sum(sizes)) % 5 != 3
    expected = results_and_gradients(Backend(), tensors, sizes, torch.float64, keep)
    assert_near(
        results_and_gradients(FusedBackend(precision), tensors, sizes, torch.float32, keep), expected, precision
    )


def test_clipping_is_active_and_equal():
    sizes, clips = [6, 6, 4, 4], (0.5, 0.25)
    tensors, keep = random_layer(9, 40, 17, sizes), torch.ones(sum(sizes))
    expected = results_and_gradients(Backend(), tensors, sizes, torch.float64, keep, clips)
    assert (expected[2].abs().max(), expected[0].abs().max()) == clips
    assert_near(results_and_gradients(FusedBackend(), tensors, sizes, torch.float32, keep, clips), expected, "fp32")


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("backend", BOTH)
@pytest.mark.parametrize("projection", [0, 5])
def test_without_layer_norm_the_cell_is_torchs_lstm(backend, projection):
    lstm, lengths = torch.nn.LSTM(7, 13, proj_size=projection), [6, 4, 4, 1]
    packed = torch.nn.utils.rnn.pack_sequence([torch.randn(length, 7) for length in lengths])
    h, c = torch.randn(1, 4, projection or 13), torch.randn(1, 4, 13)
    expected, (h_last, c_last) = lstm(packed, (h, c))
    weights = lstm.weight_ih_l0.T, lstm.weight_hh_l0.T, lstm.bias_ih_l0 + lstm.bias_hh_l0
    cell = Cell(*weights, projection=lstm.weight_hr_l0.T if projection else None)
    out, state = backend.recurrence(packed.data, cell, (h[0], c[0]), packed.batch_sizes.tolist())
    assert_near([out, *state], [expected.data, h_last[0], c_last[0]], "fp32")


@pytest.mark.parametrize("backend", BOTH)
def test_one_step_equals_hand_arithmetic(backend):
    # Before layer norm the gates are (3, 1), (0, 4), (10, 30) and (7, 1). Standardised, each on
    # its own, they are (1, -1), (-1, 1), (-1, 1) and (1, -1), up to epsilon. Then times 2, plus 0.5.
    cell = Cell(
        input_weight=torch.tensor([[1.0, 0, 0, 2, 5, 15, 3, 0]]),
        recurrent_weight=torch.tensor([[1.0, 1, 0, 0, 0, 0, 1, 1], [9, 9, 9, 0, 9, 0, 9, 0]]),
        bias=torch.full((8,), 0.5),
        gain=torch.full((8,), 2.0),
    )
    _, (h, c) = backend.recurrence(
        torch.tensor([[2.0]]), cell, (torch.tensor([[1.0, 0]]), torch.tensor([[1.0, -2]])), [1]
    )
    high, low = 1 / (1 + math.exp(-2.5)), 1 / (1 + math.exp(1.5))
    cells = [low * 1 + high * math.tanh(-1.5), high * -2 + low * math.tanh(2.5)]
    assert c[0].tolist() == pytest.approx(cells, abs=1e-5)
    assert h[0].tolist() == pytest.approx([high * math.tanh(cells[0]), low * math.tanh(cells[1])], abs=1e-5)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("rows", "vocabulary"), [(1, 2), (37, 1001), (300, 5003)])
@pytest.mark.parametrize("offset", [0, -200])
def test_fused_loss_equals_cross_entropy(precision, rows, vocabulary, offset):
    tensors = [torch.randn(rows, 19) / 4, torch.randn(vocabulary, 19), torch.randn(vocabulary) + offset]
    targets = torch.randint(vocabulary, (rows,))
    x, weight, bias = wide = [tensor.double().requires_grad_() for tensor in tensors]
    expected = torch.nn.functional.cross_entropy(x @ weight.T + bias, targets, reduction="sum")
    x, weight, bias = narrow = [tensor.requires_grad_() for tensor in tensors]
    logits = (x * weight[targets]).sum(1) + bias[targets]
    found = FusedBackend(precision).total_log_partition(x, weight, bias, logits, targets) - logits.sum()
    # An fp32 logit near 200 is itself only good to 1e-5, so there int16's tolerance applies to it.
    bound = "int16" if offset and precision == "fp32" else precision
    assert_near([found, *torch.autograd.grad(found, narrow)], [expected, *torch.autograd.grad(expected, wide)], bound)


@torch.no_grad()
def test_scores_are_summed_over_blocks_of_a_large_vocabulary_and_follow_a_change_of_weights():
    x, weight, bias = torch.randn(101, 19), torch.nn.Parameter(torch.randn(2051, 19)), torch.linspace(-9, 9, 2051)
    targets = torch.tensor([0, 1023, 1024, 2050, *torch.randint(2051, (97,))])
    for _ in range(2):
        logits = x.double() @ weight.neg_().double().T + bias
        found = FusedBackend().log_partition(x, weight, bias, logits[range(101), targets].float(), targets)
        assert_near([found], [logits.logsumexp(1)], "fp32")


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_value_that_is_not_finite_surfaces(precision, poison):
    tensors, backend = random_layer(8, 16, 16, [2, 2]), FusedBackend(precision)
    tensors["x"][1, 3] = poison
    out = results_and_gradients(backend, tensors, [2, 2], torch.float32, torch.ones(4), clips=(3, 0))[0]
    assert out.isnan().all(1).tolist() == [False, True, False, True]
    scores = backend.log_partition(out, torch.randn(40, 16), torch.zeros(40), torch.zeros(4), torch.full((4,), -1))
    assert scores.isnan().tolist() == [False, True, False, True]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_product_row_does_not_depend_on_the_others(precision):
    a, b, backend = torch.randn(139, 601), torch.randn(601, 45), FusedBackend(precision)
    assert torch.equal(backend.matmul(a, b), torch.cat([backend.matmul(row, b) for row in a.split(1)]))


@pytest.mark.parametrize("scale", [0, 1e-12, 1, 1e12])
@pytest.mark.parametrize("length", [1, 2, 5000])
def test_int16_sums_cannot_overflow(scale, length):
    a, b = torch.full((5, length), float(scale)), -torch.ones(length, 3)
    assert_near([FusedBackend("int16").matmul(a, b)], [a.double() @ b.double()], "int16")


@pytest.mark.parametrize("length", [1, 3, 4, 5, 1500])
def test_int8_is_exact_on_whole_numbers_up_to_127(length):
    a, b = (
        torch.randint(-127, 128, shape, generator=torch.Generator().manual_seed(0))
        for shape in ((9, length), (length, 37))
    )
    a[:, 0], b[0], a[0], b[:, 0] = 127, -127, -127, -127
    assert_near([FusedBackend("int8").matmul(a.float(), b.float())], [(a @ b).double()], "fp32")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_batch_of_no_rows_gives_the_weights_no_gradient(precision):
    backend, weight = FusedBackend(precision), torch.randn(5, 33, requires_grad=True)
    backend.linear(torch.ones(0, 5, requires_grad=True), weight).sum().backward()
    gradients = results_and_gradients(backend, random_layer(5, 9, 7, [0]), [0], torch.float32, torch.ones(0))
    assert not any(gradient.any() for gradient in (weight.grad, *gradients))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_float64_is_refused_on_either_side_of_a_product(is_transposed):
    single = torch.ones(64, 64)
    double = single.double().T if is_transposed else single.double()
    for operands in ((single, double), (double, single)):
        with pytest.raises(TypeError, match="only float32"):
            FusedBackend().matmul(*operands)


def test_a_kernel_that_runs_out_of_memory_says_so():
    vast = np.broadcast_to(np.ones(8, np.float32), (1 << 55, 8))
    with pytest.raises(MemoryError):
        fused.add_product(vast, np.ones((8, 1), np.float32), np.ones((1, 1), np.float32), False, "fp32")


def test_broken_kernels_fall_back_with_a_notice(monkeypatch, caplog):
    choose.compare_once.cache_clear()
    monkeypatch.setattr(softmax, "partition", lambda *arguments: arguments[5].fill(1))
    assert choose.choose_backend().name == "reference"
    assert "differ from the reference" in caplog.text


@pytest.mark.parametrize(
    "breakage",
    [
        "import sys; sys.modules['llvmlite'] = None",
        "import os, llvmlite.binding as llvm; llvm.check_jit_execution = lambda: os.close(-1)",
    ],
    ids=["absent", "forbidden"],
)
def test_missing_llvm_falls_back_with_a_notice(breakage):
    script = f"{breakage}; from elmo_cli.kernels import choose, paths"
    script += "; print(choose.choose_backend().name, paths.chain.__name__.split('.')[-1])"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "reference numpy_chain\n" and "slower reference backend" in done.stderr


@pytest.mark.parametrize("device", ["cuda:99", "tpu", "cuda:x"])
def test_an_absent_device_is_refused(device):
    with pytest.raises(ElmoError, match=device):
        choose.choose_backend(device=device)


@pytest.mark.parametrize(("found", "features"), [([], "+neon"), (["ASIMDHP", "ASIMDDP"], "+neon,+dotprod")])
def test_arm_features_come_from_the_system_where_llvm_reports_none(monkeypatch, found, features):
    monkeypatch.setattr(np, "show_config", lambda mode: {"SIMD Extensions": {"baseline": ["ASIMD"], "found": found}})
    monkeypatch.setattr(machine.llvm, "get_host_cpu_features", lambda: SimpleNamespace(flatten=str))
    assert machine.host_features() == features
