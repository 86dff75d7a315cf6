"""An input file, with the format that it is in and the user's word on its columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

from elmo_cli.errors import ElmoError, Empty, log
from elmo_cli.text.arrow import is_data_set, read_rows
from elmo_cli.text.read import STDIN, files_in, name_of, read_lines
from elmo_cli.text.sniff import WORKBOOK, zipped_kind
from elmo_cli.text.workbook import read_workbook

FORMATS = {
    "text": "plain text",
    "csv": "a table",
    "json": "JSON",
    "fasttext": "fastText lines",
    "conll": "CoNLL columns",
    "conllu": "CoNLL-U",
    "fasta": "FASTA",
}
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")

_HEAD = 300  # lines that the format is told from
_STREAMED_AHEAD = 2000
_HEAD_CHARACTERS = 8_000_000
_SUFFIXES = {
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "jsonlines", "ndjson"), "json"),
    **dict.fromkeys(("conll", "bio", "iob", "iob2", "bioes"), "conll"),
    "conllu": "conllu",
    **dict.fromkeys(("fasta", "fa", "faa", "fas", "ffn", "fna", "pep"), "fasta"),
}
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){9}\s*$")
_RESIDUES = re.compile(r"([A-Z*-]+|[A-Za-z*-]{30,}|[acgtun]+)\s*$")
_SPAN_TAG = re.compile(r"O$|[BIESLUM][-_]\S+$|(\([^*()]+)*\*\)*$")
_TAG = re.compile(rf"[A-Z][A-Z0-9$_:+-]*$|{_SPAN_TAG.pattern}")


@dataclass(frozen=True)
class Layout:
    """What the user said of a file: --format, --text-column, --label and --header. The rest is worked out."""

    format: str = "auto"
    text: tuple[str, ...] = ()
    label: str | None = None
    header: bool | None = None


AUTOMATIC = Layout()


@dataclass
class Source:
    name: str
    format: str
    lines: Iterator[str]
    layout: Layout
    head: Sequence[str] = ()  # the first of `lines`
    is_guessed: bool = False  # whether the format was told from the text alone
    is_workbook: bool = False  # then tabs separate, and nothing is quoted
    records: Iterator[dict[str, Any]] | None = None  # a data set's rows, in place of JSON lines
    keeps_rows: bool = False  # whether a table's empty rows keep their places
    ahead: int | None = None  # rows that the columns are told from, while the rest stream; None is all

    def __str__(self) -> str:
        what = "a data set" if self.records else WORKBOOK if self.is_workbook else FORMATS[self.format]
        return f"{self.name} as {what}"

    def error(self, place: str, problem: str) -> ElmoError:
        return ElmoError(f"{self.name}, {place}: {problem}")

    def tally(self, places: Sequence[str], what: str) -> None:
        """One warning for all the places that share a fault, if there are any."""
        if places:
            log.warning(f"{self.name}: {what}: {len(places):,} (first: {places[0]}).")

    def no_examples(self) -> Empty:
        return Empty(f"{self.name} is empty: it has no examples. Check the file.")


def open_source(
    path: Path, layout: Layout = AUTOMATIC, encoding: str | None = None, composed: bool = False, streamed: bool = False
) -> Source:
    """Unless `composed`, the text keeps its own characters, so that offsets into it hold."""
    if layout.format not in ("auto", *FORMATS):
        raise ElmoError(f"The format {layout.format} is not known. Choose auto, {', '.join(FORMATS)}.")
    name, ahead = name_of(path), _STREAMED_AHEAD if streamed else None
    if path != STDIN and is_data_set(path):
        return Source(name, "json", iter(()), layout, records=read_rows(path), ahead=ahead)
    if path.is_dir():
        raise ElmoError(f"{path} is a folder. Give a file.")
    is_workbook = files_in([path])[0].is_file() and zipped_kind(path) == WORKBOOK
    lines = read_workbook(path) if is_workbook else read_lines(path, encoding, composed)
    head = first_lines(lines, _HEAD)
    suffix = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower()).rpartition(".")[2] if "." in path.name else ""
    suffix = "tsv" if is_workbook else suffix.rpartition("_")[2]  # as in .v4_gold_conll
    found = _format_of(suffix, head) if layout.format == "auto" else layout.format
    is_guessed = layout.format == "auto" and suffix not in _SUFFIXES
    return Source(name, found, chain(head, lines), layout, head, is_guessed, is_workbook, ahead=ahead)


def first_lines(lines: Iterator[str], count: int | None) -> list[str]:
    """So many, or fewer if they are very long. None is all."""
    head, size = [], 0
    for line in islice(lines, count):
        head.append(line)
        if count and (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > 20:
            break
    return head


def _format_of(suffix: str, head: list[str]) -> str:
    rows, named = [line for line in head if line.strip()], _SUFFIXES.get(suffix)
    if not rows:
        return "text"
    if (named == "fasta" and (suffix != "fa" or rows[0][0] in ">;")) or _is_fasta(rows):  # .fa is also Persian
        return "fasta"
    if named == "json" or _JSON.match(" ".join(row[:200] for row in rows[:3])):
        return "json"
    if sum(bool(FASTTEXT_LABEL.search(row)) for row in rows) > 0.8 * len(rows):
        return "fasttext"
    if suffix == "csv":
        return "csv"
    data = [row for row in rows if not row.startswith("#")]
    if named == "conllu" or (0 < len(data) < len(head) and all(map(_CONLLU_ROW.match, data[:3]))):
        return "conllu"
    if named == "conll" or any(row.startswith("#begin document") for row in rows) or _is_columns(head):
        return "conll"
    tabs, count = Counter(row.strip().count("\t") for row in rows).most_common(1)[0]
    return "csv" if named == "csv" or (tabs and count > 0.8 * len(rows)) else "text"


def _is_fasta(rows: list[str]) -> bool:
    residues = [row.strip() for row in rows if not row.startswith((">", ";"))]
    return rows[0].startswith(">") and all(map(_RESIDUES.match, residues)) and sum(map(len, residues)) > 4


def _is_columns(head: list[str]) -> bool:
    """A word on each line, with tags after it. Prose whose lines happen to be of one length is not."""
    kept = ["" if line.startswith("-DOCSTART-") else line for line in head if not line.startswith("#")]
    blocks = [[line.split(None, 200) for line in lines] for filled, lines in groupby(kept, _is_filled) if filled]
    rows = [row for block in blocks for row in block]
    if not rows or sum(len(row) == len(block[0]) for block in blocks for row in block) <= 0.9 * len(rows):
        return False
    width, tags = Counter(map(len, rows)).most_common(1)[0][0], [row[-1] for row in rows]
    if any(line.startswith("-DOCSTART-") for line in head) and len({len(block[0]) for block in blocks}) < 3:
        return True
    if width == 1 or len(rows) < 2 * len(blocks):
        return False
    if all("\t" in line for line in kept if line.strip()):
        return len(blocks) > 2 or sum(len(row) == 2 and bool(_TAG.match(row[1])) for row in rows) > 1
    if all(len(cell) == 1 for row in rows for cell in row):  # a protein with spaces between its residues
        return False
    if sum(bool(_SPAN_TAG.match(tag)) for tag in tags) > 0.6 * len(rows):
        return True
    # Other tags are few beside the words, in sentences of several lengths.
    words = max(len({row[place] for row in rows if row[place:]}) for place in range(width - 1))
    is_short = width <= 3 or (width <= 15 and all(map(_TAG.match, tags[:5])))
    return is_short and len({len(block) for block in blocks}) > 2 and 2 * len(set(tags)) <= words


def _is_filled(line: str) -> bool:
    return bool(line.strip())
