"""What a file's bytes are: compressed, text in some encoding, or something else that has a name."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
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
WORKBOOK = "an Excel workbook"
_ZIPPED = {"word/document.xml": "a Word file", "xl/workbook.xml": WORKBOOK, "content.xml": "an OpenDocument file"}
_MARKED = {  # UTF-32 first, since its little-endian mark starts with UTF-16's
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Those that old files are in, the commonest first.
_LEGACY = [f"cp{number}" for number in (1252, 1251, 1250, 1256, 1253, 1254, 1255, 1257, 874, 932, 949)]
_LEGACY += ["gb18030", "big5", "euc_jp", "koi8_r", "iso8859_2", "mac_roman"]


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
        padding, rest = b"\0" * (self._start is lzma.LZMADecompressor), self._decompressor.unused_data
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
    """A stream that can `peek`."""
    stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    for magic, opener in _COMPRESSED.items():
        if re.match(magic, stream.peek(16)):
            stream = stack.enter_context(opener(stream))
    return stream


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKED.items() if head.startswith(mark)), None)


def is_utf8(path: Path) -> bool:
    """Whether it has more than ASCII and is valid UTF-8, which other encodings hardly ever are by chance."""
    decoder, is_ascii = codecs.getincrementaldecoder("utf-8")(), True
    with ExitStack() as stack, suppress(UnicodeError):
        stream = uncompressed(stack.enter_context(path.open("rb")), stack)
        while block := stream.read(1 << 20):
            is_ascii &= decoder.decode(block).isascii()
        return not (decoder.decode(b"", True) or is_ascii)
    return False


def zipped_kind(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return next((what for name, what in _ZIPPED.items() if name in archive.namelist()), None)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return None


def other_kind(head: bytes, path: Path) -> str | None:
    """What a file that starts so is, if it is not text."""
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            return (magic.startswith(b"PK") and path.is_file() and zipped_kind(path)) or what
    if head[257:262] == b"ustar" and b"\0" in head[:257]:
        return "a tar archive"
    return None


def likely_encoding(sample: bytes) -> str:
    """Of bytes that are not UTF-8. It is only ever suggested."""
    from charset_normalizer import from_bytes

    found = from_bytes(sample, cp_isolation=_LEGACY)
    # Where accents are few, many encodings fit as well as any other, and the commonest is the best bet.
    few = sum(byte > 127 for byte in sample) < 0.2 * len(sample)
    fitting = [name for match in found if match.chaos <= found[0].chaos for name in match.could_be_from_charset]
    return "cp1252" if not fitting or (few and "cp1252" in fitting) else fitting[0]
