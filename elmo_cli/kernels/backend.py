"""Which implementation runs the recurrence and the loss, on which device, in which precision."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from elmo_cli.kernels import reference
from elmo_cli.kernels.reference import Cell, State

PRECISIONS = ("fp32", "int16", "bf16", "int8")  # in the order of the kernels' codes
_THREADS_BEFORE: list[int] = []  # a stack, so that calls that overlap still end on the caller's own setting


@dataclass(frozen=True)
class Backend:
    """The plain PyTorch path, which runs on any device."""

    precision: str = "fp32"
    device: str = "cpu"
    threads: int = 1

    name = "reference"

    def __str__(self) -> str:
        return f"{self.name} {self.precision} on {self.device}"

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.precision == "bf16")

    def recurrence(
        self,
        x: Tensor,
        cell: Cell,
        state: State,
        sizes: Sequence[int],
        keep: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        with self._autocast():
            return reference.recurrence(x, cell, state, sizes, keep)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """a @ b, for tensors that need no gradient."""
        with self._autocast():
            return (a @ b).to(a.dtype)

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """x @ weight, with gradients."""
        return self.matmul(x, weight)

    def log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, own: Tensor, skip: Tensor) -> Tensor:
        """One value a position, for scoring."""
        with self._autocast():
            return reference.log_partition(x, weight, bias, own, skip)

    def total_log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, own: Tensor, skip: Tensor) -> Tensor:
        """The sum over positions, for training."""
        return self.log_partition(x, weight, bias, own, skip).sum()

    @property
    def workers(self) -> int:
        """Jobs to run side by side. The plain path runs one, and torch spreads it over the cores."""
        return 1

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """Threads for `workers` jobs, with torch's own threads set to share the cores with them."""
        _THREADS_BEFORE.append(torch.get_num_threads())
        torch.set_num_threads(self.threads // self.workers)
        pool = ThreadPoolExecutor(self.workers)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # after an error or Ctrl-C, no job is worth waiting for
            torch.set_num_threads(_THREADS_BEFORE.pop())


@dataclass(frozen=True)
class TritonBackend(Backend):
    """The GPU path. Only the recurrence differs from the plain one."""

    is_checked: bool = True  # each size of cell against the reference, on its first use

    name = "triton"

    def recurrence(
        self,
        x: Tensor,
        cell: Cell,
        state: State,
        sizes: Sequence[int],
        keep: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        from elmo_cli.kernels import check, gpu

        shape = torch.is_grad_enabled(), len(cell.bias) // 4, cell.gain is not None
        if self.is_checked and not check.triton_works(self, *shape):
            return super().recurrence(x, cell, state, sizes, keep)
        return gpu.recurrence(x, cell, state, sizes, keep, torch.bfloat16 if self.precision == "bf16" else x.dtype)


@dataclass(frozen=True)
class FusedBackend(Backend):
    """The compiled CPU path. Each call uses one core, so the cores are filled with jobs."""

    name = "fused"

    @property
    def _code(self) -> int:
        return PRECISIONS.index(self.precision)

    def recurrence(
        self,
        x: Tensor,
        cell: Cell,
        state: State,
        sizes: Sequence[int],
        keep: Tensor | None = None,
    ) -> tuple[Tensor, State]:
        from elmo_cli.kernels import fused

        return fused.recurrence(x, cell, state, sizes, keep, self._code)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        from elmo_cli.kernels import fused

        return fused.matmul(a, b, self._code)

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        from elmo_cli.kernels import fused

        return fused.linear(x, weight, self._code)

    def log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, own: Tensor, skip: Tensor) -> Tensor:
        from elmo_cli.kernels import fused

        return fused.log_partition(x, weight, bias, own, skip, self._code)

    def total_log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, own: Tensor, skip: Tensor) -> Tensor:
        from elmo_cli.kernels import fused

        return fused.total_log_partition(x, weight, bias, own, skip, self._code)

    @property
    def workers(self) -> int:
        return self.threads
