"""A text file to files of vectors: the work of `elmo embed`."""

import json
import math
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmo_cli import storage
from elmo_cli.documents.document import Split
from elmo_cli.documents.reading.arrow import is_data_set
from elmo_cli.documents.reading.lines import STDIN
from elmo_cli.documents.running import has_sequences, open_raw
from elmo_cli.documents.source import Layout
from elmo_cli.embed.inputs import lines_of
from elmo_cli.embed.vectors import UnknownWords, pool_lines
from elmo_cli.embed.writers import Line, Write, hdf5_writer, npy_writer, output_paths
from elmo_cli.errors import ElmoError, log, quietly
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.encoder import Encoder
from elmo_cli.ranks import ALONE, Team

IN_MEMORY_BYTES = 700 << 20  # the vectors of a longer line or document go to a temporary file


def _check_disk_space(lines: Iterable[Line], out: Path, row_bytes: int, pooled: bool) -> None:
    """An extra pass over the text is cheap compared with embedding it, and also finds a bad byte early."""
    extra = 16 if out.suffix == ".npy" else 400  # bytes per line, in addition to its vectors and its text
    needed = sum(row_bytes * (1 if pooled else len(line.words)) + 2 * len(line.text) + extra for line in lines)
    if needed > (free := shutil.disk_usage(out.resolve().parent).free):
        raise ElmoError(
            f"{out} would take about {needed / 1e9:,.3f} GB, and its disk has {free / 1e9:,.3f} GB free. "
            "Choose another disk, or write less with --dtype float16, --layers top or --pool mean."
        )


def _stale_ids(out: Path, source: Path) -> Path | None:
    """The ids that an earlier run on a FASTA file wrote beside `out`. Any other file of that name is the user's."""
    *_, words, ids = output_paths(out, named=True)
    if not ids.is_file() or storage.is_input([ids], [source]):
        return None
    with suppress(OSError, ValueError, TypeError), words.open("rb") as lines, ids.open("rb") as names:
        rows = zip(map(json.loads, lines), map(json.loads, names), strict=True)
        written_together = abs(ids.stat().st_mtime - words.stat().st_mtime) < 2
        if written_together and all(type(name) is str and {*map(len, line)} <= {1} for line, name in rows):
            return ids
    log.warning(f"{ids} is left as it is. It was not written for these vectors.")
    return None


def _zeros(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    if 4 * math.prod(shape) <= IN_MEMORY_BYTES:
        return np.zeros(shape, np.float32)
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


class _Chunk(NamedTuple):
    lines: list[Line]
    first_line: int
    rank: int  # of the process that embeds it


def _chunks(encoder: Encoder, lines: Iterable[Line], processes: int) -> Iterator[_Chunk]:
    first_line = 1
    for number, chunk in enumerate(encoder.chunks(lines, lambda line: len(line.words))):
        yield _Chunk(chunk, first_line, number % processes)
        first_line += len(chunk)


def write_vectors(
    encoder: Encoder,
    lines: Iterable[Line],
    write: Write,
    scratch: Path,
    pool: str = "none",
    advance: Callable[[int], None] = lambda _words: None,
    team: Team = ALONE,
) -> tuple[int, int]:
    """Given a second core, each chunk is written while the next is computed. Returns the lines and words done.

    With several processes, all read `lines` and take the chunks in turn. Only rank 0 writes.
    """

    def work(chunk: _Chunk, backend: Backend) -> tuple[_Chunk, np.ndarray | None]:
        if chunk.rank != team.rank:
            return chunk, None
        words = [line.words for line in chunk.lines]
        vectors = replace(encoder, backend=backend).encode(words, chunk.first_line, partial(_zeros, scratch))
        vectors = encoder.layers.finish(vectors)
        return chunk, vectors if pool == "none" else pool_lines(vectors, list(map(len, words)), pool)

    lines_done, words_done = 0, 0
    for chunk, vectors in encoder.backend.overlap(work, _chunks(encoder, lines, team.size), team.size):
        if team.leads:
            write(chunk.lines, team.receive(chunk.rank) if vectors is None else vectors)
        elif vectors is not None:
            team.send(np.asarray(vectors))
        del vectors  # before the next chunk's are allocated
        size = sum(len(line.words) for line in chunk.lines)
        advance(size)
        lines_done += len(chunk.lines)
        words_done += size
    return lines_done, words_done


def embed_file(
    encoder: Encoder,
    source: Path,
    out: Path,
    *,
    layout: Layout,
    encoding: str | None,
    split: Split,
    pool: str,
    dtype: str,
    keep_sentences: bool,
    overwrite: bool,
    inputs: Sequence[Path],
    advance: Callable[[int], None],
    team: Team,
) -> dict[str, Any]:
    """The options are those of `Elmo.embed_file`. `inputs` are the model's and the task's files, which are kept."""
    if source.is_dir() and not is_data_set(source):
        raise ElmoError(f"{source} is a folder, and rows must line up with the lines of one file. Give a file.")
    can_reread = source != STDIN and (source.is_file() or source.is_dir())
    if team.size > 1 and (source == STDIN or source.is_fifo()):
        raise ElmoError("Several processes cannot all read one pipe. Save the text to a file.")
    began = time.monotonic()
    opening = partial(open_raw, source, layout, encoding)
    opened = opening()
    if has_sequences(opened) and encoder.context == "document":
        raise ElmoError("A FASTA file's records are not one document. Leave out --context document.")
    paths, pooled = output_paths(out, has_sequences(opened)), pool != "none"
    row = encoder.row if encoder.layers.has_axis else encoder.row[1:]
    read = partial(lines_of, split=split, tokenizer=encoder.model.tokenizer)
    with ExitStack() as stack:
        write: Write = lambda _lines, _vectors: None  # noqa: E731
        if team.leads:
            for path in paths:
                stack.enter_context(storage.claim(path))
                storage.check_file_output(path, overwrite, [source, *inputs])
            stale_ids = _stale_ids(out, source) if len(paths) == 3 else None
            if can_reread:
                with quietly():
                    _check_disk_space(read(opening()), out, math.prod(row) * np.dtype(dtype).itemsize, pooled)
            partials = stack.enter_context(storage.new_files(paths))
            if out.suffix == ".npy":
                write = stack.enter_context(npy_writer(partials, row, pooled, dtype))
            else:
                write = stack.enter_context(hdf5_writer(partials[0], pooled, keep_sentences, dtype))
        unknown = UnknownWords(encoder.model)
        counted = (line._replace(words=unknown.count(line.words)) for line in read(opened))
        lines, words = write_vectors(encoder, counted, write, out.parent, pool, advance, team)
        if not lines:
            raise ElmoError(f"{opened.name} is empty. Give a file with a sentence on each line.")
    unknown.report()
    if team.leads and stale_ids:
        stale_ids.unlink(missing_ok=True)
    return {
        "lines": lines,
        "words": words,
        "shape": [lines if pooled else words, *row],
        "dtype": dtype,
        "words_per_second": words / (time.monotonic() - began),
        "backend": encoder.backend.name,
        "precision": encoder.backend.precision,
    }
