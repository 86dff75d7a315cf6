"""The interface to the kernels, and its reference implementation. `cpu/fused.py` and `cuda/backend.py` subclass it."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from elmo_cli import workers
from elmo_cli.kernels import reference
from elmo_cli.kernels.reference import Cell, State
from elmo_cli.kernels.threads import InPlace, lowered_threads, thread_pool

PRECISIONS = ("fp32", "int16", "bf16", "int8")

_LEAST_SHARED, _MOST_PROCESSES = 3, 16  # chunks that repay a fork; past that many processes, each has several threads
_SPAWN_SECONDS = 3  # about what a new interpreter takes to get ready

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")
Lookup = tuple[Tensor, np.ndarray]  # an embedding table, and the id in it of each position


def reuse_freed_blocks(size: int) -> None:
    """Once glibc has freed a block of `size` < 32 MB, it keeps smaller ones. Otherwise each batch gets fresh pages."""
    np.empty(size, np.uint8)


@dataclass(frozen=True)
class Backend:
    """The reference backend: plain PyTorch on any device. Arguments and shapes are as in reference.py."""

    precision: str = "fp32"
    device: str = "cpu"
    threads: int = 1
    open_pool: ThreadPoolExecutor | None = field(default=None, kw_only=True, compare=False, repr=False)
    is_automatic: bool = field(default=False, kw_only=True, compare=False, repr=False)  # the CPU chose the precision

    name = "reference"

    def __str__(self) -> str:
        return f"{self.name} {self.precision} on {self.device}"

    @property
    def wide(self) -> "Backend":
        """The same with products of 16 bits or more, for eigenvalues and scores."""
        return self

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.precision == "bf16")

    def recurrence(
        self, x: Tensor, cell: Cell, state: State, sizes: Sequence[int], keep: Tensor | None = None
    ) -> tuple[Tensor, State]:
        with self._autocast():
            return reference.recurrence(x, cell, state, sizes, keep)

    def recurrence_of_ids(
        self, x: Tensor, cell: Cell, state: State, sizes: Sequence[int], lookup: Lookup
    ) -> tuple[Tensor, State]:
        """The same without gradients, where a row of x depends on its id alone, so that work can be reused."""
        return self.recurrence(x, cell, state, sizes)

    def add_rows(self, out: np.ndarray, part: int, targets: np.ndarray, rows: Tensor, scales: np.ndarray) -> None:
        """out[targets[n], part] += rows[n] * scales[n], in order. A negative target is skipped."""
        kept = np.flatnonzero(targets >= 0)
        scaled = torch.from_numpy(rows.cpu().numpy()[kept] * scales[kept, None])
        torch.from_numpy(out[:, part]).index_add_(0, torch.from_numpy(targets[kept]), scaled)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        """a @ b, for tensors that need no gradient."""
        with self._autocast():
            return (a @ b).to(a.dtype)

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """x @ weight, with gradients."""
        return self.matmul(x, weight)

    def log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor) -> Tensor:
        """One value per position (N,), for scoring."""
        with self._autocast():
            return reference.log_partition(x, weight, bias, target, skip)

    def total_log_partition(self, x: Tensor, weight: Tensor, bias: Tensor, target: Tensor, skip: Tensor) -> Tensor:
        """The sum over positions, for training."""
        return self.log_partition(x, weight, bias, target, skip).sum()

    @property
    def workers(self) -> int:
        """The number of jobs to run in parallel. The reference runs one, and torch spreads it over the cores."""
        return 1

    @contextmanager
    def pool(self) -> Iterator[ThreadPoolExecutor]:
        """A pool of `workers` threads. While it is open, torch's thread count is lowered to share the cores."""
        if self.open_pool:
            yield self.open_pool
            return
        with lowered_threads(self.threads // self.workers), thread_pool(self.workers) as pool:
            yield pool

    def overlap(
        self, work: Callable[[Chunk, "Backend"], Result], chunks: Iterable[Chunk], ahead: int = 1
    ) -> Iterator[Result]:
        """`work` on each chunk, in order, while the caller reads up to `ahead` more and uses the results.

        Two chunks run at once and share one pool, so that one's kernels fill the cores while the other is in Python.
        Nothing overlaps on a single core. Nor on a GPU, which reading the chunks may use too: MPS is not thread-safe,
        and recording a CUDA graph needs the device to itself. Close the iterator if it is not read to its end.
        """
        reuse_freed_blocks(31 << 20)
        is_alone = self.device == "cpu" and self.threads == 1
        ahead = ahead if self.device == "cpu" and self.threads > 1 else 0
        if is_alone and isinstance(self.open_pool, InPlace):
            yield from (work(chunk, self) for chunk in chunks)
            return
        with self.pool() as pool, InPlace() as in_place, thread_pool(2 if ahead else 1) as runners:
            backend, waiting = replace(self, open_pool=in_place if is_alone else pool), deque[Future[Result]]()
            for chunk in chunks:
                waiting.append(runners.submit(work, chunk, backend))
                if len(waiting) > ahead:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def share(
        self, work: Callable[[Chunk, "Backend"], Result], chunks: Iterable[Chunk], only_forked: bool = False
    ) -> Iterator[tuple[Chunk, Result]]:
        """As `overlap`, with each chunk beside its result; but a long input is shared among processes.

        The first chunk runs here, so that forked workers inherit the kernels and the packed weights. Where they have
        to be spawned, `work` is pickled, and they are started only once the input has taken as long as they will.
        """
        chunks, start, paired = iter(chunks), time.monotonic(), partial(_paired, work)
        is_forked = workers.can_fork()

        def first() -> Iterator[Chunk]:
            for chunk in chunks:
                yield chunk
                if is_forked or time.monotonic() - start >= _SPAWN_SECONDS:
                    return

        if self.workers > 1 and not self.open_pool and (is_forked or not only_forked):
            yield from self.overlap(paired, first(), ahead=2)
            waiting = list(islice(chunks, max(min(self.workers, _MOST_PROCESSES), _LEAST_SHARED)))
            chunks, count = chain(waiting, chunks), min(self.workers, len(waiting))
            if len(waiting) >= _LEAST_SHARED:
                alone = partial(_alone, work, replace(self, threads=self.threads // count))
                yield from workers.in_processes(alone, chunks, count)
        yield from self.overlap(paired, chunks, ahead=2)


def _paired(work: Callable[[Chunk, Backend], Result], chunk: Chunk, backend: Backend) -> tuple[Chunk, Result]:
    return chunk, work(chunk, backend)


def _alone(work: Callable[[Chunk, Backend], Result], backend: Backend, chunk: Chunk) -> Result:
    (result,) = backend.overlap(work, [chunk])
    return result
