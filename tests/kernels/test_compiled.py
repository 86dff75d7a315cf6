import os
import subprocess
import sys

DIGEST = """
import hashlib, torch
from elmo_cli.kernels.backend import PRECISIONS
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.kernels.reference import Cell
torch.manual_seed(0)
shapes = [(40, 75), (8, 75), (8, 99), (75, 396), (75, 396), (396,), (396,), (99, 75)]
x, h, c, *weights = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
for backend in map(FusedBackend, PRECISIONS):
    out, _ = backend.recurrence(x, Cell(*weights), (h, c), [8] * 5)
    total = backend.total_log_partition(out, weights[0].T, weights[2], out[:, 0], torch.zeros(40, dtype=torch.int64))
    for result in (out, total, *torch.autograd.grad(total, inputs)):
        print(hashlib.sha256(result.detach().numpy().tobytes()).hexdigest())
"""


def test_kernels_give_the_same_bits_freshly_compiled_and_from_the_cache(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", DIGEST], env=environment) for _ in range(2))
    assert list(tmp_path.rglob("steps.forward*.nbc")) and fresh == cached
