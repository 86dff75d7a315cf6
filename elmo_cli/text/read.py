"""Files to lines: the one place where bytes become text."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from elmo_cli import storage
from elmo_cli.errors import ElmoError, log

STDIN = Path("-")

_COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a zip archive, or a Word or Excel file",
    b"\xd0\xcf\x11\xe0": "an old Word or Excel file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
_MARKED = {  # UTF-32 first, since its little-endian mark starts with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNDECODED = re.compile("[\udc00-\udcff]")


def _mark_undecoded(error: Any) -> tuple[str, int]:
    """Leave a lone surrogate for a bad byte, so that the error can name the line that holds it."""
    return chr(0xDC00 + error.object[error.start]), error.end


codecs.register_error("elmo.mark", _mark_undecoded)


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def files_in(sources: Sequence[Path]) -> list[Path]:
    """The files that `sources` name: folders are walked in sorted order."""
    files = []
    for source in sources:
        if source == STDIN:
            files.append(source)
        elif not source.exists():
            raise ElmoError(f"{source} does not exist. Check the path.")
        elif storage.kind_of(source):
            raise ElmoError(f"{source} is a folder that elmo wrote, and text is needed here. Give the text's file.")
        elif source.is_dir():
            if not (found := list(_walk(source))):
                raise ElmoError(f"The folder {source} holds no files. Give text files, or a folder that has some.")
            files += found
        else:
            files.append(source)
    return files


def _walk(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or storage.kind_of(entry):
            log.warning(f"Skipped {entry}: it is hidden, or elmo wrote it.")
        elif not entry.is_dir():
            yield entry
        elif not (entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve())):
            yield from _walk(entry)


def _text_stream(path: Path, encoding: str | None, stack: ExitStack) -> io.TextIOWrapper:
    stream: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)
    for magic, opener in _COMPRESSED.items():
        if re.match(magic, stream.peek(16)):
            stream = stack.enter_context(opener(stream))
    head = stream.peek(16)
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise ElmoError(f"{name_of(path)} is {what}. Save it as plain text, which may be in gz, bz2 or xz.")
    marked = next((name for mark, name in _MARKED.items() if head.startswith(mark)), "utf-8")
    try:
        text = io.TextIOWrapper(stream, encoding or marked, errors="elmo.mark")
    except LookupError:
        raise ElmoError(f"--encoding {encoding} is not a known encoding. Try utf-8, cp1252 or utf-16.") from None
    stack.callback(text.detach)  # standard input is not ours to close
    return text


def read_lines(path: Path, encoding: str | None = None, composed: bool = True) -> Iterator[str]:
    """A file's lines, by default in composed Unicode (NFC). Only LF, CRLF and CR end a line."""
    number = 0
    try:
        with ExitStack() as stack:
            text = _text_stream(path, encoding, stack)
            for number, line in enumerate(text, 1):
                if "\0" in line:
                    raise ElmoError(
                        f"{name_of(path)}, line {number}, has a NUL byte, so it is not plain text. "
                        "If it is UTF-16, add --encoding utf-16-le."
                    )
                if not line.isascii():
                    if bad := _UNDECODED.search(line):
                        raise ElmoError(
                            f"{name_of(path)}, line {number}: the byte 0x{ord(bad[0]) - 0xDC00:02x} is not valid "
                            f"{text.encoding}. Name the file's encoding, such as --encoding cp1252."
                        )
                    # Files joined with `cat` keep their byte-order marks at the starts of lines.
                    line = line.removeprefix("\ufeff")
                    line = unicodedata.normalize("NFC", line) if composed else line
                if line:
                    yield line.removesuffix("\n")
    except UnicodeError as error:
        raise ElmoError(f"{name_of(path)} cannot be read as {encoding} ({error}). Try another --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if code := getattr(error, "errno", None):
            raise ElmoError(f"{name_of(path)} cannot be read: {os.strerror(code)}. Check the file.") from None
        raise ElmoError(
            f"{name_of(path)} is cut short or damaged after line {number} ({error}). Get a whole copy of it."
        ) from None


def read_corpus(
    files: Sequence[Path], encoding: str | None = None, read: Callable[[Path, str | None], Iterator[str]] = read_lines
) -> Iterator[str]:
    """The lines of every file, with a blank line, which ends a document, between files."""
    empty = []
    for place, path in enumerate(files):
        if place:
            yield ""
        has_text = False
        for line in read(path, encoding):
            has_text = has_text or bool(line.strip())
            yield line
        if not has_text:
            empty.append(path)
    if len(empty) == len(files):
        raise ElmoError(f"{', '.join(map(name_of, empty[:3]))} is empty: it has no words. Give a file with text in it.")
    for path in empty:
        log.warning(f"{name_of(path)} is empty.")
