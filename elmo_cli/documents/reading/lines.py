"""Files to lines: the one place where bytes become text."""

import codecs
import io
import lzma
import os
import re
import sys
import unicodedata
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from elmo_cli import hub, storage
from elmo_cli.documents.reading import binary
from elmo_cli.documents.reading.arrow import is_data_set
from elmo_cli.errors import ElmoError, Empty, log

STDIN = Path("-")
MOST_LINE = 128_000_000  # characters; the corpus text8 is one line of 100 million
MOST_WORD = 4_000_000

_BYTE_ORDER_MARKS = {  # UTF-32 first, since its little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
    (codecs.BOM_UTF8,): "utf-8",
}
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1a]+")
_UNDECODED = re.compile("[\udc80-\udcff]")
_LINES_PER_STRAY = 50  # of sound UTF-8 beyond ASCII, for each line with a bad byte; fewer suggest another encoding
_SYSTEM_FILES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r")


class _CrlfLine(str):
    end = "\r\n"


class _CrLine(str):
    end = "\r"


class _MarkedLine(str):
    """It came after a byte-order mark, as the first of each file does in files joined with `cat`."""

    start, end = "\ufeff", "\n"


def line_start(line: str) -> str:
    """The byte-order mark that stood before a line of `read_lines`, if any, for a text that runs on."""
    return getattr(line, "start", "")


def line_end(line: str) -> str:
    """The characters that ended a line of `read_lines` in its file, for a text that runs on and has offsets."""
    return getattr(line, "end", "\n")


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path) if (name := hub.name_in(path)) is None else f"hf://{name}"


def files_in(sources: Sequence[Path]) -> list[Path]:
    """The files that `sources` name: folders are walked in sorted order. A data set counts as one file."""
    files = []
    for source in sources:
        if source == STDIN or is_data_set(source):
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


def is_hidden(path: Path) -> bool:
    """Whether a folder's entry is hidden, or is the system's or an editor's and not the user's."""
    return path.name.startswith((".", "~$")) or path.name.endswith("~") or path.name.lower() in _SYSTEM_FILES


def _can_be_entered(path: Path) -> bool:
    """A folder that cannot is listed as a file, so that it is named when it is read."""
    return path.is_dir() and os.access(path, os.R_OK | os.X_OK)


def visible_files(folder: Path) -> Iterator[Path]:
    """Every file under a folder, in sorted order, without what is hidden or lies in a hidden folder."""
    for entry in _entries(folder):
        yield from visible_files(entry) if _can_be_entered(entry) else [entry]


def _entries(folder: Path) -> list[Path]:
    """A link to a folder that holds it would never end."""
    entries = (entry for entry in sorted(folder.iterdir()) if not is_hidden(entry))
    return [entry for entry in entries if not (entry.is_symlink() and folder.resolve().is_relative_to(entry.resolve()))]


def _walk(folder: Path) -> Iterator[Path]:
    entries = _entries(folder)
    has_shards = any(path.suffix in (".parquet", ".arrow") for path in (*entries, *folder.glob("data/*")))
    for entry in entries:
        if entry.is_dir() and storage.kind_of(entry):
            log.warning(f"Skipped {entry}: elmo wrote it.")
        elif entry.suffix == ".ann" and entry.with_suffix(".txt").exists():
            log.warning(f"Skipped {entry}: it holds brat's annotations of the text beside it.")
        elif has_shards and entry.is_file() and re.match(r"_|README|LICEN|dataset_info", entry.name):
            log.warning(f"Skipped {entry}: it describes the data beside it.")
        elif not _can_be_entered(entry) or is_data_set(entry):
            yield entry
        else:
            yield from _walk(entry)


def _encoding_of(head: bytes, stated: str | None) -> str:
    """A byte-order mark wins over --encoding."""
    return next((name for marks, name in _BYTE_ORDER_MARKS.items() if head.startswith(marks)), stated or "utf-8")


def exact_encoding(head: bytes, stated: str | None) -> str:
    """One that reads a byte-order mark as a character, and writes none of its own."""
    name = codecs.lookup(_encoding_of(head, stated)).name.removesuffix("-sig")
    order = "-le" if head.startswith(codecs.BOM_UTF16_LE) else "-be"
    return name + order if name in ("utf-16", "utf-32") else name


def _text_stream(path: Path, encoding: str | None, stack: ExitStack) -> io.TextIOWrapper:
    stream = binary.uncompressed(sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb")), stack)
    head = stream.peek(4096)[:4096]
    if what := binary.other_kind(head, path):
        raise ElmoError(f"{name_of(path)} is {what}. Save it as plain text, which may be in gz, bz2, xz or zst.")
    try:
        text = io.TextIOWrapper(stream, _encoding_of(head, encoding), newline="")
    except LookupError:
        raise ElmoError(f"--encoding {encoding} is not a known encoding. Try utf-8, cp1252 or utf-16.") from None
    stack.callback(text.detach)  # standard input is not ours to close
    is_wide = codecs.lookup(text.encoding).name.startswith(("utf-16", "utf-32"))
    if not is_wide and b"\0" in head and len(_CONTROLS.findall(head)) > 3 + len(head) / 50:
        raise ElmoError(
            f"{name_of(path)} is full of NUL bytes, as binary files and UTF-16 are. "
            "Give a text file, or add --encoding utf-16-le or utf-16-be."
        )
    return text


def _check_length(place: str, line: str) -> None:
    if len(line.rstrip("\r\n")) > MOST_LINE:
        raise ElmoError(f"{place}, is longer than the limit of {MOST_LINE:,} characters. Break it into lines.")
    if any(word.end() - word.start() > MOST_WORD for word in re.finditer(r'(?<![^\s"])[^\s"]{1000,}', line)):
        raise ElmoError(f"{place}, has a word longer than the limit of {MOST_WORD:,} characters. Break it up.")


def _bad_byte(path: Path, number: int, byte: int, encoding: str) -> ElmoError:
    return ElmoError(
        f"{name_of(path)}, line {number}: the byte 0x{byte:02x} is not valid {encoding}. "
        "Name the file's encoding, as in --encoding cp1252 (Windows in Western Europe)."
    )


def _composed(path: Path, lines: Iterable[str]) -> Iterator[str]:
    """In NFC, and without stray bytes: NULs, and the few that are not UTF-8 in a file that evidently is."""
    sound, damaged, strays, first, refusal = 0, 0, 0, 0, None
    for number, line in enumerate(lines, 1):
        size = len(line)
        if not line.isascii():
            if bad := _UNDECODED.search(line):
                refusal = refusal or _bad_byte(path, number, ord(bad[0]) & 0xFF, "utf-8")
                if (damaged := damaged + 1) > 20 + sound / _LINES_PER_STRAY:
                    raise refusal
                line = _UNDECODED.sub("", line)
            sound += not bad
        if len(line := line.replace("\0", "")) < size:
            strays, first = strays + size - len(line), first or number
        yield unicodedata.normalize("NFC", line)
    if refusal and damaged > sound / _LINES_PER_STRAY:
        raise refusal
    if strays:
        log.warning(f"{name_of(path)}: stray bytes (NUL, or not UTF-8), left out: {strays:,} (first: line {first}).")


def read_lines(path: Path, encoding: str | None = None, composed: bool = True) -> Iterator[str]:
    """A file's lines. Only LF, CRLF and CR end one. Unless `composed`, each keeps its characters, for offsets."""
    lines = _decoded(path, encoding, lenient=composed)
    return _composed(path, lines) if composed else lines


def _decoded(path: Path, encoding: str | None, lenient: bool) -> Iterator[str]:
    """If `lenient`, a byte that is not UTF-8 becomes a lone surrogate."""
    number = 0
    try:
        with ExitStack() as stack:
            text = _text_stream(path, encoding, stack)
            if lenient and codecs.lookup(text.encoding).name == "utf-8":
                text.reconfigure(errors="surrogateescape")
            for number, line in enumerate(iter(partial(text.readline, MOST_LINE + 2), ""), 1):
                if len(line) > MOST_WORD:
                    _check_length(f"{name_of(path)}, line {number}", line)
                if line.startswith("\ufeff"):
                    marked = _MarkedLine(line[1:].rstrip("\r\n"))
                    marked.end = line[1 + len(marked) :] or "\n"
                    if line[1:]:
                        yield marked
                elif line.endswith(("\r\n", "\r")):
                    yield _CrLine(line[:-1]) if line[-1] == "\r" else _CrlfLine(line[:-2])
                elif line := line.removesuffix("\x1a"):  # DOS's end-of-file mark
                    yield line.removesuffix("\n")
    except UnicodeDecodeError as error:  # it holds the block of bytes that follows line `number`
        number += len(re.split(r"\r\n?|\n", error.object[: error.start].decode(error.encoding, "ignore")))
        raise _bad_byte(path, number, error.object[error.start], text.encoding) from None
    except UnicodeError as error:
        raise ElmoError(f"{name_of(path)} cannot be read as {encoding} ({error}). Try another --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if code := getattr(error, "errno", None):
            raise ElmoError(f"{name_of(path)} cannot be read: {os.strerror(code)}. Check the file.") from None
        if "too much memory" in str(error):
            raise ElmoError(
                f"{name_of(path)} has a long window. Pipe it in: zstd -dc --long=31 FILE | elmo ..."
            ) from None
        raise ElmoError(
            f"{name_of(path)} is cut short or damaged after line {number} ({error}). Get a whole copy of it."
        ) from None


def read_whole(path: Path, encoding: str | None) -> str:
    """A text with its own line ends, for offsets that count them."""
    deque(read_lines(path, encoding, composed=False), 0)  # for its checks and their messages
    with path.open("rb") as file, ExitStack() as stack:
        content = binary.uncompressed(file, stack).read()
    return content.decode(_encoding_of(content, encoding))


def read_corpus(
    files: Sequence[Path], encoding: str | None = None, read: Callable[[Path, str | None], Iterator[str]] = read_lines
) -> Iterator[str]:
    """The lines of every file, with a blank line, which ends a document, between files."""
    empty = []
    for index, path in enumerate(files):
        if index:
            yield ""
        has_text = False
        with suppress(Empty):
            for line in read(path, encoding):
                has_text = has_text or bool(line.strip())
                yield line
        if not has_text:
            empty.append(path)
    if len(empty) == len(files):
        raise ElmoError(f"{', '.join(map(name_of, empty[:3]))} is empty: it has no words. Give a file with text in it.")
    for path in empty:
        log.warning(f"{name_of(path)} is empty.")
