"""Jobs that run at once in a program's threads leave each other's thread count alone."""

from concurrent.futures import ThreadPoolExecutor

import torch

from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.kernels.threads import usual_threads


def test_a_job_that_ends_does_not_change_the_count_of_one_that_runs():
    backend, before = FusedBackend(threads=2), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(1) as other:
            assert other.submit(torch.get_num_threads).result() == 3
            with backend.pool() as pool:
                with backend.pool():
                    other.submit((block := backend.pool()).__enter__).result()
                assert torch.get_num_threads() == 1 and usual_threads() == 3
                other.submit(block.__exit__, None, None, None).result()
                assert pool.submit(torch.get_num_threads).result() == 1
            assert torch.get_num_threads() == other.submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(before)
