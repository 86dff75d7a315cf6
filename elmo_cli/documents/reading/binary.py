"""Files that are not plain text: compressed ones are unpacked, and others are named."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

_NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file",
    b"{\\rtf": "a rich text file, as Word and TextEdit save",
    b"PAR1\x15": "Parquet, which has to be a file of its own and not compressed again",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy array",
    b"7z\xbc\xaf": "a 7-Zip archive",
}
_ZIPPED = {"word/document.xml": "a Word file", "xl/workbook.xml": "a workbook", "content.xml": "an OpenDocument file"}


def _zstd(stream: Any) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(stream, "zstd"))


class _Streams(io.RawIOBase):
    """Compressed streams end to end. The standard library stops in silence at a later one that is damaged."""

    def __init__(self, file: Any, start: Callable[[], Any]) -> None:
        self._file, self._start, self._decompressor = file, start, start()

    def readable(self) -> bool:
        return True

    def _next_stream(self) -> bytes:
        padding, rest = b"\0" if self._start is lzma.LZMADecompressor else b"", self._decompressor.unused_data
        while not rest.lstrip(padding):
            if not (rest := self._file.read(1 << 16)):
                return b""
        self._decompressor = self._start()
        return rest.lstrip(padding)

    def readinto(self, buffer: Any) -> int:
        found = b""
        while not found:
            if self._decompressor.eof:
                if not (more := self._next_stream()):
                    break
            elif not self._decompressor.needs_input:
                more = b""
            elif not (more := self._file.read(1 << 16)):
                raise EOFError("it ends within a compressed stream")
            found = self._decompressor.decompress(more, len(buffer))
        buffer[: len(found)] = found
        return len(found)


_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": lambda file: io.BufferedReader(_Streams(file, bz2.BZ2Decompressor)),
    rb"\xfd7zXZ": lambda file: io.BufferedReader(_Streams(file, lzma.LZMADecompressor)),
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _zstd,
}


def uncompressed(stream: Any, stack: ExitStack) -> Any:
    """The stream's bytes, unpacked if they are compressed. The result has `peek`."""
    stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    for magic, opener in _COMPRESSED.items():
        if re.match(magic, stream.peek(16)):
            stream = stack.enter_context(opener(stream))
    return stream


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(16)
    return any(re.match(magic, head) for magic in _COMPRESSED)


def zipped_kind(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return next((what for name, what in _ZIPPED.items() if name in archive.namelist()), None)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None


def other_kind(head: bytes, path: Path) -> str | None:
    """The kind of file that starts with these bytes, or None for text."""
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            return (magic.startswith(b"PK") and path.is_file() and zipped_kind(path)) or what
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        return "a tar archive"
    return None
