"""Worker processes, for work that holds Python's lock too much for threads to fill the cores.

They are forked where that is safe, and then share the weights. Otherwise they are new interpreters, which are sent the
work as a pickle and never import the user's script. A worker ends as soon as its pipe closes, so none outlives us.
"""

import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, NoReturn, TypeVar

from elmo_cli.errors import ElmoError, log

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_QUEUED = 3  # chunks that a worker holds, so that it does not run out while this process is busy with one
_SETTLING_SECONDS = 2  # at most, since a caller's own native threads may never rest
_PATIENCE_SECONDS = 60  # for one chunk, which as a rule takes about one
_PROGRAM = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:], replies = sys.argv[1:], os.dup(1)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
from elmo_cli.workers import _serve
_serve(None, open(os.dup(0), "rb"), open(replies, "wb"))
"""


def can_fork() -> bool:
    """A lock that another thread holds would stay locked in the child. Rich's thread holds only the console's."""
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    return sys.platform == "linux" and all(type(thread).__module__.startswith("rich.") for thread in others)


def _is_busy(thread: Path) -> bool:
    with suppress(OSError):  # it has just ended
        return (thread / "stat").read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D")
    return False


def _other_threads_come_to_rest() -> bool:
    """A thread that Python has joined still runs its libraries' destructors, and MKL's holds a lock on its memory."""
    end, own = time.monotonic() + _SETTLING_SECONDS, str(threading.get_native_id())
    while any(_is_busy(thread) for thread in Path("/proc/self/task").glob("*") if thread.name != own):
        if time.monotonic() > end:
            return False
        time.sleep(0.001)
    return True


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(work: Callable[[Any], Any] | None, requests: IO[bytes], replies: IO[bytes]) -> NoReturn:
    """A worker's life. Without `work`, that is the first request. An empty reply says that it failed on a chunk."""
    inbox, sender, said = SimpleQueue[bytes](), ThreadPoolExecutor(1), list[tuple[int, str]]()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    def keep(record: logging.LogRecord) -> bool:
        said.append((record.levelno, record.getMessage()))
        return False

    threading.Thread(target=listen, daemon=True).start()
    log.filters[:] = [keep]
    if work is None:
        gc.disable()
        work = pickle.loads(inbox.get())
        gc.freeze()
        gc.enable()
    reply = b""  # the first says that it is ready
    while True:
        sender.submit(_send, replies, reply)
        reply = b""
        said.clear()
        with suppress(Exception):
            reply = pickle.dumps((work(pickle.loads(inbox.get())), said))


class _Worker:
    """Threads carry the messages, so that neither side waits for the other to read."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes], kill: Callable[[], object]) -> None:
        self.requests, self.replies, self._kill = requests, replies, kill
        self._sender, self._receiver, self._awaited = ThreadPoolExecutor(1), ThreadPoolExecutor(1), deque[Future[Any]]()

    def ask(self, message: bytes | None) -> Future[bytes]:
        """For its next reply."""
        if message:
            self._sender.submit(_send, self.requests, message)
        self._awaited.append(self._receiver.submit(pickle.load, self.replies))
        return self._awaited[-1]

    def has_room(self) -> bool:
        while self._awaited and self._awaited[0].done():
            self._awaited.popleft()
        return len(self._awaited) < _QUEUED

    def close(self) -> None:
        self._kill()
        for threads, pipe in ((self._sender, self.requests), (self._receiver, self.replies)):
            threads.shutdown(cancel_futures=True)
            with suppress(OSError):
                pipe.close()


def _forked(work: Callable[[Any], Any], earlier: list[_Worker]) -> _Worker:
    (requests, to_child), (from_child, replies), parent = os.pipe(), os.pipe(), os.getpid()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of native threads, which are idle
            child = os.fork()
        if not child:
            gc.freeze()  # so that it never finalises, or copies, what it inherits
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for pipe in (to_child, from_child, *(worker.requests.fileno() for worker in earlier)):
                os.close(pipe)
            _serve(work, os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
    finally:
        if os.getpid() != parent:
            os._exit(1)
        os.close(requests)
        os.close(replies)

    def kill() -> None:
        with suppress(ProcessLookupError, ChildProcessError):  # if the caller ignores SIGCHLD, it may be gone
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)

    return _Worker(os.fdopen(to_child, "wb"), os.fdopen(from_child, "rb"), kill)


def _spawned() -> _Worker:
    command, environment = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)], {"OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | environment, start_new_session=True
    )

    def kill() -> None:
        child.kill()
        child.wait()

    assert child.stdin and child.stdout
    return _Worker(child.stdin, child.stdout, kill)


def _start(work: Callable[[Any], Any], count: int, cleanup: ExitStack) -> dict[_Worker, Future[bytes]]:
    """Each with the reply that says that it is ready."""
    workers, is_forked, pickled = list[_Worker](), can_fork() and _other_threads_come_to_rest(), None
    try:
        pickled = None if is_forked else pickle.dumps(work)
        while len(workers) < count and not getattr(sys, "frozen", False):
            workers.append(_forked(work, workers) if is_forked else _spawned())
            cleanup.callback(workers[-1].close)
    except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
        log.warning(f"A worker process could not be started ({error}), so this goes on with fewer cores.")
    return {worker: worker.ask(pickled) for worker in workers}


@dataclass
class _Job:
    chunk: Any
    reply: Future[bytes] | None = None  # None once it has its result
    result: Any = None

    def is_done(self) -> bool:
        return not self.reply or self.reply.done()

    def run(self, work: Callable[[Any], Any]) -> "_Job":
        self.reply, self.result = None, work(self.chunk)
        return self

    def outcome(self, work: Callable[[Any], Any]) -> Any:
        """A chunk on which a worker hangs or fails is done here, where its error is raised as it would have been."""
        if not self.reply:
            return self.result
        if not wait([self.reply], _PATIENCE_SECONDS).done:
            return work(self.chunk)
        if self.reply.exception():
            raise ElmoError(
                "A worker process was killed or crashed, perhaps for want of memory, so the work is not complete. "
                "Try again with fewer --threads; with 1 there are no workers."
            )
        result, said = pickle.loads(self.reply.result()) if self.reply.result() else (work(self.chunk), [])
        for level, message in said:
            log.log(level, message)
        return result


def _handed(chunk: Any, worker: _Worker, work: Callable[[Any], Any]) -> _Job:
    with suppress(pickle.PicklingError, AttributeError, TypeError):  # a table in memory may hold any object
        return _Job(chunk, worker.ask(pickle.dumps(chunk)))
    return _Job(chunk).run(work)


def in_processes(
    work: Callable[[Chunk], Result], chunks: Iterator[Chunk], processes: int
) -> Generator[tuple[Chunk, Result], None, None]:
    """Each chunk with its result, in order. This process is one of the `processes`. A warning is given only once."""
    jobs, given = deque[_Job](), set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(given)
        given.add(record.getMessage())
        return len(given) > count

    with ExitStack() as cleanup:
        workers = _start(work, processes - 1, cleanup)
        log.addFilter(is_new)
        cleanup.callback(log.removeFilter, is_new)
        for chunk in chunks:
            while jobs and (jobs[0].is_done() or len(jobs) >= 2 * _QUEUED * processes):
                yield jobs[0].chunk, jobs.popleft().outcome(work)
            free = [worker for worker, ready in workers.items() if ready.done() and worker.has_room()]
            jobs.append(_handed(chunk, free[0], work) if free else _Job(chunk).run(work))
            if free:
                workers[free[0]] = workers.pop(free[0])  # its next turn is the last
        while jobs:
            if len(waiting := [job for job in jobs if not job.is_done()]) > len(workers):
                waiting[-1].run(work)  # rather than wait for a worker to get to it
            else:
                yield jobs[0].chunk, jobs.popleft().outcome(work)


def kept(work: Callable[[Chunk], Result], count: int, cleanup: ExitStack) -> list[Callable[[Chunk], Result]]:
    """For a server: a function for each worker, which does `work` there; or here, once that worker is lost."""
    dead = set[_Worker]()

    def run(worker: _Worker, chunk: Chunk) -> Result:
        if worker not in dead and worker.has_room():
            job = _handed(chunk, worker, work)
            if not job.reply or (wait([job.reply], _PATIENCE_SECONDS).done and not job.reply.exception()):
                return job.outcome(work)
            dead.add(worker)
            log.error("A worker process was killed, crashed or hangs. Its work goes on more slowly, until a restart.")
        return work(chunk)

    # They outlast a SIGTERM to the whole group, since the server then finishes its requests.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        return [partial(run, worker) for worker in _start(work, count, cleanup)]
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
