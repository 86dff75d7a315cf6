"""The files that `elmo embed` writes: NumPy's, and the HDF5 layout of AllenNLP's `elmo` command."""

import io
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmo_cli.errors import ElmoError, require

_CACHED_BYTES = 256 << 20  # of a file of vectors, that are left in the system's cache


class Line(NamedTuple):
    text: str
    words: list[str]
    name: str | None = None  # a FASTA record's id


Write = Callable[[Sequence[Line], np.ndarray], None]  # lines and their vectors: one row per word, or per line if pooled


def output_paths(out: Path, named: bool) -> list[Path]:
    """The files that stand for `out`. `named` lines, such as FASTA's records, have a file of ids too."""
    if out.suffix in (".hdf5", ".h5"):
        return [out]
    if out.suffix != ".npy":
        raise ElmoError(f"--out {out} does not end in .npy or .hdf5. Name a file such as vectors.npy.")
    paths = [out, out.with_suffix(".offsets.npy"), out.with_suffix(".words.jsonl")]
    return [*paths, out.with_suffix(".ids.jsonl")] if named else paths


@contextmanager
def _growing_npy(path: Path, dtype: str, row: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends rows. NumPy pads a header so that the first axis can grow in place."""
    header = {"descr": dtype, "fortran_order": False, "shape": (0, *row)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()

        def append(rows: np.ndarray) -> None:
            file.write(np.ascontiguousarray(rows, dtype).ravel().data)
            if hasattr(os, "posix_fadvise"):  # starts the writing now, so the end need not wait for it all
                os.posix_fadvise(file.fileno(), _CACHED_BYTES, 0, os.POSIX_FADV_DONTNEED)

        yield append
        count = (file.tell() - start) // (math.prod(row) * np.dtype(dtype).itemsize)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *row)})


def _cast(dtype: str, vectors: np.ndarray) -> np.ndarray:
    try:
        with np.errstate(over="raise"):
            return vectors.astype(dtype, copy=False)
    except FloatingPointError:
        raise ElmoError(f"This model's vectors have numbers too large for {dtype}. Leave out --dtype.") from None


def _json_lines(values: Iterable[Any]) -> bytes:
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


@contextmanager
def npy_writer(paths: Sequence[Path], row: tuple[int, ...], pooled: bool, dtype: str = "float32") -> Iterator[Write]:
    """`paths` are as `output_paths` lists them."""
    rows = 0
    with ExitStack() as stack:
        add_vectors = stack.enter_context(_growing_npy(paths[0], np.dtype(dtype).str, row))
        add_offsets = stack.enter_context(_growing_npy(paths[1], "<i8", ()))
        words, *names = (stack.enter_context(path.open("wb")) for path in paths[2:])
        add_offsets(np.zeros(1))

        def write(lines: Sequence[Line], vectors: np.ndarray) -> None:
            nonlocal rows
            add_vectors(_cast(dtype, vectors))
            add_offsets(rows + np.cumsum([1 if pooled else len(line.words) for line in lines]))
            words.write(_json_lines(line.words for line in lines))
            for file in names:
                file.write(_json_lines(line.name for line in lines))
            rows += len(vectors)

        yield write


class _DeferredErrors(io.FileIO):
    """The HDF5 library crashes after a write that fails. This file hides the error, and `check` raises it."""

    _error: OSError | None = None

    def write(self, content: Any) -> int:
        rest = whole = memoryview(content).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = error
        return size or 0

    def check(self) -> None:
        if self._error:
            raise self._error


@contextmanager
def hdf5_writer(path: Path, pooled: bool, keep_sentences: bool, dtype: str = "float32") -> Iterator[Write]:
    """One HDF5 dataset (layers, words, 2D) per line, named by the line's number from 0."""
    h5py, numbers, names, count = require("h5py", "hdf5"), dict[str, str](), list[str](), 0
    with _DeferredErrors(path, "w+") as raw, h5py.File(raw, "w") as file:

        def write(lines: Sequence[Line], vectors: np.ndarray) -> None:
            nonlocal count
            vectors, ends = _cast(dtype, vectors), np.cumsum([len(line.words) for line in lines])[:-1]
            for line, array in zip(lines, vectors if pooled else np.split(vectors, ends), strict=True):
                file.create_dataset(str(count), data=array.swapaxes(0, 1) if array.ndim == 3 else array)
                if line.name is not None:
                    names.append(line.name)
                if keep_sentences:
                    numbers[line.text.strip() if line.name is None else line.name] = str(count)
                count += 1
                raw.check()

        yield write
        if keep_sentences:
            file.create_dataset("sentence_to_index", data=[json.dumps(numbers)], dtype=h5py.string_dtype())
        if names:
            file.create_dataset("ids", data=names, dtype=h5py.string_dtype())
    raw.check()
