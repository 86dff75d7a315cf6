"""An input file, with the format that it is in and the user's word on its columns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path

from elmo_cli.errors import ElmoError, log
from elmo_cli.text.read import files_in, name_of, read_lines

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
_SUFFIXES = {
    **dict.fromkeys(("csv", "tsv"), "csv"),
    **dict.fromkeys(("json", "jsonl", "jsonlines", "ndjson"), "json"),
    **dict.fromkeys(("conll", "bio", "iob", "iob2", "bioes"), "conll"),
    "conllu": "conllu",
    **dict.fromkeys(("fasta", "faa"), "fasta"),
}
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){9}\s*$")
_RESIDUES = re.compile(r"([A-Z*-]+|[A-Za-z*-]{30,}|[acgtun]+)\s*$")
_CONLL_MARK = re.compile(r"-DOCSTART-(\s|$)|#begin document")
_TAG = re.compile(r"[A-Z][A-Z0-9$_:+-]*$|[BIESLU]-\S+$|(\([^*()]+)*\*\)*$")


@dataclass(frozen=True)
class Layout:
    """What the user said of a file: --format, --text-column, --label and --header. The rest is worked out."""

    format: str = "auto"
    text: tuple[str, ...] = ()
    label: str | None = None
    header: bool | None = None

    def with_text(self, *columns: str) -> "Layout":
        return replace(self, text=columns)


AUTOMATIC = Layout()


@dataclass
class Source:
    name: str
    format: str
    lines: Iterator[str]
    layout: Layout

    def error(self, place: str, problem: str) -> ElmoError:
        return ElmoError(f"{self.name}, {place}: {problem}")

    def tally(self, places: Sequence[str], what: str) -> None:
        """One warning for all the places that share a fault, if there are any."""
        if places:
            log.warning(f"{self.name}: {what}: {len(places):,} (first: {places[0]}).")


def open_source(path: Path, layout: Layout = AUTOMATIC, encoding: str | None = None, composed: bool = False) -> Source:
    """Unless `composed`, the text keeps its own characters, so that offsets into it hold."""
    if layout.format not in ("auto", *FORMATS):
        raise ElmoError(f"The format {layout.format} is not known. Choose auto, {', '.join(FORMATS)}.")
    if path.is_dir():
        raise ElmoError(f"{path} is a folder. Give a file.")
    lines = read_lines(files_in([path])[0], encoding, composed)
    head = list(islice(lines, _HEAD))
    found = _format_of(path, head) if layout.format == "auto" else layout.format
    return Source(name_of(path), found, chain(head, lines), layout)


def _format_of(path: Path, head: list[str]) -> str:
    rows = [line for line in head if line.strip()]
    if not rows:
        return "text"
    suffix = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower()).rpartition(".")[2]
    named = _SUFFIXES.get(suffix.rpartition("_")[2]) if "." in path.name else None  # as in .v4_gold_conll
    residues = [row for row in rows if not row.startswith((">", ";"))]
    if named == "fasta" or (rows[0].startswith(">") and residues and all(map(_RESIDUES.match, residues))):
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
    if named == "conll" or any(map(_CONLL_MARK.match, rows)) or _is_columns(head):
        return "conll"
    tabs, count = Counter(row.strip().count("\t") for row in rows).most_common(1)[0]
    return "csv" if named or (tabs and count > 0.8 * len(rows)) else "text"


def _is_columns(head: list[str]) -> bool:
    """A word on each line, with tags after it. Prose whose lines happen to be of one length is not."""
    kept = (line for line in head if not line.startswith("#"))
    blocks = [[line.split() for line in lines] for filled, lines in groupby(kept, lambda s: bool(s.strip())) if filled]
    rows = [row for block in blocks for row in block]
    if len(rows) < 2 * len(blocks) or not rows:
        return False
    regular = sum(len(row) == len(block[0]) > 1 for block in blocks for row in block) > 0.9 * len(rows)
    tabbed = all("\t" in line for line in head if line.strip() and not line.startswith("#"))
    if tabbed:
        return regular and (len(blocks) > 2 or sum(len(row) == 2 and bool(_TAG.match(row[1])) for row in rows) > 1)
    tags = [row[-1] for row in rows]
    is_tagged = sum(bool(_TAG.match(tag)) for tag in tags) > 0.6 * len(rows)
    is_spelled = all(len(cell) == 1 for row in rows for cell in row)  # a protein with spaces between its residues
    return regular and is_tagged and not is_spelled
