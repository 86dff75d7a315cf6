"""The kernels as other CPUs compile them. Run as a script, this file checks one instruction set."""

import functools
import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from random_layers import assert_near, random_layer, results_and_gradients

from elmo_cli.kernels.backend import PRECISIONS, Backend
from elmo_cli.kernels.cpu import machine
from elmo_cli.kernels.cpu.fused import FusedBackend, matmul
from elmo_cli.kernels.cpu.tile import INT7
from elmo_cli.kernels.reference import Cell

AVX2, AVX512 = "+avx2,+fma", "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512dq"
SETS = {"SSE2": "+sse2", "AVX2": AVX2, "AVX-VNNI": f"{AVX2},+avxvnni", "AVX-512": AVX512, "NEON": "+neon"}


@functools.cache
def checked_digest():
    """Compares each precision with the reference. Returns a hash of the outputs that should not depend on the CPU."""
    digest, sizes, random = hashlib.sha256(), [133, 130, 15, 7, 2], np.random.default_rng(0)
    shapes = {name: tensor.shape for name, tensor in random_layer(601, 37, 21, sizes).items()}
    tensors = {name: torch.from_numpy(random.random(shape, np.float32) - 0.5) for name, shape in shapes.items()}
    keep, skip = torch.arange(sum(sizes)) % 5 != 3, torch.arange(sum(sizes))

    def results(backend, dtype):
        layer = results_and_gradients(backend, tensors, sizes, dtype, keep)
        x, weight = (tensors["x"][:, part].to(dtype).requires_grad_() for part in (slice(19), slice(19, 38)))
        total = backend.total_log_partition(x, weight, weight[:, 0], x[:, 0], skip)
        return [*layer, total, *torch.autograd.grad(total, [x, weight])]

    expected = results(Backend(), torch.float64)
    for precision in PRECISIONS:
        assert_near(results(FusedBackend(precision), torch.float32), expected, precision)
        with torch.no_grad():
            cell = Cell(*(tensors[name] for name in Cell._fields[:5]))
            out, _ = FusedBackend(precision).recurrence(
                tensors["x"], cell, (tensors["h"], tensors["c"]), sizes, keep.float()
            )
        assert_near([out], expected[:1], precision)
        digest.update(b"" if precision == "bf16" else out.numpy().tobytes())
    for length in (1, 7, 8, 9, 127, 128, 300) if INT7 else ():  # equal entries give the largest sums and pairs
        a, b = torch.tensor([[1.0], [-1]]).repeat(1, length), torch.tensor([[1.0, -1]]).repeat(length, 1)
        assert_near([matmul(a, b, "int7")], [a @ b], "int8")
    return digest.hexdigest()


@pytest.mark.parametrize("name", SETS)
def test_each_instruction_set_equals_the_reference_and_gives_the_same_vectors(name):
    if not set(SETS[name].split(",")) <= set(machine.host_features().split(",")):
        pytest.skip(f"this CPU has no {name}")
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": SETS[name]}
    environment["PYTHONMALLOC"] = "debug"  # fills what kernels allocate with nonsense, and checks its ends
    done = subprocess.run([sys.executable, __file__], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.split()[0] == checked_digest() or name == "SSE2"  # which rounds a product before it adds it


FOR_ARM = """
import numpy as np
from llvmlite import binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
llvm.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
from elmo_cli.kernels.cpu import machine, packing
def print_assembly(source, name):
    print((target := machine.target()).emit_assembly(machine.optimised(source, target)))
    raise SystemExit
machine.compile_function = print_assembly
packing.as_left(np.ones((1, 1), np.float32), "int8")
"""


def test_an_arm_core_is_not_given_the_sve_that_its_name_implies():
    environment = os.environ | {"NUMBA_CPU_NAME": "cortex-x2", "NUMBA_CPU_FEATURES": "+neon,+dotprod"}
    assembly = subprocess.check_output([sys.executable, "-c", FOR_ARM], env=environment, text=True)
    assert "fmla" in assembly and not re.search(r"\bz\d+\.[bhsd]", assembly)


if __name__ == "__main__":
    print(checked_digest())
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    others = (Path(__file__).parents[1] / name for name in ("kernels/test_rows.py", "pretrain/test_optimizer.py"))
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "--noconftest", *others]))
