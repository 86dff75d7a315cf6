"""Small requests run together in batches. Large ones take turns in another thread, so that they delay no small one."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from starlette.requests import ClientDisconnect, Request

from elmo_cli import workers
from elmo_cli.errors import quietly
from elmo_cli.kernels.backend import Backend, reuse_freed_blocks

T = TypeVar("T")

_SMALL, _BATCH = 4000, 50_000  # characters
_PER_INPUT = 20  # the characters that would cost as much as an empty input does
_LONGEST_WAIT = 0.02  # seconds
_MOST_WORKERS = 4  # one process reads all the requests, and could not keep more of them busy


class _Job(NamedTuple):
    inputs: list[Any]
    size: int
    finish: Callable[[Any], Any]  # from each result to its part of the reply; it is pickled


Work = Callable[[list[Any], Backend], Sequence[Any]]  # a result for each input, which depends on no other input
_Runner = Callable[[Sequence[_Job]], list[list[Any]]]


def _results(work: Work, backend: Backend, jobs: Sequence[_Job]) -> list[list[Any]]:
    inputs = [each for job in jobs for each in job.inputs]
    # If one were missing, a client would get another's results.
    found = iter([result for _, result in zip(inputs, work(inputs, backend), strict=True)])
    return [list(map(job.finish, islice(found, len(job.inputs)))) for job in jobs]


def _outcomes(runner: _Runner, jobs: Sequence[_Job]) -> Sequence[list[Any] | Exception]:
    """A batch that fails is halved, until the error is one job's alone."""
    try:
        return runner(jobs)
    except Exception as error:
        if len(jobs) == 1:
            return [error]
    return [*_outcomes(runner, jobs[: len(jobs) // 2]), *_outcomes(runner, jobs[len(jobs) // 2 :])]


def _slices(inputs: list[Any], sizes: list[int]) -> Iterator[list[Any]]:
    start = total = 0
    for end, size in enumerate(sizes, 1):
        if (total := total + size + _PER_INPUT) >= _BATCH or end == len(inputs):
            yield inputs[start:end]
            start, total = end, 0


class Batcher:
    def __init__(self, work: Work, backend: Backend) -> None:
        self._work, self.backend, self._here = work, backend, partial(_results, work, backend)
        self._small, self._large, self._turn = ThreadPoolExecutor(_MOST_WORKERS), ThreadPoolExecutor(1), asyncio.Lock()
        self._free: list[_Runner] = [self._here]
        self._waiting, self._changed = deque[tuple[_Job, asyncio.Future[Any]]](), asyncio.Event()
        self._tasks = set[asyncio.Task[None]]()  # the loop keeps only weak references
        self._runners, self._unanswered, self._clients = 1, 0, 0.0
        self._share, self._wait = 1, 0.0  # the requests that a runner expects, and the seconds that it waits for them

    def fork(self, cleanup: ExitStack) -> None:
        """Moves the batches to processes, where that is safe. In threads, they would mostly wait for Python's lock."""
        if (count := min(self.backend.workers, _MOST_WORKERS)) > 1 and workers.can_fork():
            reuse_freed_blocks(30 << 20)
            alone = partial(_results, self._work, replace(self.backend, threads=1))
            self._free = workers.kept(alone, count, cleanup) or self._free
            self._runners = len(self._free)

    async def call(self, size: int, function: Callable[..., T], *arguments: Any) -> T:
        """For work on `size` characters that cannot share a batch."""
        threads = self._small if size <= _SMALL else self._large
        # A warning may quote a text, and would come again with each request.
        return await asyncio.get_running_loop().run_in_executor(threads, quietly()(function), *arguments)

    async def _run_batches(self, runner: _Runner) -> None:
        """Clients that were just answered get a moment to ask again, since one batch costs less than its two halves.

        A client that has been alone for a while does not wait.
        """
        while self._waiting:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._wait):
                    while len(self._waiting) < self._share:
                        self._changed.clear()
                        await self._changed.wait()
            batch, size, began = dict[asyncio.Future[Any], _Job](), 0, time.monotonic()
            most = max(self._share, math.ceil(self._unanswered / self._runners))
            while self._waiting and size < _BATCH and len(batch) < most:
                job, future = self._waiting.popleft()
                batch[future], size = job, size + job.size
            if not batch:  # another runner took them
                break
            outcomes = await self.call(0, _outcomes, runner, list(batch.values()))
            self._clients = max(self._unanswered, 0.95 * self._clients)  # at any moment, some are between requests
            self._share = math.ceil(self._clients / self._runners)
            self._wait = min((time.monotonic() - began) / 2, _LONGEST_WAIT)
            self._unanswered -= len(batch)
            for future, outcome in zip(batch, outcomes, strict=True):
                if not future.cancelled():
                    future.set_result(outcome)
        self._free.append(runner)

    async def run(self, request: Request, inputs: list[Any], sizes: list[int], finish: Callable[[Any], T]) -> list[T]:
        """`sizes` has each input's characters. Work on a large request ends if its client leaves."""
        results: list[T] = []
        if 0 < (size := sum(sizes) + _PER_INPUT * len(inputs)) <= _SMALL:
            future: asyncio.Future[list[T] | Exception] = asyncio.get_running_loop().create_future()
            self._waiting.append((_Job(inputs, size, finish), future))
            self._unanswered += 1
            if len(self._waiting) >= self._share:
                self._changed.set()
            if self._free:
                self._tasks.add(task := asyncio.create_task(self._run_batches(self._free.pop())))
                task.add_done_callback(self._tasks.discard)
            if isinstance(outcome := await future, Exception):
                raise outcome
            return outcome
        for part in _slices(inputs, sizes):
            async with self._turn:
                if await request.is_disconnected():
                    raise ClientDisconnect
                results += (await self.call(size, self._here, [_Job(part, size, finish)]))[0]
        return results
