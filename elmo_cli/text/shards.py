"""Token data on disk: one stream of ids a split, cut into memory-mapped shards.

A stream starts with a break and has one after every line. The break is END inside a document and
the largest value of the shard's dtype where a document ends, so it reads the same backwards.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from elmo_cli import storage
from elmo_cli.text.tokenizer import END, UNKNOWN, UNKNOWN_WORD, Tokenizer, load_tokenizer

DOCUMENT_END = -1  # in memory, whatever the dtype on disk
_SHARD_TOKENS = 1 << 23
_CHUNK_CHARACTERS = 1 << 20


@dataclass
class Counts:
    documents: int = 0
    lines: int = 0  # that are not blank
    words: int = 0
    bytes: int = 0  # of UTF-8, with one byte after each word for the space or the line end
    tokens: int = 0  # with one END a line
    unknown: int = 0  # words that the vocabulary lacks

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
    """What data.json says of a stream."""

    counts: Counts = field(default_factory=Counts)
    shards: list[int] = field(default_factory=list)  # their lengths
    sha256: str = ""


class Stream:
    """Arrays of stored ids, read as one."""

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.parts = [part for part in parts if len(part)]
        self._starts = np.cumsum([0, *map(len, self.parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def views(self, start: int, stop: int) -> list[np.ndarray]:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        return [
            part[max(start - offset, 0) : stop - offset]
            for part, offset in zip(self.parts[first : last + 1], self._starts[first:], strict=False)
        ]

    def read(self, start: int, stop: int) -> np.ndarray:
        """int64 ids, with DOCUMENT_END where a document ends."""
        stored = np.concatenate(self.views(start, stop))
        return np.where(stored == np.iinfo(stored.dtype).max, DOCUMENT_END, stored.astype(np.int64))

    def chunks(self, size: int = 1 << 20) -> Iterator[np.ndarray]:
        for start in range(0, len(self), size):
            yield self.read(start, start + size)


@dataclass
class TokenData:
    tokenizer: Tokenizer
    splits: dict[str, Split]  # "train", and "valid" if there is one
    streams: dict[str, Stream]


def _encode(lines: Iterable[str], tokenizer: Tokenizer, counts: Counts) -> Iterator[np.ndarray]:
    """The stream for `lines`, a chunk at a time. A blank line ends a document."""

    def flush() -> np.ndarray:
        ids, ends = tokenizer.encode_text(chunk)
        counts.add(chunk, ids)
        counts.documents += len(last_lines)
        ids = ids.copy()
        ids[ends[last_lines]] = DOCUMENT_END
        return ids

    yield np.array([DOCUMENT_END])
    chunk: list[tuple[str, ...]] = []  # tuples of strings cost the garbage collector nothing
    last_lines: list[int] = []
    characters, in_document = 0, False
    for line in lines:
        if words := tuple(line.split()):
            if characters > _CHUNK_CHARACTERS:
                yield flush()
                chunk, last_lines, characters = [], [], 0
            chunk.append(words)
            characters += len(line)
        elif in_document:
            last_lines.append(len(chunk) - 1)
        in_document = bool(words)
    if in_document:
        last_lines.append(len(chunk) - 1)
    yield flush()


def _shard_path(folder: Path, name: str, index: int) -> Path:
    return folder / f"{name}-{index:05d}.npy"


def write_split(folder: Path, name: str, lines: Iterable[str], tokenizer: Tokenizer) -> Split:
    split, digest = Split(), hashlib.sha256()
    dtype = np.dtype("<u2" if tokenizer.size < 2**16 else "<u4")
    waiting: list[np.ndarray] = []

    def flush() -> None:
        shard = np.concatenate(waiting)
        np.save(_shard_path(folder, name, len(split.shards)), shard)
        digest.update(shard.data)
        split.shards.append(len(shard))
        waiting.clear()

    for ids in _encode(lines, tokenizer, split.counts):
        if sum(map(len, waiting)) >= _SHARD_TOKENS:
            flush()
        waiting.append(ids.astype(dtype))
    flush()
    split.sha256 = digest.hexdigest()
    return split


def write_description(folder: Path, tokenizer: Tokenizer, splits: dict[str, Split]) -> None:
    tokenizer.save(folder)
    described = {name: asdict(split) for name, split in splits.items()}
    storage.write_manifest(folder, storage.DATA, {"tokenizer": tokenizer.fingerprint, "splits": described})


def _open_shard(path: Path, length: int) -> np.ndarray:
    try:
        shard = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError) as error:
        raise storage.damaged(path, error) from None
    if shard.shape != (length,) or shard.dtype.kind != "u":
        raise storage.damaged(path, f"it holds {shard.shape} {shard.dtype}, not {length} ids")
    return shard.view(np.ndarray)


def open_data(folder: Path) -> TokenData:
    described = storage.read_manifest(folder, storage.DATA)
    tokenizer = load_tokenizer(folder)
    try:
        if described["tokenizer"] != tokenizer.fingerprint:
            raise storage.damaged(folder, "its tokenizer is not the one that encoded it")
        splits = {name: Split(**{**s, "counts": Counts(**s["counts"])}) for name, s in described["splits"].items()}
    except (KeyError, TypeError) as error:
        raise storage.damaged(folder / "data.json", error) from None
    streams = {
        name: Stream([_open_shard(_shard_path(folder, name, i), length) for i, length in enumerate(split.shards)])
        for name, split in splits.items()
    }
    return TokenData(tokenizer, splits, streams)


def plain(ids: np.ndarray) -> np.ndarray:
    """Ids as a model sees them: a document ends with END like any line."""
    return np.maximum(ids, END)
