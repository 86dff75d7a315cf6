"""A text file to files of vectors: the work of `elmo embed`."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import storage
from elmo_cli.embed.vectors import Layers, Mixer, embed_lines, in_chunks, layers_or_mix, pool_lines
from elmo_cli.embed.writers import Line, Write, hdf5_writer, npy_writer, output_paths
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.source import Layout, Source, open_source
from elmo_cli.text.words import SPLITS, is_unsplit

_IN_MEMORY_BYTES = 700 << 20  # a longer line or document is put together on disk


def _lines(source: Source, split: str) -> Iterator[Line]:
    if source.format == "fasta":
        log.warning(
            f"Reading {source.name} as FASTA: a record is a line, and a residue a word. --format text does not."
        )
        yield from (Line(residues, list(residues), name) for name, residues in read_sequences(source))
        return
    number, unsplit, first = 0, 0, 0
    for number, line in enumerate(source.lines, 1):
        words = SPLITS[split](line)
        if len(words) == 1 and is_unsplit(words[0]):
            unsplit, first = unsplit + 1, first or number
        yield Line(line, words)
    if unsplit:
        log.warning(
            f"{unsplit:,} of {number:,} lines (first: line {first}) have no spaces, so each is one word with one "
            "vector. For a vector a character, add --split characters; for Chinese, --split unicode does too."
        )


def _zeros(folder: Path, shape: tuple[int, ...]) -> np.ndarray:
    if 4 * math.prod(shape) <= _IN_MEMORY_BYTES:
        return np.zeros(shape, np.float32)
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def write_vectors(
    model: Pretrained,
    lines: Iterable[Line],
    write: Write,
    layers: Layers,
    backend: Backend,
    scratch: Path,
    pool: str = "none",
    context: str = "line",
    batch_size: int = 64,
    advance: Callable[[int], None] = lambda _words: None,
) -> tuple[int, int]:
    """Each chunk is written while the next is computed. Returns the numbers of lines and of words."""
    (ahead, behind), count, words = tee(lines), 0, 0
    writing: Future[None] | None = None
    with ThreadPoolExecutor(1) as writer:
        for chunk in in_chunks(model, (line.words for line in ahead), layers, context):
            lengths = [len(line) for line in chunk]
            vectors = embed_lines(
                model, chunk, layers, backend, context, batch_size, count + 1, partial(_zeros, scratch)
            )
            vectors = layers.finish(vectors) if pool == "none" else pool_lines(layers.finish(vectors), lengths, pool)
            if writing:
                writing.result()
            writing = writer.submit(write, list(islice(behind, len(chunk))), vectors)
            count, words = count + len(chunk), words + sum(lengths)
            del vectors
            advance(sum(lengths))
        if writing:
            writing.result()
    return count, words


def embed_file(
    model: Pretrained,
    source: Path,
    out: Path,
    backend: Backend,
    *,
    layers: str = "all",
    pool: str = "none",
    split: str = "whitespace",
    context: str = "line",
    batch_size: int = 64,
    encoding: str | None = None,
    overwrite: bool = False,
    advance: Callable[[int], None] = lambda _words: None,
    mix: Mixer | None = None,
    format: str = "auto",
    keep_sentences: bool = True,
) -> dict[str, Any]:
    """Every line is read as text, unless the file is FASTA."""
    if source.is_dir():
        raise ElmoError(f"{source} is a folder, and rows must line up with the lines of one file. Give a file.")
    began, chosen = time.monotonic(), layers_or_mix(model, layers, mix)
    opened = open_source(source, Layout(format), encoding, composed=True)
    if opened.format == "fasta" and context == "document":
        raise ElmoError("A FASTA file's records are not one document. Leave out --context document.")
    paths, pooled = output_paths(out, opened.format == "fasta"), pool != "none"
    row = (len(chosen.weights), 2 * model.config.width)[0 if chosen.has_axis else 1 :]
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(storage.claim(path))
            storage.check_file_output(path, overwrite, [source])
        # Entered first, the vectors take their name last: when they are there, so is the rest.
        partials = [stack.enter_context(storage.new_file(path)) for path in paths]
        writer = npy_writer(partials, row, pooled) if paths[1:] else hdf5_writer(partials[0], pooled, keep_sentences)
        write = stack.enter_context(writer)
        lines, words = write_vectors(
            model, _lines(opened, split), write, chosen, backend, out.parent, pool, context, batch_size, advance
        )
        if not lines:
            raise ElmoError(f"{opened.name} is empty. Give a file with a sentence on each line.")
    return {
        "lines": lines,
        "words": words,
        "shape": [lines if pooled else words, *row],
        "words_per_second": words / (time.monotonic() - began),
        "backend": backend.name,
        "precision": backend.precision,
    }
