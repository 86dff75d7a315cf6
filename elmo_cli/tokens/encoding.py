"""A file of clean lines to shards of ids, on all cores, in memory that does not grow with it."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import closing
from functools import cache
from pathlib import Path

import numpy as np

from elmo_cli import storage
from elmo_cli.errors import ElmoError
from elmo_cli.tokens.shards import DOCUMENT_END, Counts, Split, shard_path
from elmo_cli.tokens.tokenizer import Tokenizer, load_tokenizer

SHARD_TOKENS = 1 << 22
CHUNK_BYTES = 1 << 20
BYTES_PER_WORKER = 6 << 20  # less would not pay for starting one
_MAX_WORKERS = 61  # Windows allows no more

Chunk = tuple[int, int, bool]  # its first byte, one past its last, and whether it ends the file
Encoded = tuple[np.ndarray, Counts, int]  # its ids, their counts, and one past its last byte


def _chunks(text: Path, start: int) -> Iterator[Chunk]:
    """A chunk includes the blank lines that follow it, which show whether its last line ends a document."""
    size = text.stat().st_size
    with text.open("rb") as file:
        while start < size:
            file.seek(min(start + CHUNK_BYTES, size - 1))
            file.readline()
            stop = file.tell()
            while (line := file.readline()) and line.decode().isspace():
                stop += len(line)
            yield start, stop, stop == size
            start = stop


def _encode(tokenizer: Tokenizer, text: Path, chunk: Chunk) -> Encoded:
    start, stop, is_last = chunk
    with text.open("rb") as file:
        file.seek(start)
        all_lines = file.read(stop - start).decode().split("\n")
    if not is_last:
        all_lines.pop()  # what follows the last line end is not a blank line
    lines: list[tuple[str, ...]] = []  # tuples of strings cost the garbage collector nothing
    last_lines = set[int]()
    for line in all_lines:
        if words := tuple(line.split()):
            lines.append(words)
        elif lines:
            last_lines.add(len(lines) - 1)
    (ids, ends), counts = tokenizer.encode_text(lines), Counts(documents=len(last_lines))
    counts.add(lines, ids)
    ids = ids.copy()
    ids[ends[sorted(last_lines)]] = DOCUMENT_END
    return np.insert(ids, 0, DOCUMENT_END) if start == 0 else ids, counts, stop


def _start_worker() -> None:
    """A worker leaves Ctrl-C to its parent, and exits when the parent does, even if that was killed."""

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


_workers_tokenizer = cache(load_tokenizer)


def _encode_in_worker(text: Path, chunk: Chunk) -> Encoded:
    return _encode(_workers_tokenizer(text.parent), text, chunk)


def _encoded(tokenizer: Tokenizer, text: Path, chunks: Iterable[Chunk], workers: int) -> Generator[Encoded, None, None]:
    """The encoded chunks, in order. Words are looked up in Python, so it takes processes to use more than one core."""
    if workers < 2:
        yield from (_encode(tokenizer, text, chunk) for chunk in chunks)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    waiting = deque[Future[Encoded]]()
    try:
        for chunk in chunks:
            waiting.append(pool.submit(_encode_in_worker, text, chunk))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        yield from (job.result() for job in waiting)
    except BrokenExecutor:
        raise ElmoError("A process that was encoding the text was killed. Try again with fewer --threads.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def write_shards(text: Path, name: str, tokenizer: Tokenizer, split: Split, start: int, workers: int) -> Iterator[int]:
    """Add shards beside `text`, where the tokenizer is saved too, from byte `start` on.

    After each shard, this updates `split` and yields the byte offset from which to continue.
    """
    size, dtype = text.stat().st_size, np.dtype("<u2" if tokenizer.size < 2**16 else "<u4")
    digest, waiting = hashlib.sha256(), list[np.ndarray]()
    for index in range(len(split.shards)):
        digest.update(np.load(shard_path(text.parent, name, index)).data)
    workers = min(workers, (size - start) // BYTES_PER_WORKER, _MAX_WORKERS)
    with closing(_encoded(tokenizer, text, _chunks(text, start), workers)) as chunks:
        for ids, counts, stop in chunks:
            waiting.append(ids.astype(dtype))
            split.counts += counts
            if stop == size or sum(map(len, waiting)) >= SHARD_TOKENS:
                shard, waiting = np.concatenate(waiting), []
                path = shard_path(text.parent, name, len(split.shards))
                with storage.new_file(path) as partial, partial.open("wb") as file:
                    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(shard))
                    file.write(shard.data)  # NumPy's own writing would not say that the disk is full
                digest.update(shard.data)
                split.shards.append(len(shard))
                split.sha256 = digest.hexdigest()
                yield stop
