"""The GPU path: on a GPU if there is one, and otherwise under Triton's interpreter, and compiled ahead of time."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from random_layers import assert_near, random_layer, results_and_gradients

from elmo_cli.kernels import check
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.cuda.backend import TritonBackend, triton_works
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain import plan
from elmo_cli.pretrain.step import Trainer
from elmo_cli.tokens.shards import Stream

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are defined
pytest.importorskip("triton")

COMPILED = """
import triton
from triton.backends.compiler import GPUTarget
from elmo_cli.kernels.cuda import triton_cell
LOW = "from_input", "from_state", "cell_out", "d_cell_out", "d_from_input", "d_from_state"
CASES = (80, "*fp32", 33, False), (80, "*bf16", 512, True), (90, "*bf16", 4096, True)
for architecture, low, cells, normalised in CASES:
    constants = triton_cell.options(cells, normalised)
    options = {"num_warps": constants.pop("num_warps")}
    for kernel in (triton_cell.forward, triton_cell.backward):
        types = {name: low if name in LOW else "*fp32" for name in kernel.arg_names}
        types |= {"clip": "fp32"} | dict.fromkeys(constants, "constexpr")
        source = triton.compiler.ASTSource(kernel, types, constants)
        compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
        assert compiled.asm["cubin"].startswith(b"\\x7fELF") and f".target sm_{architecture}" in compiled.asm["ptx"]
"""


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("cells", "width", "sizes", "layer_norm", "clips"),
    [
        (33, 33, [1], True, (0, 0)),
        (33, 33, [3, 3, 3], False, (0, 0)),
        (64, 64, [4, 2, 2, 1], True, (0, 0)),
        (40, 17, [3, 3, 1], True, (0, 0)),
        (40, 17, [3, 3], True, (0.5, 0.25)),
    ],
)
def test_triton_equals_reference_in_outputs_state_and_every_gradient(precision, cells, width, sizes, layer_norm, clips):
    if precision == "bf16" and any(clips):
        clips = (50, 25)  # rounding would carry some values across a clip, where the gradient jumps
    torch.manual_seed(0)
    tensors, keep = random_layer(7, cells, width, sizes, layer_norm), torch.arange(sum(sizes)) % 5 != 3
    expected = results_and_gradients(Backend(), tensors, sizes, torch.float64, keep, clips)
    moved = {name: tensor.to(DEVICE) for name, tensor in tensors.items()}
    for _ in range(3 if DEVICE == "cuda" else 1):  # plainly, recorded and replayed
        found = results_and_gradients(
            TritonBackend(precision, DEVICE, is_checked=False), moved, sizes, torch.float32, keep.to(DEVICE), clips
        )
        assert_near([tensor.cpu() for tensor in found], expected, precision)


def test_it_checks_itself_and_gives_way_if_it_differs(monkeypatch, caplog):
    from elmo_cli.kernels.cuda import loop

    backend, real, sizes = TritonBackend("fp32", DEVICE), loop.recurrence, [2, 2]
    assert triton_works(backend, True, check.Shape()) and not caplog.text
    monkeypatch.setattr(loop, "recurrence", lambda x, *rest: real(x + 1, *rest))
    tensors, keep = (
        {name: tensor.to(DEVICE) for name, tensor in random_layer(7, 13, 13, sizes).items()},
        torch.ones(4).to(DEVICE),
    )
    found, expected = (results_and_gradients(b, tensors, sizes, torch.float32, keep) for b in (backend, Backend()))
    assert "differ" in caplog.text and all(map(torch.equal, found, expected))


def test_the_check_notices_a_missing_clip(monkeypatch):
    from elmo_cli.kernels.cuda import loop

    backend, shape, real = TritonBackend("bf16", DEVICE), check.Shape(5, False, True, True), loop.recurrence
    assert triton_works(backend, False, shape)
    for off in ({"cell_clip": 0}, {"projection_clip": 0}):
        monkeypatch.setattr(loop, "recurrence", lambda x, cell, *rest, off=off: real(x, cell._replace(**off), *rest))
        assert not triton_works.__wrapped__(backend, False, shape)


def test_all_that_processes_exchange_lies_on_the_device():
    """NCCL takes nothing else. The meta device stands in for a GPU."""
    config, ids = plan.plan({"steps": 1}, plan.Situation("word", 9, 99, 1)), np.arange(9)
    network = BiLM(config.architecture).to("meta")
    trainer = Trainer(network, Stream([ids.astype(np.uint16)]), ids + 1, ids, config, Backend(device="meta"))
    assert {tensor.device.type for tensor in trainer.tensors().values()} == {"meta"}


def test_the_kernels_compile_for_ampere_and_hopper(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", COMPILED]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(DEVICE == "cuda", reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused(elmo, corpus, tmp_path):
    assert elmo("train", corpus, "-o", tmp_path / "m", "--device", "cuda").refused("no such GPU", "--device cpu")
    assert not list(tmp_path.iterdir())
