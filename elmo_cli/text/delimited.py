"""CSV and TSV: from lines to rows of cells, whatever the delimiter and the quoting."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from elmo_cli.text.read import MOST_LINE
from elmo_cli.text.source import Source, first_lines

_DELIMITERS = "\t;,|"
_MOST_SPANNED = 200  # lines of one TSV cell, where none of the first rows had more than one

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))  # a cell may be a whole document

Row = tuple[int, list[str]]  # a line number and the cells that start there


def usual_width(rows: Iterable[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(cells) for cells in rows if any(map(str.strip, cells)))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(widths.total(), 1)


def _parse(lines: Iterable[str], delimiter: str) -> Iterator[tuple[list[str], list[str] | None]]:
    """Each row's lines and its cells; no cells, and no more rows, once a cell passes the limit."""
    taken: list[str] = []

    def fed() -> Iterator[str]:
        for line in chain(lines, [""]):  # with one more, a quotation mark that is left open always spans lines
            taken.append(line)
            yield line + "\n"

    try:
        for cells in csv.reader(fed(), delimiter=delimiter, skipinitialspace=True):
            yield taken, cells
            taken = []
    except csv.Error:
        yield taken, None


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    tidy = (re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line) + "\n" for line in lines)
    try:
        list(csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _delimiter(head: list[str], name: str) -> str:
    def regularity(delimiter: str) -> float:
        width, share = usual_width(cells or [] for _, cells in islice(_parse(head, delimiter), 300))
        return share if width > 1 else 0

    if usual_width(line.split("\t") for line in head[:300])[0] > 1:
        return "\t"
    best = max(_DELIMITERS, key=regularity)
    return best if regularity(best) >= 0.5 else "," if ".csv" in name.lower() else "\t"


def _quoted(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    number = 1
    for taken, cells in _parse(lines, delimiter):
        is_stray = cells is None or ('"' in taken[0] and not _is_well_quoted(taken, delimiter))
        if is_stray and cells and not taken[1:] and len(plain := taken[0].split(delimiter)) == len(cells):
            cells = plain  # as in: "Hello" she said
        elif is_stray or cells is None:
            raise source.error(
                f"line {number}", 'a quotation mark is opened and not closed. Inside quotes, write it as "".'
            )
        yield number, cells
        number += len(taken)


def _tabbed(source: Source, head: list[str]) -> Iterator[Row]:
    """Many TSV files are not quoted at all, and their quotation marks are part of the text."""
    lines, rows = chain(head, source.lines), [taken for taken, _ in _parse(head, "\t")]
    spanning = [taken for taken in (rows[:-1] if source.ahead else rows) if taken[1:]]  # a head may end within a row
    if spanning and all(_is_well_quoted(taken, "\t") for taken in spanning):
        if usual_width(line.split("\t") for line in head)[1] < 1:
            return _quoted(source, lines, "\t")
    elif all(_is_well_quoted([line], "\t") for line in head if '"' in line):
        return _mostly_lines(lines, usual_width(line.split("\t") for line in head)[0])
    return enumerate((line.split("\t") for line in lines), 1)


def _mostly_lines(lines: Iterator[str], width: int) -> Iterator[Row]:
    """A row is a line, unless a quoted cell runs on where the lines would not be rows by themselves."""
    ahead, number = deque(islice(lines, _MOST_SPANNED)), 1
    while ahead:
        taken, cells = [ahead[0]], ahead[0].split("\t")
        if '"' in ahead[0]:
            run, parsed = next(_parse(ahead, "\t"))
            is_regular = all(line.count("\t") + 1 == width for line in run)
            if parsed and _is_well_quoted(run, "\t") and (len(run) == 1 or (len(parsed) == width and not is_regular)):
                taken, cells = run, parsed
        yield number, cells
        number += len(taken)
        for _ in taken:
            ahead.popleft()
        ahead.extend(islice(lines, len(taken)))


def read_cells(source: Source) -> Iterator[Row]:
    """Every row, with no spaces around its cells. An empty one has no cells."""
    head = first_lines(source.lines, source.ahead)
    if head and (said := re.fullmatch(r"sep=([^\s\"]|\t)", head[0])):  # Excel's own hint
        delimiter, head[0] = said[1], ""
    else:
        delimiter = _delimiter(head, source.name)
    if source.is_workbook:
        width = max((line.count("\t") for line in head), default=0)
        rows: Iterator[Row] = enumerate(
            ((line + "\t" * (width - line.count("\t"))).split("\t") for line in chain(head, source.lines)), 1
        )
    else:
        rows = _tabbed(source, head) if delimiter == "\t" else _quoted(source, chain(head, source.lines), delimiter)
    return ((number, cells if any(cells := [cell.strip() for cell in raw]) else []) for number, raw in rows)
