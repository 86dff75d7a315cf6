"""Changing cells of an .xlsx workbook (ECMA-376), in the text of one sheet's XML.

A library that loads and saves the whole would drop what it does not know, such as charts and formulas' saved values.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from html import escape
from pathlib import Path
from xml.etree import ElementTree

from elmo_cli.documents.editing.sheet import Cell, Changes
from elmo_cli.errors import ElmoError

_BOOK = "xl/workbook.xml"
_PREFIX = r"(?:\w+:)?"  # of a namespace
_ROW, _CELL = (
    re.compile(rf"(?s)<({_PREFIX}){name}(?=[\s/>])([^>]*?)(?:/>|>(.*?)</\1{name}>)") for name in ("row", "c")
)
_FORMULA = re.compile(rf"<{_PREFIX}f[\s/>]")
_ATTRIBUTE = re.compile(r"""([\w:]+)\s*=\s*["']([^"']*)["']""")
_AREA = re.compile(r"([A-Z]+)(\d+)(?::([A-Z]+)(\d+))?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")
_AFTER_CALCULATION = (  # what may follow <calcPr>, since the order is fixed
    "oleSize|customWorkbookViews|pivotCaches|smartTagPr|smartTagTypes|webPublishing|fileRecoveryPr|webPublishObjects|"
    "extLst"
)


@cache
def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


@cache
def _column(letters: str) -> int:
    return 26 * (_column(letters[:-1]) + 1) + ord(letters[-1]) - 65 if letters else -1


def _area(reference: str) -> tuple[range, range]:
    """The rows and the columns of a reference such as B2 or A1:C9."""
    if not (found := _AREA.fullmatch(reference)):
        return range(0), range(0)
    left, top, right, bottom = found.groups()
    return range(int(top), int(bottom or top) + 1), range(_column(left), _column(right or left) + 1)


def _attributes(tag: str) -> dict[str, str]:
    return dict(_ATTRIBUTE.findall(tag))


def _tags(name: str, xml: str) -> Iterator[dict[str, str]]:
    return map(_attributes, re.findall(rf"<{_PREFIX}{name}\s[^>]*", xml))


def _cells(row: re.Match[str]) -> dict[int, re.Match[str]]:
    """By column. A cell that has no reference follows the one before it."""
    cells, column = {}, -1
    for cell in _CELL.finditer(row[3] or ""):
        reference = _attributes(cell[2]).get("r")
        column = _column(reference.rstrip("0123456789")) if reference else column + 1
        cells[column] = cell
    return cells


def _widened(xml: str, names: str, header: int, added: range) -> str:
    """The areas of these elements take in the new columns, if they start at the header and end just before those."""

    def widen(found: re.Match[str]) -> str:
        rows, columns = _area(found[3])
        if found[2] != "dimension" and (rows.start, columns.stop) != (header, added.start):
            return found[0]
        last = _letters(max(columns.stop, added.stop) - 1)
        return f"{found[1]}{_letters(columns.start)}{rows.start}:{last}{rows.stop - 1}"

    return re.sub(rf"""(<{_PREFIX}({names})\s(?:[^>]*?\s)?ref=["'])({_AREA.pattern})""", widen, xml)


def _with_columns(table: str, names: list[str], header: int, added: range) -> str:
    """An Excel table, which sorts and filters only its own columns. One that a query fills cannot have others."""
    attributes, widened = next(_tags("table", table)), _widened(table, "table|autoFilter", header, added)
    if (
        widened == table
        or attributes.get("headerRowCount") == "0"
        or attributes.get("tableType", "worksheet") != "worksheet"
    ):
        return table
    ids = [int(column["id"]) for column in _tags("tableColumn", table)]
    columns = [f'tableColumn id="{number}" name="{escape(name)}"/>' for number, name in enumerate(names, max(ids) + 1)]
    widened = re.sub(r"(?<=tableColumns) count=.\d+.", f' count="{len(ids) + len(names)}"', widened)
    return re.sub(
        rf"</({_PREFIX})tableColumns>", lambda end: "".join(f"<{end[1]}{c}" for c in columns) + end[0], widened
    )


def _recalculating(book: str) -> str:
    """Asks Excel to work out the formulas when it opens the file, since some may count the labels."""
    if not re.search(rf"<{_PREFIX}calcPr\b", book):
        book = re.sub(
            rf"<({_PREFIX})(?:{_AFTER_CALCULATION})\b|</({_PREFIX})workbook>", r"<\1\2calcPr/>\g<0>", book, count=1
        )
    return re.sub(rf"<{_PREFIX}calcPr\b", r'\g<0> fullCalcOnLoad="1"', re.sub(r"\sfullCalcOnLoad=.\w+.", "", book))


class Workbook:
    def __init__(self, path: Path, sheet: str) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                self._members = archive.infolist()
                self._parts = {member.filename: archive.read(member) for member in self._members}
            entry = next(
                e for e in ElementTree.fromstring(self._parts[_BOOK]).iterfind("*/{*}sheet") if e.get("name") == sheet
            )
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            self._name = self._links(_BOOK, "worksheet")[link]
            self._xml = self._parts[self._name].decode()
            self._tables = {name: self._parts[name].decode() for name in self._links(self._name, "table").values()}
        except (KeyError, StopIteration, ValueError, ElementTree.ParseError, zipfile.BadZipFile):
            raise ElmoError(f"{path} is not laid out as workbooks are. Open it in Excel, and save it again.") from None
        self._rows, number = dict[int, re.Match[str]](), 0
        data = re.search(rf"(?s)<({_PREFIX})sheetData>.*</\1sheetData>", self._xml)
        for row in _ROW.finditer(self._xml, *(data.span() if data else ())):
            self._rows[number := int(_attributes(row[2]).get("r", number + 1))] = row
        self._cells = {number: _cells(row) for number, row in self._rows.items()}
        spills = (formula for formula in _tags("f", self._xml) if formula.get("t") in ("array", "dataTable"))
        self._areas = [_area(tag.get("ref", "")) for tag in (*_tags("mergeCell", self._xml), *spills)]
        self._covered, self._column_style = cache(self._covered_rows), cache(self._style_of_column)

    def _links(self, part: str, kind: str) -> dict[str, str]:
        """The parts of this kind that a part refers to, by their ids."""
        folder, name = posixpath.split(part)
        links = ElementTree.fromstring(self._parts.get(f"{folder}/_rels/{name}.rels", b"<none/>"))
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"])).lstrip("/")
            for link in links
            if link.attrib["Type"].endswith(f"/{kind}")
        }

    def _covered_rows(self, column: int) -> set[int]:
        last = max(self._rows, default=0)
        return {row for rows, columns in self._areas if column in columns for row in rows[: last + 1]}

    def _style_of_column(self, column: int) -> str | None:
        spans = _tags("col", self._xml)
        return next((span.get("style") for span in spans if int(span["min"]) <= column + 1 <= int(span["max"])), None)

    @cached_property
    def _number_styles(self) -> set[str]:
        """Those that show a number otherwise than as it is, such as 35% for 0.35, and have no colour. 49 is text."""
        styles = self._parts.get(next(iter(self._links(_BOOK, "styles").values()), ""), b"").decode(errors="replace")
        tags = _tags("xf", styles.partition("cellXfs")[2])
        formats = ((tag.get("numFmtId", "0"), tag.get("fillId", "0")) for tag in tags)
        return {str(style) for style, (shown, fill) in enumerate(formats) if shown not in ("0", "49") and fill == "0"}

    def _attribute(self, row: int, column: int, name: str) -> str | None:
        cell = self._cells[row].get(column)
        return _attributes(cell[2]).get(name) if cell else None

    def is_locked(self, row: int, column: int) -> bool:
        """A formula, an error or a merged cell."""
        cell = self._cells[row].get(column)
        is_formula = cell and _FORMULA.search(cell[3] or "")
        return bool(is_formula) or self._attribute(row, column, "t") == "e" or row in self._covered(column)

    def first_free(self, width: int, top: int) -> int:
        used = (c + 1 for row, cells in self._cells.items() if row >= top for c, cell in cells.items() if cell[3])
        return max([width, *used, *(columns.stop for rows, columns in self._areas if rows.stop > top)])

    def _content(self, cell: Cell, prefix: str) -> str:
        """Its type and its value. An inline string is never a formula."""
        kind = self._attribute(*cell.like, "t") if cell.like else None
        if not cell.text:
            return ">"
        if kind == "b" and cell.text in ("TRUE", "FALSE"):
            return f' t="b"><{prefix}v>{int(cell.text == "TRUE")}</{prefix}v>'
        with suppress(ValueError):
            if kind in (None, "n") and cell.text[-1].isdigit() and f"{float(cell.text):.15g}" == cell.text:
                return f"><{prefix}v>{cell.text}</{prefix}v>"
        text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(cell.text, quote=False))
        return f' t="inlineStr"><{prefix}is><{prefix}t xml:space="preserve">{text}</{prefix}t></{prefix}is>'

    def _row(self, number: int, changes: Mapping[int, Cell], is_header: bool) -> str:
        """A cell keeps its format. A new one shows its row's or its column's, and a new name that of its neighbour.

        One that would have none takes that of the user's numbers.
        """
        row, cells = self._rows[number], self._cells[number]
        prefix, attributes, written = row[1], _attributes(row[2]), {column: cell[0] for column, cell in cells.items()}
        row_style = attributes.get("s") if attributes.get("customFormat") in ("1", "true") else None
        for column, cell in changes.items():
            if not self.is_locked(number, column):
                style = (
                    self._attribute(number, column, "s") if column in cells else row_style or self._column_style(column)
                )
                like = cell.like and self._attribute(*cell.like, "s")
                lacks_format = like in self._number_styles and style in (None, "0")
                style = like if cell.like and (is_header or lacks_format) else style
                start = f'<{prefix}c r="{_letters(column)}{number}"' + (f' s="{style}"' if style else "")
                written[column] = f"{start}{self._content(cell, prefix)}</{prefix}c>"
        start, rest = re.sub(r"\sspans=.[\d: ]*.", "", row[2]), row[3][max(cell.end() for cell in cells.values()) :]
        return f"<{prefix}row{start}>{''.join(written[column] for column in sorted(written))}{rest}</{prefix}row>"

    def edited(self, changes: Changes, header: int, added: range) -> bytes:
        pieces, end = list[str](), 0
        for number, row in self._rows.items():
            if changes.get(number):
                pieces += self._xml[end : row.start()], self._row(number, changes[number], number == header)
                end = row.end()
        texts = {self._name: _widened("".join([*pieces, self._xml[end:]]), "dimension|autoFilter", header, added)}
        if header and added:
            names = [changes[header][column].text for column in added]
            texts |= {name: _with_columns(table, names, header, added) for name, table in self._tables.items()}
        formula = re.compile(_FORMULA.pattern.encode())
        if any(formula.search(content) for name, content in self._parts.items() if "worksheets/" in name):
            texts[_BOOK] = _recalculating(self._parts[_BOOK].decode())
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for member in self._members:
                name = member.filename
                archive.writestr(member, texts[name].encode() if name in texts else self._parts[name])
        return file.getvalue()
