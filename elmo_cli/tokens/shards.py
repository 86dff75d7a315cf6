"""Token data on disk: one stream of ids for each split, cut into shards.

A stream starts with a break and has one after every line. The break is END inside a document and
the largest value of the shard's dtype where a document ends, so it reads the same backwards.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from elmo_cli import storage
from elmo_cli.errors import ElmoError
from elmo_cli.tokens.tokenizer import END, UNKNOWN, UNKNOWN_WORD, Tokenizer, load_tokenizer

DOCUMENT_END = -1  # in memory, whatever the dtype on disk
_CHUNK = 1 << 20  # ids read at once


@dataclass
class Counts:
    documents: int = 0
    lines: int = 0  # not counting blank ones
    words: int = 0
    bytes: int = 0  # of UTF-8, with one byte after each word for the space or the line end
    tokens: int = 0  # with one END per line
    unknown: int = 0  # words that the vocabulary lacks

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def add(self, lines: Sequence[Sequence[str]], ids: np.ndarray) -> None:
        """Count lines of words, none of them blank, and the ids that they became."""
        self.lines += len(lines)
        self.words += sum(map(len, lines))
        self.bytes += sum(len(" ".join(words).encode()) + 1 for words in lines)
        self.tokens += len(ids)
        if unknown := int(np.count_nonzero(ids == UNKNOWN)):
            self.unknown += unknown - sum(words.count(UNKNOWN_WORD) for words in lines)


@dataclass
class Split:
    """The description of one stream in data.json."""

    counts: Counts = field(default_factory=Counts)
    shards: list[int] = field(default_factory=list)  # their lengths
    sha256: str = ""


@dataclass(frozen=True)
class Shard:
    """Some of a file's ids, read when NumPy asks for them. Mapping the file would keep all that was read in memory."""

    path: Path
    dtype: np.dtype
    offset: int  # of the first id, in bytes
    indices: range
    written: int  # the file's modification time, in nanoseconds

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, part: slice) -> "Shard":
        return replace(self, indices=self.indices[part])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_mtime_ns != self.written:
                raise ElmoError(f"{self.path} changed while it was being read. Repeat the command.")
            file.seek(self.offset + self.indices.start * self.dtype.itemsize)
            return np.frombuffer(file.read(len(self) * self.dtype.itemsize), self.dtype)


class Stream:
    """Arrays of stored ids, read as one."""

    def __init__(self, parts: Sequence[np.ndarray | Shard]) -> None:
        self.parts = [part for part in parts if len(part)]
        self._starts = np.cumsum([0, *map(len, self.parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def views(self, start: int, stop: int) -> list[np.ndarray | Shard]:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        return [
            part[max(start - offset, 0) : stop - offset]
            for part, offset in zip(self.parts[first : last + 1], self._starts[first:], strict=False)
        ]

    def read(self, start: int, stop: int) -> np.ndarray:
        """int64 ids, with DOCUMENT_END where a document ends."""
        stored = np.concatenate([np.asarray(view) for view in self.views(start, stop)])
        return np.where(stored == np.iinfo(stored.dtype).max, DOCUMENT_END, stored.astype(np.int64))

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), _CHUNK):
            yield self.read(start, start + _CHUNK)

    def lines(self) -> Iterator[tuple[np.ndarray, bool]]:
        """Each line's ids, and whether it ends a document."""
        rest = np.zeros(0, np.int64)
        for chunk in self.chunks():
            ids = np.concatenate([rest, chunk])
            breaks = np.flatnonzero(ids <= END).tolist()
            yield from ((ids[start + 1 : stop], ids[stop] == DOCUMENT_END) for start, stop in pairwise(breaks))
            rest = ids[breaks[-1] :]


@dataclass
class TokenData:
    tokenizer: Tokenizer
    splits: dict[str, Split]  # "train", and "valid" if there is one
    streams: dict[str, Stream]

    def verify(self) -> None:
        """Read every id, against the vocabulary and the checksum."""
        for name, stream in self.streams.items():
            digest, paths = hashlib.sha256(), [part.path for part in stream.parts if isinstance(part, Shard)]
            for path, ids in zip(paths, map(np.asarray, stream.parts), strict=True):
                digest.update(ids.data)
                if (ids + ids.dtype.type(1)).max() > self.tokenizer.size:  # a document's end wraps round to 0
                    raise storage.damaged(path, "it has ids that the vocabulary lacks")
            if paths and digest.hexdigest() != self.splits[name].sha256:
                where = paths[0].with_name(f"{name}-*.npy") if paths[1:] else paths[0]
                raise storage.damaged(where, "its checksum differs")


def shard_path(folder: Path, name: str, index: int) -> Path:
    return folder / f"{name}-{index:05d}.npy"


def write_description(folder: Path, tokenizer: Tokenizer, splits: dict[str, Split]) -> None:
    tokenizer.save(folder)
    described = {name: asdict(split) for name, split in splits.items()}
    storage.write_manifest(folder, storage.DATA, {"tokenizer": tokenizer.fingerprint, "splits": described})


def _open_shard(path: Path, length: int) -> Shard:
    try:
        mapped = np.lib.format.open_memmap(storage.contained(path), "r")
    except (OSError, ValueError, EOFError, SyntaxError, TokenError) as error:
        raise storage.damaged(path, error) from None
    if mapped.shape != (length,) or mapped.dtype.str not in ("<u2", "<u4"):
        raise storage.damaged(path, f"it holds {mapped.shape} {mapped.dtype}, not {length} ids")
    return Shard(path, mapped.dtype, mapped.offset, range(length), path.stat().st_mtime_ns)


@dataclass
class _Manifest:
    tokenizer: str  # its fingerprint
    splits: Annotated[dict[Literal["train", "valid"], Split], Meta(min_length=1)]


def open_data(folder: Path) -> TokenData:
    manifest = storage.parse(storage.read_manifest(folder, storage.DATA), _Manifest, folder / "data.json")
    tokenizer, splits = load_tokenizer(folder), {str(name): split for name, split in manifest.splits.items()}
    if manifest.tokenizer != tokenizer.fingerprint:
        raise storage.damaged(folder, "its tokenizer is not the one that encoded it")
    streams = {
        name: Stream([_open_shard(shard_path(folder, name, i), length) for i, length in enumerate(split.shards)])
        for name, split in splits.items()
    }
    return TokenData(tokenizer, splits, streams)


def model_ids(ids: np.ndarray) -> np.ndarray:
    """Ids as a model sees them: a document ends with END like any line."""
    return np.maximum(ids, END)
