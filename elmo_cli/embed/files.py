"""A text file to X.npy, X.offsets.npy and X.words.jsonl: the work of `elmo embed`."""

import json
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import storage
from elmo_cli.embed.vectors import Mixer, embed_lines, in_chunks, layers_or_mix, pool_lines
from elmo_cli.errors import ElmoError, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.text.read import files_in, name_of, read_lines
from elmo_cli.text.words import SPLITS, is_unsplit

_IN_MEMORY_BYTES = 700 << 20  # a longer line or document is put together on disk


def output_paths(out: Path) -> list[Path]:
    if out.suffix != ".npy":
        raise ElmoError(f"--out {out} does not end in .npy. Name a file such as vectors.npy.")
    return [out, out.with_suffix(".offsets.npy"), out.with_suffix(".words.jsonl")]


@contextmanager
def _growing_npy(path: Path, dtype: str, row: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends rows. NumPy pads a header so that the first axis can grow in place."""
    header = {"descr": dtype, "fortran_order": False, "shape": (0, *row)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()

        def append(rows: np.ndarray) -> None:
            file.write(np.ascontiguousarray(rows, dtype).ravel().data)

        yield append
        count = (file.tell() - start) // (math.prod(row) * np.dtype(dtype).itemsize)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *row)})


def _words(source: Path, split: str, encoding: str | None) -> Iterator[list[str]]:
    if source.is_dir():
        raise ElmoError(f"{source} is a folder, and rows must line up with the lines of one file. Give a file.")
    number, unsplit, first = 0, 0, 0
    for number, line in enumerate(read_lines(files_in([source])[0], encoding), 1):
        words = SPLITS[split](line)
        if len(words) == 1 and is_unsplit(words[0]):
            unsplit, first = unsplit + 1, first or number
        yield words
    if not number:
        raise ElmoError(f"{name_of(source)} is empty. Give a file with a sentence on each line.")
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


def _json_lines(lines: Iterable[Any]) -> bytes:
    return "".join(json.dumps(words, ensure_ascii=False) + "\n" for words in lines).encode()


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
) -> dict[str, Any]:
    paths, chosen = output_paths(out), layers_or_mix(model, layers, mix)
    row = (len(chosen.weights), 2 * model.config.width)[0 if chosen.has_axis else 1 :]
    began, lines, words, rows = time.monotonic(), 0, 0, 0
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(storage.claim(path))
            storage.check_file_output(path, overwrite, [source])
        # Entered first, the vectors take their name last: when they are there, so is the rest.
        vectors_path, offsets_path, words_path = (stack.enter_context(storage.new_file(path)) for path in paths)
        add_vectors = stack.enter_context(_growing_npy(vectors_path, "<f4", row))
        add_offsets = stack.enter_context(_growing_npy(offsets_path, "<i8", ()))
        words_file = stack.enter_context(words_path.open("wb"))
        add_offsets(np.zeros(1))
        for chunk in in_chunks(model, _words(source, split, encoding), chosen, context):
            lengths = [len(line) for line in chunk]
            vectors = embed_lines(
                model, chunk, chosen, backend, context, batch_size, lines + 1, partial(_zeros, out.parent)
            )
            vectors = chosen.finish(vectors)
            if pool != "none":
                vectors = pool_lines(vectors, lengths, pool)
            add_vectors(vectors)
            add_offsets(rows + np.cumsum(lengths if pool == "none" else [1] * len(chunk)))
            words_file.write(_json_lines(chunk))
            lines, words, rows = lines + len(chunk), words + sum(lengths), rows + len(vectors)
            advance(sum(lengths))
    return {
        "lines": lines,
        "words": words,
        "shape": [rows, *row],
        "words_per_second": words / (time.monotonic() - began),
        "backend": backend.name,
        "precision": backend.precision,
    }
