"""CSV and TSV, whatever the delimiter and the quoting."""

import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from tempfile import SpooledTemporaryFile

from elmo_cli.documents.annotations.base import LEAST_DOUBTED, Wanted
from elmo_cli.documents.cells import as_text, guarded, is_missing
from elmo_cli.documents.document import Place, Record, Tally, Value
from elmo_cli.documents.formats.base import Format, Head
from elmo_cli.documents.reading.lines import MOST_LINE, line_end, line_start
from elmo_cli.documents.rows.table_rows import table_rows
from elmo_cli.documents.source import Source, first_lines
from elmo_cli.documents.tables.added import is_added, with_added
from elmo_cli.documents.tables.header import Cells, find_header, is_comment
from elmo_cli.documents.tables.notes import without_notes
from elmo_cli.documents.tables.table import Row, Table, check_width, keys_for, table_of, written_name
from elmo_cli.errors import counted

ALL_QUOTED = re.compile(r'"(?:[^"]|"")*+"(?:([,\t])"(?:[^"]|"")*+")+')  # as a header that elmo wrote is

_DELIMITERS = "\t;,|"
_MOST_SPANNED = 200  # lines of one TSV cell, where none of the first rows had more than one

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))  # a cell may be a whole document


def usual_width(rows: Iterable[list[str]]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(cells) for cells in rows if any(map(str.strip, cells)))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(widths.total(), 1)


def _parse(
    lines: Iterable[str], delimiter: str, is_padded: bool = False
) -> Iterator[tuple[list[str], list[str] | None]]:
    """Each row's lines and its cells; no cells, and no more rows, once a cell passes the limit."""
    taken: list[str] = []

    def fed() -> Iterator[str]:
        for line in chain(lines, [""]):  # with one more, a quotation mark that is left open always spans lines
            taken.append(line)
            yield (line_start(line) if taken[1:] else "") + line + line_end(line)

    try:
        for cells in csv.reader(fed(), delimiter=delimiter, skipinitialspace=is_padded):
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


def delimiter_of(head: Sequence[str], name: str) -> str:
    """The one that gives most rows the same number of cells. A tab seldom stands in a text, so it needs less."""

    def regularity(rows: Iterable[list[str]]) -> float:
        width, share = usual_width(islice(rows, 300))
        return share if width > 1 else 0

    if head and (quoted := ALL_QUOTED.fullmatch(head[0])):
        return quoted[1]
    if ".csv" in name.lower() and head and head[0].strip('" ').lower() == "text":  # the header of a single column
        return ","
    shares = {mark: regularity(cells or [] for _, cells in _parse(head, mark, True)) for mark in _DELIMITERS}
    best = max(shares, key=shares.__getitem__)
    if (tabbed := regularity(line.split("\t") for line in head)) and (shares[best] < 1 or tabbed == 1):
        return "\t"
    return best if shares[best] >= 0.5 else "," if ".csv" in name.lower() else "\t"


def _is_padded(head: Sequence[str], delimiter: str) -> bool:
    """Whether the spaces after a delimiter are layout, and not text: each has some, or they precede a quoted cell."""
    bare, mark = re.sub(r'"[^"]*"', '"', "\n".join(head)), re.escape(delimiter)
    return bool(re.search(f'{mark} +"', bare)) or (f"{delimiter} " in bare and not re.search(rf'{mark}[^\s"]', bare))


def _quoted(source: Source, head: Sequence[str], delimiter: str) -> Iterator[Cells]:
    number = 1
    for taken, cells in _parse(chain(head, source.lines), delimiter, _is_padded(head, delimiter)):
        if cells is None:
            raise source.line(number).error(
                f"a cell passes the limit of {csv.field_size_limit():,} characters. Break it into several rows."
            )
        if '"' in taken[0] and not _is_well_quoted(taken, delimiter):
            if taken[1:] or len(plain := taken[0].split(delimiter)) != len(cells):
                raise source.line(number).error(
                    'a quotation mark is opened and not closed. Inside quotes, write it as "".'
                )
            cells = plain  # as in: "Hello" she said
        yield number, cells
        number += len(taken)


def _tabbed(source: Source, head: list[str]) -> Iterator[Cells]:
    """Many TSV files are not quoted at all, and their quotation marks are part of the text."""
    lines, rows = chain(head, source.lines), [taken for taken, _ in _parse(head, "\t")]
    spanning = [
        taken for taken in (rows[:-1] if source.sniff_rows else rows) if taken[1:]
    ]  # a head may end within a row
    if spanning and all(_is_well_quoted(taken, "\t") for taken in spanning):
        if usual_width(line.split("\t") for line in head)[1] < 1:
            return _quoted(source, head, "\t")
    elif all(_is_well_quoted([line], "\t") for line in head if '"' in line):
        return _mostly_lines(lines, usual_width(line.split("\t") for line in head)[0])
    return enumerate((line.split("\t") for line in lines), 1)


def _mostly_lines(lines: Iterator[str], width: int) -> Iterator[Cells]:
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


def cells_in(source: Source, delimiter: str = "") -> tuple[str, Iterator[Cells]]:
    """The delimiter, which is guessed unless it is given; and every row, with its cells as they are written."""
    head = first_lines(source.lines, source.sniff_rows)
    if source.is_workbook:
        return "\t", enumerate(csv.reader(chain(head, source.lines), delimiter="\t"), 1)
    if head and (said := re.fullmatch(r"sep=([^\s\"]|\t)", head[0])):  # Excel's own hint
        return said[1], _quoted(source, ["", *head[1:]], said[1])
    delimiter = delimiter or delimiter_of(head, source.name)
    may_be_unquoted = delimiter == "\t" and not (head and ALL_QUOTED.fullmatch(head[0]))
    return delimiter, _tabbed(source, head) if may_be_unquoted else _quoted(source, head, delimiter)


def _trimmed(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _is_column(source: Source, rows: list[Cells], column: int) -> bool:
    """Of a last one with no name. In a workbook, whose cells cannot have slipped, labels may have been begun there."""
    cells = [row[column] for _, row in rows if column < len(row) and not is_missing(row[column])]
    has_labels = source.is_workbook and len(cells) >= LEAST_DOUBTED and 1 < len(set(cells)) <= len(cells) / 2
    return has_labels or 2 * sum(any(row[column:]) for _, row in rows) > len(rows)


def read_table(source: Source, wanted: Wanted) -> Table:
    delimiter, rest = cells_in(source)
    head = list(islice(rest, source.sniff_rows))
    filled = [(number, trimmed) for number, cells in head if any(trimmed := _trimmed(cells))]
    width, names = usual_width(cells for _, cells in filled)[0], None
    check_width(source.line(1), max((len(cells) for _, cells in filled), default=0))
    if header := find_header(source, filled, width, wanted.header_hints(), is_table=source.format == FORMAT.name):
        names, filled = dict(head)[header[0]], [row for row in filled if row[0] > header[0]]
        while not names[-1].strip() and not _is_column(source, filled, len(names) - 1):
            names = names[:-1]  # a delimiter at the line's end
        head = [row for row in head if row[0] > header[0]]
    keys = keys_for(names, width) if names else with_added(keys_for(None, width), (cells for _, cells in filled))
    rows = _rows(source, chain(head, rest), keys, header and header[1], wanted)
    if wanted.labelled:
        rows = without_notes(rows, bool(header) and not source.layout.header, not wanted.needs_words)
    keys = keys if names else [key for key in keys if not is_added(key)]
    return table_of(source, rows, keys, bool(names))._replace(delimiter=delimiter, header=header[0] if header else 0)


def _rows(
    source: Source, rows: Iterable[Cells], keys: list[str], header: list[str] | None, wanted: Wanted
) -> Iterator[Row]:
    """Empty rows keep their places, but for those at the end. In a single column, a blank line is one."""
    width, empty = len(keys), list[Row]()
    with Tally() as tally:
        for number, cells in rows:
            place = source.line(number)
            if not any(trimmed := _trimmed(cells)):
                is_row = len(cells) > 1 or width == 1
                empty.append((place, dict(zip(keys, chain(cells, [""] * width), strict=False)) if is_row else {}))
                continue
            yield from empty
            empty = []
            if trimmed == header and (wanted.labelled or (wanted.needs_words and width > 1)):
                tally.add("repeats of the header, left out", place)
            elif len(cells) >= width and not any(trimmed[width:]):
                yield place, dict(zip(keys, cells, strict=False))
            elif source.is_workbook:  # whose cells cannot have slipped, as those of a CSV file may
                tally.add("rows with cells to the right of the named columns, read without those", place)
                if any(trimmed[:width]):
                    yield place, dict(zip(keys, cells, strict=False))
            elif is_comment(cells, width) and re.match("#+( |$)", cells[0]):
                tally.add("comment lines, left out", place)
            else:
                may_be_text = source.is_guessed and not wanted.labelled
                plain = ", or add --format text to read each line as it is" if may_be_text else ""
                raise place.error(
                    f"this row has {counted(len(cells), 'column')} where the others have {width}. "
                    f"It starts with {cells[0][:20]!r}. Mend it{plain}. An empty cell needs its delimiter too. "
                    "A cell that holds the delimiter needs quotation marks around it."
                )


def _cell(value: Value) -> str:
    return guarded(as_text([value])[1:-1] if isinstance(value, list) else as_text(value))


def write_table(delimiter: str, records: Iterable[Record]) -> Iterator[str]:
    """Lists and objects stand in their cells as JSON. Any row may bring a new column, so the rows wait on disk."""

    def line(cells: Iterable[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)
        return text.getvalue()

    keys, known = list[str](), set[str]()
    with SpooledTemporaryFile(1 << 24) as waiting:
        for number, record in enumerate(records, 1):
            if not record.keys() <= known:
                check_width(Place("The output", f"row {number}"), len(known | record.keys()))
                at = len(keys)
                for key in reversed(record):  # a new one goes before the key that follows it in its row
                    if key in known:
                        at = keys.index(key)
                    else:
                        keys.insert(at, key)
                known.update(record)
            waiting.write(json.dumps({key: _cell(value) for key, value in record.items()}).encode() + b"\n")
        waiting.seek(0)
        yield line(guarded(written_name(key)) for key in keys)
        yield from (line(row.get(key, "") for key in keys) for row in map(json.loads, waiting))


def is_all_quoted(head: Head) -> bool:
    has_no_gaps = len(head.rows) == len(head.lines) > 1
    return bool(ALL_QUOTED.fullmatch(head.rows[0])) and (head.suffix in FORMAT.suffixes or has_no_gaps)


def has_tagged_sentences(head: Head) -> bool:
    """Whether in most rows two cells hold several items, as words and their tags do."""
    rows = (row.split("\t") for row in head.rows if not row.startswith("#"))
    return sum(sum(" " in cell.strip() for cell in cells) == 2 for cells in rows) > 0.6 * len(head.rows)


def _resembles(head: Head) -> bool:
    tabs, count = Counter(row.strip().count("\t") for row in head.rows).most_common(1)[0]
    return head.suffix == ".tsv" or (tabs > 0 and count > 0.8 * len(head.rows)) or has_tagged_sentences(head)


FORMAT: Format = Format(
    name="csv",
    description="a table",
    suffixes=(".csv", ".tsv"),
    sniff=lambda head: head.suffix == ".csv" or is_all_quoted(head),
    resembles=_resembles,
    read_table=read_table,
    has_columns=True,
    write=lambda documents, task: write_table(",", table_rows(documents, task.annotation)),
)
