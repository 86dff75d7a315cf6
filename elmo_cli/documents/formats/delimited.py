"""CSV and TSV, whatever the delimiter and the quoting."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from elmo_cli.documents.document import Record, Tally, Value
from elmo_cli.documents.header import Cells, find_header, is_comment
from elmo_cli.documents.lines import MOST_LINE
from elmo_cli.documents.source import Source, Wanted, first_lines
from elmo_cli.documents.table import SAMPLE_ROWS, Row, Table, as_text, check_width, is_number, keys_for, table_of
from elmo_cli.errors import counted, log

_DELIMITERS = "\t;,|"
_MOST_SPANNED = 200  # lines of one TSV cell, where none of the first rows had more than one

csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE))  # a cell may be a whole document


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


def delimiter_of(head: Sequence[str], name: str) -> str:
    def regularity(delimiter: str) -> float:
        width, share = usual_width(cells or [] for _, cells in islice(_parse(head, delimiter), 300))
        return share if width > 1 else 0

    if usual_width(line.split("\t") for line in head[:300])[0] > 1:
        return "\t"
    best = max(_DELIMITERS, key=regularity)
    return best if regularity(best) >= 0.5 else "," if ".csv" in name.lower() else "\t"


def _quoted(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[Cells]:
    number = 1
    for taken, cells in _parse(lines, delimiter):
        is_stray = cells is None or ('"' in taken[0] and not _is_well_quoted(taken, delimiter))
        if is_stray and cells and not taken[1:] and len(plain := taken[0].split(delimiter)) == len(cells):
            cells = plain  # as in: "Hello" she said
        elif is_stray or cells is None:
            raise source.line(number).error('a quotation mark is opened and not closed. Inside quotes, write it as "".')
        yield number, cells
        number += len(taken)


def _tabbed(source: Source, head: list[str]) -> Iterator[Cells]:
    """Many TSV files are not quoted at all, and their quotation marks are part of the text."""
    lines, rows = chain(head, source.lines), [taken for taken, _ in _parse(head, "\t")]
    spanning = [taken for taken in (rows[:-1] if source.sample else rows) if taken[1:]]  # a head may end within a row
    if spanning and all(_is_well_quoted(taken, "\t") for taken in spanning):
        if usual_width(line.split("\t") for line in head)[1] < 1:
            return _quoted(source, lines, "\t")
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


def _as_annotated(cell: str) -> str:
    """Offsets count the spaces at a text's start, but not the one that `guarded` adds."""
    is_plain = not cell.strip() or cell.lstrip().startswith(("[[", "[{", "[]")) or guarded(cell[1:]) == cell
    return cell.strip() if is_plain else cell


def _cells(source: Source, trim: Callable[[str], str]) -> Iterator[Cells]:
    """Every row, with its cells trimmed. A blank line has no cells."""
    head, rows = first_lines(source.lines, source.sample), None
    if head and (said := re.fullmatch(r"sep=([^\s\"]|\t)", head[0])):  # Excel's own hint
        delimiter, head[0] = said[1], ""
    elif (delimiter := "\t" if source.is_workbook else delimiter_of(head, source.name)) == "\t":
        rows = None if source.is_workbook else _tabbed(source, head)
    for number, raw in rows or _quoted(source, chain(head, source.lines), delimiter):
        cells = list(map(trim, raw))
        yield number, [] if cells == [""] else cells


def read_table(source: Source, wanted: Wanted) -> Table:
    rest = _cells(source, _as_annotated if wanted.annotation == "ranges" else str.strip)
    head = list(islice(rest, source.sample))
    filled = [row for row in head if any(row[1])]
    width, names = usual_width(cells for _, cells in filled)[0], None
    check_width(source.line(1), max((len(cells) for _, cells in filled), default=0))
    if header := find_header(source, filled, width, wanted):
        head = [row for row in head if row[0] > header[0]]
        names = header[1][: max(number for number, name in enumerate(header[1], 1) if name)]
    keys = keys_for(names, width)
    return table_of(source, _rows(source, chain(head, rest), keys, header and header[1], wanted), keys, bool(names))


def _rows(
    source: Source, rows: Iterable[Cells], keys: list[str], header: list[str] | None, wanted: Wanted
) -> Iterator[Row]:
    """Empty rows keep their places, but for those at the end. In a single column, a blank line is one."""
    width, empty = len(keys), list[Row]()
    with Tally() as tally:
        for number, cells in rows:
            place = source.line(number)
            if not any(cells):
                empty.append((place, dict.fromkeys(keys) if cells or width == 1 else {}))
                continue
            yield from empty
            empty = []
            if cells == header and wanted.annotation:
                tally.add("repeats of the header, left out", place)
            elif len(cells) >= width and not any(cells[width:]):
                yield place, dict(zip(keys, cells, strict=False))
            elif is_comment(cells, width) and re.match("#+( |$)", cells[0]):
                tally.add("comment lines, left out", place)
            else:
                may_be_text = source.is_guessed and not wanted.labelled
                plain = ", or add --format text to read each line as it is" if may_be_text else ""
                raise place.error(
                    f"this row has {counted(len(cells), 'column')} where the others have {width}. "
                    f"It starts with {cells[0][:20]!r}. Mend it{plain}. "
                    "A cell that holds the delimiter needs quotation marks around it."
                )


def guarded(text: str) -> str:
    """With a space before what a spreadsheet would run as a formula. Readers, ours too, take it off again."""
    return f" {text}" if re.match(r'"*[=+@\t\r-]', text) and not is_number(text) else text


def _cell(value: Value) -> str:
    return guarded(as_text([value])[1:-1] if isinstance(value, list) else as_text(value))


def write_table(delimiter: str, records: Iterable[Record]) -> Iterator[str]:
    """Lists and objects stand in their cells as JSON."""
    head = list(islice(records := iter(records), SAMPLE_ROWS))
    keys = dict.fromkeys(key for record in head for key in record if key != "probabilities")
    late = set[str]()
    header: Record = {key: key for key in keys}
    for record in chain([header], head, records):
        writer = csv.writer(line := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(_cell(record.get(key)) for key in keys)
        late |= record.keys() - keys.keys() - {"probabilities"}
        yield line.getvalue()
    if late:
        log.warning(f"Keys that first occur after row {len(head):,} are left out: {sorted(late)}. A .jsonl has all.")
