"""Files with an example in each row, as one kind of table: CSV and TSV, records, and fastText's lines."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from elmo_cli.errors import log
from elmo_cli.text.delimited import Row, read_cells, usual_width
from elmo_cli.text.records import read_records
from elmo_cli.text.source import FASTTEXT_LABEL, Source

_TITLE_ROWS = 10  # that may stand above a header
_MOST_COLUMNS = 20_000

PlacedRow = tuple[str, list[Any]]


class Table(NamedTuple):
    """`rows` are those that the source looks ahead at, and `every` goes on past them, once."""

    names: list[str] | None
    rows: list[list[Any]]  # None where a record lacks a key
    places: list[str]
    rest: Iterable[PlacedRow] = ()

    @property
    def width(self) -> int:
        return len(self.names or self.rows[0])

    def every(self) -> Iterator[PlacedRow]:
        return chain(zip(self.places, self.rows, strict=True), self.rest)


def plain_name(name: str) -> str:
    """`Sentence A` and `sentence_a` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+|\d*+[.,]\d+)(e[-+]?\d+)?", cell))


def read_table(source: Source, known: Collection[str] = ()) -> Table:
    """`known` names, as `plain_name` writes them, mark a row as the header."""
    names: list[str] | None
    if source.format == "json":
        names, rows = _keyed(source)
    elif source.format == "fasttext":
        names, rows = ["label", "text"], _fasttext(source)
    else:
        names, rows = _delimited(source, known)
    head = list(islice(rows, source.ahead))
    if not head or not head[0][1]:
        raise source.no_examples()
    return Table(names, [row for _, row in head], [place for place, _ in head], rows)


def _check_width(source: Source, place: str, width: int) -> None:
    if width > _MOST_COLUMNS:
        raise source.error(place, f"there are {width:,} columns, and the limit is {_MOST_COLUMNS:,}. Keep fewer.")


def _keyed(source: Source) -> tuple[list[str], Iterator[PlacedRow]]:
    records = read_records(source)
    head = list(islice(records, source.ahead))
    names = list(dict.fromkeys(key for _, record in head for key in record))
    _check_width(source, "in its keys", len(names))
    return names, ((place, [record.get(name) for name in names]) for place, record in chain(head, records))


def _fasttext(source: Source) -> Iterator[PlacedRow]:
    for number, line in enumerate(source.lines, 1):
        labels = FASTTEXT_LABEL.findall(line)
        if len(labels) > 1 and not source.ahead:  # a corpus and a file to predict on do not need theirs
            raise source.error(f"line {number}", f"it has {len(labels)} labels, and an example can have one. Keep one.")
        if line.strip():
            yield f"line {number}", [labels[0] if labels else "", FASTTEXT_LABEL.sub("", line).strip()]


def _is_header(source: Source, first: Row, below: Sequence[Row], known: Collection[str]) -> bool:
    """Known names; or short ones that never come again in their columns, of which one heads labels or numbers."""
    number, cells = first
    columns = [[row[place] for _, row in below if place < len(row) and row != cells] for place in range(len(cells))]
    named = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell]
    familiar = sum(plain_name(cell) in known for cell, _ in named)
    if familiar >= min(2, len(named)):
        return True
    if any(column.count(cell) > len(column) / 10 * (plain_name(cell) in known) for cell, column in named):
        return False
    if familiar:
        return True
    if len(named) < 2 or any(len(cell.split()) > 3 or len(cell) > 40 or is_number(cell) for cell, _ in named):
        return False
    if is_header := any(len(set(column)) <= len(column) / 2 or all(map(is_number, column)) for _, column in named):
        log.warning(f"{source.name}: line {number} is read as a header. If it is an example, add --no-header.")
    return is_header


def _delimited(source: Source, known: Collection[str]) -> tuple[list[str] | None, Iterator[PlacedRow]]:
    rest = read_cells(source)
    head, layout = list(islice(rest, source.ahead)), source.layout
    rows = [row for row in head if row[1]]
    width, names = usual_width(cells for _, cells in rows)[0], None
    _check_width(source, "in its rows", max((len(cells) for _, cells in rows), default=0))
    is_title = [width > 1 and not any(cells[1:]) for _, cells in rows[:_TITLE_ROWS]]
    top = is_title.index(False) if False in is_title else 0
    if rows and layout.header is not False:
        asked = {plain_name(name) for name in (*layout.text, layout.label) if name and not is_number(name)}
        if layout.header or _is_header(source, rows[top], rows[top + 1 :], {*known, *asked}):
            if top:
                log.warning(f"{source.name}: what stands above the header on line {rows[top][0]} is read as a title.")
            names, head = rows[top][1], [row for row in head if row[0] > rows[top][0]]
            width = max(place for place, name in enumerate(names, 1) if name)
    return names and names[:width], _even(source, chain(head, rest), names, width)


def _even(source: Source, rows: Iterable[Row], names: list[str] | None, width: int) -> Iterator[PlacedRow]:
    repeats, empty = [], list[int]()
    for number, cells in rows:
        if not cells:
            empty += [number] * source.keeps_rows  # those at the end are no rows
            continue
        yield from ((f"line {own}", [None] * width) for own in empty)
        empty = []
        if cells == names and not source.keeps_rows:
            repeats.append(f"line {number}")
        elif len(cells) < width or any(cells[width:]):
            plain = ", or add --format text to read each line as it is" if source.is_guessed and source.ahead else ""
            raise source.error(
                f"line {number}",
                f"this row has {len(cells)} columns where the others have {width}. Mend it{plain}. A cell that holds "
                "the delimiter needs quotation marks around it.",
            )
        else:
            yield f"line {number}", cells[:width]
    source.tally(repeats, "repeats of the header, left out")
