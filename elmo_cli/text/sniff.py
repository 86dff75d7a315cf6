"""What a file's bytes are: compressed, text in some encoding, or something else that has a name."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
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
WORKBOOK = "an Excel workbook"
_ZIPPED = {"word/document.xml": "a Word file", "xl/workbook.xml": WORKBOOK, "content.xml": "an OpenDocument file"}
_MARKED = {  # UTF-32 first, since its little-endian mark starts with UTF-16's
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


_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": _zstd,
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
