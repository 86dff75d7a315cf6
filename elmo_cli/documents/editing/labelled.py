"""A table with a label in one cell of each row, opened so that it can be given back with more of them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import chain, count, dropwhile
from pathlib import Path
from typing import Any

from elmo_cli.documents import filled
from elmo_cli.documents.cells import as_label, plain_name
from elmo_cli.documents.classes import with_one_spelling
from elmo_cli.documents.document import Document, Place, Tally
from elmo_cli.documents.editing.delimited import Delimited
from elmo_cli.documents.editing.sheet import Cell, Sheet
from elmo_cli.documents.editing.xlsx import Workbook
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats import delimited, detect
from elmo_cli.documents.formats.base import TaskInfo, describe
from elmo_cli.documents.numerals import readings
from elmo_cli.documents.reading import binary, workbook
from elmo_cli.documents.rows.text_rows import read_rows
from elmo_cli.documents.source import Layout, Source
from elmo_cli.documents.tables.notes import is_summary
from elmo_cli.documents.tables.table import Table
from elmo_cli.documents.tables.targets import has_lists_of_truths, known_target, separator_of
from elmo_cli.errors import ElmoError, log, quietly

_DIGITS = 6  # of a number, since a spreadsheet would round a longer one when it saves a CSV file


def row_of(place: Place) -> int:
    return int(place.where.rpartition(" ")[2])


def _opened(path: Path, layout: Layout, encoding: str | None, task: TaskInfo) -> Source:
    if workbook.is_workbook(path) and binary.zipped_kind(path) != "a workbook":
        raise ElmoError(f"--fill cannot write {path.suffix} files. Save {path} as .xlsx, and fill that.")
    source = open_source(path, layout, encoding)
    source = replace(source, format=detect.settled(source, task.wanted))
    if source.format != delimited.FORMAT.name or not source.path:
        raise ElmoError(
            f"--fill needs an .xlsx, .csv or .tsv file, and this reads {describe(source)}. Save it as one, with a row "
            "of column names, or leave out --fill."
        )
    if not path.is_file() or binary.is_compressed(path):
        raise ElmoError(f"--fill cannot give back a compressed file or a pipe. Save {path} as a plain file.")
    return source


def _usual_name(task: TaskInfo) -> str:
    """The training file's, unless the task has only a digest of that."""
    return re.sub("^[0-9a-f]{16}$", "", task.wanted.trained_label or "") or task.annotation.name


def _label_column(table: Table, task: TaskInfo) -> int | None:
    """None if the table has none yet. A guess could fill the gaps of some other column, so there is no guessing."""
    sample, training, known = table.sample, task.wanted.training_columns, set(map(plain_name, task.labels))
    named = sample.named([plain_name(_usual_name(task))], [] if task.wanted.trained_label else ["label"])
    found = known_target(sample, table.source.layout, training) or named
    if has_lists_of_truths(sample, found[0]) if found else len(sample.named(known)) > 1:
        raise ElmoError(
            f"{table.source.name} has a 0 or a 1 for each label, and --fill writes a row's labels by name, in one "
            "cell. Add an empty column and name it with --label, or leave out --fill."
        )
    columns = map(sample.texts, range(sample.width))
    has_labels = (2 * sum(plain_name(cell) in known for cell in cells) > len(cells) for cells in columns)
    if found[1:] or (not found and (not sample.names or any(has_labels))):
        raise sample.unclear("the labels to fill", "--label")
    return found[0] if found else None


def _with_text(rows: Iterable[Document]) -> list[Document]:
    kept = []
    with Tally() as tally:
        for row in rows:
            if all(has_text := [text.text.strip() for text in (row, row.second) if text]):
                kept.append(row)
            elif any(has_text):
                tally.add("rows with only one of their two texts, left alone", row.place)
    return kept


@dataclass
class Labelled:
    """Without a column of labels, it gets one. Rows and columns count as in `Sheet`."""

    path: Path
    task: TaskInfo
    table: Table
    cells: dict[int, list[str]]  # by row
    documents: list[Document]  # of the rows that have a text
    keys: list[str]  # of the columns that it has
    column: int | None
    name: str  # that column's key
    added: filled.Added

    @classmethod
    def read(cls, path: Path, layout: Layout, encoding: str | None, task: TaskInfo) -> "Labelled":
        source = _opened(path, layout, encoding, task)
        lines = list(source.lines)
        cells = dict(delimited.cells_in(replace(source, lines=iter(lines)))[1])
        table = delimited.read_table(replace(source, lines=iter(lines)), task.wanted._replace(labelled=True))
        if (column := _label_column(table, task)) is not None:
            name = (table.sample.names or {column: str(column + 1)})[column]
            table = table._replace(source=replace(source, layout=replace(layout, label=name)))
        rows = list(table.rows)
        stream, chosen = read_rows(table._replace(rows=iter(rows)), task.wanted._replace(labelled=column is not None))
        log.warning(f"Reading {describe(source)}, with {chosen}.")
        documents = list(dropwhile(lambda document: is_summary(document.text), reversed(_with_text(stream))))[::-1]
        if not documents:
            raise ElmoError(f"{path} has no text in column {chosen.title(chosen.text[0])}. Give --text-column.")
        keys = next(list(record) for _, record in rows if record)
        name = _usual_name(task) if column is None else table.keys[column]
        names = map(filled.Added.numbered, chain([""], (f"_{number}" for number in count(2))))
        added = filled.added_to(documents, name) or next(added for added in names if {*added}.isdisjoint(keys))
        if not table.header and added != filled.Added.numbered(""):
            raise ElmoError(f"Another column of {path} has been filled. Add a row of column names, and repeat.")
        return cls(path, task, table, cells, documents, keys, column, name, added)

    @cached_property
    def sheet(self) -> Sheet:
        if not (source := self.table.source).is_workbook:
            return Delimited(self.path, source.encoding, self.table.delimiter, self.cells)
        with quietly():
            return Workbook(self.path, workbook.chosen_sheet(self.path).name)

    def label_cell(self, document: Document) -> str:
        return "" if self.column is None else as_label(self.cells[row_of(document.place)][self.column])

    def is_checked(self, document: Document) -> bool:
        """Of a row that is not `open`: whether a person has accepted or corrected it."""
        return filled.is_ok(document, self.added) or bool(filled.mark_in(document, self.added))

    @cached_property
    def are_open(self) -> list[bool]:
        """Whether each row has no label of a person's. Of several labels, none may be the answer."""
        annotation = self.task.annotation
        with Tally() as tally:
            unchecked = filled.are_unchecked(self.documents, annotation, self.added, tally)
        return [
            is_unchecked or not (self.label_cell(document) or (annotation.may_be_empty and self.is_checked(document)))
            for document, is_unchecked in zip(self.documents, unchecked, strict=True)
        ]

    @cached_property
    def given(self) -> list[Document]:
        """The rows that a person labelled, with the labels spelled as the task has them."""
        annotation, pairs = self.task.annotation, zip(self.documents, self.are_open, strict=True)
        given = [document for document, is_open in pairs if not is_open and annotation.of(document) is not None]
        return list(with_one_spelling(given, annotation, self.task.labels, Tally()))

    @cached_property
    def _usual(self) -> dict[object, Cell]:
        """The commonest way in which the user wrote each label, and under None, any of them."""
        written = {row_of(d.place): (str(self.task.annotation.of(d)), self.label_cell(d)) for d in self.given}
        rows = {pair: row for row, pair in written.items()}
        usual = dict[object, Cell]()
        for (label, text), _ in Counter(pair for pair in written.values() if pair[1]).most_common():
            usual.setdefault(None, usual.setdefault(label, Cell(text, (rows[label, text], self.column or 0))))
        return usual

    @cached_property
    def _separator(self) -> str | None:
        """Between two labels; None if the user writes lists, or a label could be taken for two."""
        cells = list(map(self.label_cell, self.given))
        found = (self.column is not None and separator_of(self.table.sample, self.column)) or ","
        if any(cell.startswith("[") for cell in cells) or any(found in label for label in self.task.labels):
            return None
        return next((spaced[0] for cell in cells if (spaced := re.search(f" ?{re.escape(found)} ?", cell))), found)

    @cached_property
    def _number_style(self) -> tuple[int, str]:
        """The most decimals that the user's numbers have, and the mark before them."""
        values = [(self.task.annotation.of(document) or 0, self.label_cell(document)) for document in self.given]
        decimals = max((-int(Decimal(f"{value:.15g}").as_tuple().exponent) for value, _ in values), default=_DIGITS)
        marks = (mark for value, cell in values if value % 1 for mark, x in readings(cell).items() if x == value)
        return max(decimals, 0), next(marks, self.decimal_mark)

    @property
    def decimal_mark(self) -> str:
        return "," if self.table.delimiter == ";" else "."

    def as_written(self, value: Any) -> tuple[Any, Cell]:
        """A predicted label, list or number, as it will be read again; and its cell, in the manner of the user's."""
        model = self._usual.get(None, Cell(""))
        if isinstance(value, float):
            decimals, mark = self._number_style
            value = round(value, min(decimals, max(_DIGITS - len(f"{abs(value):.0f}"), 0))) + 0.0  # never -0
            return value, Cell(f"{value:.15g}".replace(".", mark), model.like)
        if isinstance(value, str) or not value:
            return value, self._usual.get(value or "", Cell(value or "", model.like))
        text = self._separator.join(value) if self._separator else json.dumps(value, ensure_ascii=False)
        return value, self._usual.get(str(value), Cell(text, model.like))

    def is_locked(self, document: Document) -> bool:
        keys = (key for key in (self.name, self.added.mark) if key in self.keys)
        return any(self.sheet.is_locked(row_of(document.place), self.keys.index(key)) for key in keys)

    def edited(self, changes: Mapping[int, Mapping[str, Cell]], keys: Sequence[str]) -> bytes:
        """The file with these cells, which are by row and key. Those of `keys` that it lacks become new columns."""
        header, columns = self.table.header, {key: column for column, key in enumerate(self.keys)}
        new, first = [key for key in keys if key not in columns], self.sheet.first_free(len(columns), header)
        names = {first + n: Cell(key, (header, len(columns) - 1)) for n, key in enumerate(new)}
        columns |= {key: first + n for n, key in enumerate(new)}
        cells = {row: names for row, texts in self.cells.items() if header and texts == self.cells[header]}
        for row, found in changes.items():
            old = dict(enumerate(self.cells[row]))
            cells[row] = {
                columns[k]: cell for k, cell in found.items() if k in columns and cell.text != old.get(columns[k], "")
            }
        return self.sheet.edited(cells, header, range(first, first + len(new)))
