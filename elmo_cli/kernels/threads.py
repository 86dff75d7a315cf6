"""Torch's thread count, on which the order of its sums depends.

Each thread has its own count. Setting it also sets the count that new threads start with, so a job cannot rely on that
while another job is running.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from elmo_cli.errors import IS_QUIET

_LOCK = threading.Lock()
_OPEN: list[tuple[int, int]] = []  # for each block of `lowered_threads`: its thread, and the usual count
_is_forked = False


def usual_threads() -> int:
    """Torch's thread count outside any `lowered_threads` block."""
    opened = _OPEN[:1]
    return opened[0][1] if opened else torch.get_num_threads()


def _set_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call takes on the starting count, which would undo ours later
    torch.set_num_threads(1 if _is_forked else count)


def _after_fork() -> None:
    """A child has none of its parent's OpenMP threads, and would wait for them forever. So it uses none."""
    global _LOCK, _is_forked
    _LOCK, _is_forked = threading.Lock(), True
    _set_threads(1)


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def lowered_threads(count: int) -> Iterator[None]:
    """Sets this thread's count. Its outermost block ends by restoring the usual one."""
    with _LOCK:
        block = threading.get_ident(), usual_threads()
        _OPEN.append(block)
        before = torch.get_num_threads()
        _set_threads(count)
    try:
        yield
    finally:
        _OPEN.remove(block)
        _set_threads(before if block in _OPEN else block[1])


def _start_thread(count: int, is_quiet: bool) -> None:
    _set_threads(count)
    IS_QUIET.set(is_quiet)


@contextmanager
def thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Its threads have the caller's count, and give warnings only if the caller does."""
    pool = ThreadPoolExecutor(size, initializer=_start_thread, initargs=(torch.get_num_threads(), IS_QUIET.get()))
    try:
        yield pool
        pool.shutdown()  # so that a fork finds no thread left
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # after an error or Ctrl-C, no job is worth waiting for


class InPlace(ThreadPoolExecutor):
    """For one core: a job runs in the thread that submits it. Each further thread would have its own heap to fill."""

    is_open = True

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        if not self.is_open:
            raise RuntimeError("the work that this job is part of was stopped")
        done = Future[Any]()
        done.set_result(job(*arguments, **keywords))
        return done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.is_open = False
