"""Files with an example in each row: CSV and TSV, JSON lines, and fastText's lines."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from elmo_cli.errors import ElmoError, log
from elmo_cli.text.source import FASTTEXT_LABEL, Source

_DELIMITERS = "\t;,|"
_TITLE_ROWS = 10  # that may stand above a header

csv.field_size_limit(2**31 - 1)  # a cell may be a whole document


class Table(NamedTuple):
    names: list[str] | None
    rows: list[list[Any]]  # None where a JSON record lacks a key
    places: list[str]

    @property
    def width(self) -> int:
        return len(self.names or self.rows[0])


Row = tuple[int, list[str]]  # a line number and the cells that start there


def plain_name(name: str) -> str:
    """`Sentence A` and `sentence_a` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", cell))


def read_table(source: Source, known: Collection[str] = ()) -> Table:
    """`known` names, as `plain_name` writes them, mark a row as the header."""
    if source.format == "json":
        records = read_records(source)
        names = list(dict.fromkeys(key for _, record in records for key in record))
        table = Table(names, [[record.get(n) for n in names] for _, record in records], [place for place, _ in records])
    else:
        table = _fasttext(source) if source.format == "fasttext" else _delimited(source, known)
    if not table.rows:
        raise no_examples(source)
    return table


def no_examples(source: Source) -> ElmoError:
    return ElmoError(f"{source.name} is empty: it has no examples. Check the file.")


def _fasttext(source: Source) -> Table:
    table = Table(["label", "text"], [], [])
    for number, line in enumerate(source.lines, 1):
        labels = FASTTEXT_LABEL.findall(line)
        if len(labels) > 1:
            raise source.error(f"line {number}", f"it has {len(labels)} labels, and an example can have one. Keep one.")
        if line.strip():
            table.rows.append([labels[0] if labels else "", FASTTEXT_LABEL.sub("", line).strip()])
            table.places.append(f"line {number}")
    return table


def _parse_json(source: Source, text: str, first_line: int) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}"
        raise source.error(place, f"this is not valid JSON ({error.msg}, column {error.colno}). Mend it.") from None
    except UnicodeError:
        raise source.error(f"line {first_line}", "an escape such as \\ud83d is half a character. Mend it.") from None
    except (RecursionError, ValueError):
        raise source.error(f"line {first_line}", "this JSON is too deep, or has too long a number. Mend it.") from None
    return value


def read_records(source: Source) -> list[tuple[str, dict[str, Any]]]:
    """The objects of JSON lines or of one JSON list, each with its place. SQuAD's nesting becomes a row a question."""
    lines = list(source.lines)
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if len(filled) > 1 and all(line.lstrip().startswith("{") for _, line in filled[:2]):
        records = [(f"line {number}", _parse_json(source, line, number)) for number, line in filled]
    elif filled:
        whole = _parse_json(source, "\n".join(lines), 1)
        whole = whole["data"] if isinstance(whole, dict) and isinstance(whole.get("data"), list) else whole
        listed = isinstance(whole, list)
        records = [(f"record {n}", item) for n, item in enumerate(whole, 1)] if listed else [("line 1", whole)]
    else:
        records = []
    for place, record in records:
        if not isinstance(record, dict):
            raise source.error(place, 'this is not a JSON object. Write each example as {"text": ..., "label": ...}.')
    return [row for place, record in records for row in _unnested(source, place, record)]


def _unnested(source: Source, place: str, record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    if "paragraphs" not in record:
        yield place, record
        return
    try:
        for number, paragraph in enumerate(record["paragraphs"], 1):
            for count, question in enumerate(paragraph["qas"], 1):
                row = {"title": record.get("title", place), "context": paragraph["context"], **question}
                yield f"{place}, paragraph {number}, question {count}", row
    except (KeyError, TypeError):
        raise source.error(place, 'each of the "paragraphs" needs a "context" and a list "qas". Mend it.') from None


def _parse(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader, start = csv.reader((line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        yield start, cells
        start = reader.line_num + 1


def _usual_width(rows: Iterable[Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(cells) for _, cells in rows if any(map(str.strip, cells)))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    return width, count / max(widths.total(), 1)


def _delimiter(lines: list[str], name: str) -> str:
    def regularity(delimiter: str) -> float:
        width, share = _usual_width(islice(_parse(lines, delimiter), 300))
        return share if width > 1 else 0

    if _usual_width(_split_at_tabs(lines[:300]))[0] > 1:
        return "\t"
    best = max(_DELIMITERS, key=regularity)
    return best if regularity(best) >= 0.5 else "," if ".csv" in name.lower() else "\t"


def _split_at_tabs(lines: list[str]) -> list[Row]:
    return [(number, line.split("\t")) for number, line in enumerate(lines, 1)]


def _rows(source: Source) -> list[Row]:
    lines = list(source.lines)
    if lines and (said := re.fullmatch(r"sep=(.)", lines[0])):  # Excel's own hint
        delimiter, lines[0] = said[1], ""
    else:
        delimiter = _delimiter(lines, source.name)
    rows = list(_parse(chain(lines, [""]), delimiter))
    ends = [start - 1 for start, _ in rows[1:]] + [len(lines) + 1]
    spanning = [(start, end) for (start, _), end in zip(rows, ends, strict=True) if end > start]
    stray = next((start for start, end in spanning if not _is_well_quoted(lines[start - 1 : end], delimiter)), None)
    if delimiter == "\t":
        # Many TSV files are not quoted at all, and their quotation marks are part of the text.
        split = _split_at_tabs(lines)
        quoted = (line for line in lines if '"' in line)
        if stray or (spanning and _usual_width(split)[1] == 1) or not (spanning or _all_well_quoted(quoted)):
            return split
    if stray:
        raise source.error(f"line {stray}", 'a quotation mark is opened and not closed. Inside quotes, write it as "".')
    return rows


def _all_well_quoted(lines: Iterable[str]) -> bool:
    return all(_is_well_quoted([line], "\t") for line in lines)


def _is_well_quoted(lines: list[str], delimiter: str) -> bool:
    tidy = (re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line) + "\n" for line in lines)
    try:
        list(csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _is_header(cells: list[str], below: Sequence[Row], known: Collection[str]) -> bool:
    """Short names that never come again in their columns, of which one is known or heads labels or numbers."""
    columns = [[row[place] for _, row in below if place < len(row) and row != cells] for place in range(len(cells))]
    named = [(cell, column) for cell, column in zip(cells, columns, strict=True) if cell]
    if any(cell in column for cell, column in named):
        return False
    if any(plain_name(cell) in known for cell, _ in named):
        return True
    if any(len(cell.split()) > 3 or len(cell) > 40 or is_number(cell) for cell, _ in named):
        return False
    return len(named) > 1 and any(
        len(set(column)) <= len(column) / 2 or all(map(is_number, column)) for _, column in named
    )


def _delimited(source: Source, known: Collection[str]) -> Table:
    rows = [(n, cells) for n, raw in _rows(source) if any(cells := [cell.strip() for cell in raw])]
    width, names = _usual_width(rows)[0], None
    is_title = [width > 1 and not any(cells[1:]) for _, cells in rows[:_TITLE_ROWS]]
    top = is_title.index(False) if False in is_title else 0
    if rows and source.layout.header is not False:
        asked = {
            plain_name(name) for name in (*source.layout.text, source.layout.label) if name and not is_number(name)
        }
        if source.layout.header or _is_header(rows[top][1], rows[top + 1 :], {*known, *asked}):
            if top:
                log.warning(f"{source.name}: what stands above the header on line {rows[top][0]} is read as a title.")
            names, rows = rows[top][1], rows[top + 1 :]
            source.tally([f"line {n}" for n, cells in rows if cells == names], "repeats of the header, left out")
            rows = [row for row in rows if row[1] != names]
            width = max(place for place, name in enumerate(names, 1) if name)
            names = names[:width]
    for number, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise source.error(
                f"line {number}",
                f"this row has {len(cells)} columns where the others have {width}. Mend it; a cell that holds the "
                "delimiter needs quotation marks around it.",
            )
    return Table(names, [cells[:width] for _, cells in rows], [f"line {number}" for number, _ in rows])
