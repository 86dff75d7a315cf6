"""Which of a table's columns hold the text, and which the label."""

import json
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from elmo_cli.errors import ElmoError
from elmo_cli.text.source import Source
from elmo_cli.text.tables import Table, is_number, plain_name, read_table

WORDS_NAMES = ("words", "tokens")
TEXT_NAMES = ("text", "sentence", "content", "document", "review", "tweet", "message", "comment", "body", "sequence")
PAIR_NAMES = (
    *((f"{stem}{a}", f"{stem}{b}") for stem in ("text", "sentence", "question") for a, b in ("12", "ab")),
    ("premise", "hypothesis"),
    ("question", "context"),
)
_LABEL_NAMES = ("label", "goldlabel", "class", "category", "target", "sentiment", "topic", "intent")
KNOWN_NAMES = {*TEXT_NAMES, *_LABEL_NAMES, *(name for pair in PAIR_NAMES for name in pair), "id"}
_SAMPLE = 2000  # rows that a column is judged by


class Columns(NamedTuple):
    """A choice of columns. A task remembers its own, to find them again in other files."""

    text: list[int]
    label: int | None
    names: list[str] | None
    width: int

    def title(self, place: int) -> str:
        return f"'{self.names[place]}'" if self.names else str(place + 1)

    def __str__(self) -> str:
        label = "" if self.label is None else f" and the label from column {self.title(self.label)}"
        return f"the text from column {' and '.join(map(self.title, self.text))}{label}"


def is_words(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


def as_text(cell: Any) -> str:
    """A JSON value as it would stand in a CSV file."""
    if is_words(cell):
        return " ".join(cell)
    return "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)


def as_label(cell: Any) -> str:
    return unicodedata.normalize("NFC", as_text(cell).strip())


def _listing(table: Table) -> str:
    names, samples = table.names or [""] * table.width, (as_text(cell)[:24] for cell in table.rows[0])
    return "; ".join(
        f"{n}{name and ' ' + name} ({s!r})" for n, (name, s) in enumerate(zip(names, samples, strict=True), 1)
    )


def unclear(source: Source, table: Table, what: str, flag: str) -> ElmoError:
    return ElmoError(
        f"{source.name}, {table.places[0]}: it is not clear which column has {what}, or there is none. "
        f"The columns are: {_listing(table)}. Give a name or a number with {flag}."
    )


def named(table: Table, names: Collection[str]) -> list[int]:
    return [place for place, name in enumerate(table.names or []) if plain_name(name) in names]


def position(source: Source, table: Table, wanted: str, flag: str) -> int:
    """The column that a flag gives: by name, by number from 1, or from the end with -1."""
    number = int(wanted) if wanted.removeprefix("-").isdecimal() else 0
    found = [place for place, name in enumerate(table.names or []) if name == wanted]
    found = found or ([] if number else named(table, [plain_name(wanted)]))
    if len(found) == 1:
        return found[0]
    if not found and 0 < abs(number) <= table.width:
        return number - 1 if number > 0 else table.width + number
    raise ElmoError(
        f"{source.name}, {table.places[0]}: there is {'more than one' if found else 'no'} column {wanted}. "
        f"The columns are: {_listing(table)}. Give one of them with {flag}."
    )


def same_names(table: Table, usual: Columns | None, places: Sequence[int | None]) -> list[int]:
    """The columns that have the names that `places` have in `usual`, if all of them are there."""
    if not (usual and usual.names):
        return []
    found = [named(table, [plain_name(usual.names[place])]) for place in places if place is not None]
    return [matches[0] for matches in found] if all(len(matches) == 1 for matches in found) else []


def _column(table: Table, place: int) -> list[str]:
    return [text for row in table.rows[:: len(table.rows) // _SAMPLE + 1] if (text := as_text(row[place]))]


def is_prose(table: Table, place: int) -> bool:
    cells = _column(table, place)
    if not cells or not all(isinstance(row[place], str | None) for row in table.rows) or all(map(is_number, cells)):
        return False
    spaced = sum(len(cell.split()) for cell in cells) >= 3 * len(cells)
    return spaced or sum(len(cell.encode()) for cell in cells if cell[:8].isalpha()) >= 15 * len(cells)


def _likely_label(table: Table, others: list[int], only_one: bool) -> list[int]:
    """Columns of a few short values; or, if `only_one` column is not text, that with the fewest."""
    variety = {place: (len(set(cells := _column(table, place))), sum(map(len, cells))) for place in others}
    if only_one:
        return [min(others, key=variety.__getitem__)]
    rows = min(len(table.rows), _SAMPLE)
    return [place for place in others if 1 < variety[place][0] <= rows / 2 and not is_prose(table, place)]


def _likely_text(table: Table, count: int) -> list[int]:
    if count == 1:
        found = named(table, ["text"]) or named(table, TEXT_NAMES) or named(table, WORDS_NAMES)
        return found if len(found) == 1 else []
    pairs = ([*named(table, [first]), *named(table, [second])] for first, second in PAIR_NAMES)
    return next((pair for pair in pairs if len(pair) == 2), [])


def _is_laid_out_as(table: Table, usual: Columns) -> bool:
    """Whether positions carry over: not where the text would be numbers or labels, with prose beside them."""
    if usual.width != table.width or (usual.names and table.names):
        return False
    prose = {place for place in range(table.width) if is_prose(table, place)}
    return not prose or bool(prose & {*usual.text})


def read_columns(source: Source, count: int, labelled: bool, usual: Columns | None = None) -> tuple[Table, Columns]:
    """A table with `count` texts in a row and, if `labelled`, a label.

    Columns are found by the flags; by the names in `usual`; by common names; by the positions in `usual`; and
    last by what is in them. One text may be joined from several columns.
    """
    table = read_table(source, {*KNOWN_NAMES, *map(plain_name, (usual and usual.names) or [])})
    layout, alike = source.layout, usual and _is_laid_out_as(table, usual)
    text = [position(source, table, wanted, "--text-column") for wanted in layout.text]
    label = [position(source, table, layout.label, "--label")] if layout.label else []
    if usual:
        text, label = text or same_names(table, usual, usual.text), label or same_names(table, usual, [usual.label])
    text = text or [place for place in _likely_text(table, count) if place not in label]
    label = label or [place for place in named(table, ["label"]) or named(table, _LABEL_NAMES) if place not in text]
    if usual and alike and not text:
        text = usual.text
    if usual and alike and not label and usual.label is not None:
        label = [usual.label]
    filled = [place for place in range(table.width) if _column(table, place) and place not in named(table, ["id"])]
    if labelled and not label and len(filled) > max(len(text), count):
        others = [place for place in filled if place not in text]
        label = _likely_label(table, others, len(filled) == max(len(text), count) + 1)
    if labelled and (len(label) != 1 or label[0] in text):
        raise unclear(source, table, "the label", "--label")
    if not text:
        text = [place for place in filled if place not in label]
        text = text if len(text) == count else [place for place in text if is_prose(table, place)]
        text = text if len(text) == count else []
    if not text or (count > 1 and len(text) != count):
        what = ("the text", "--text-column; repeat it to join several"), ("each text", "--text-column, twice")
        raise unclear(source, table, *what[count > 1])
    return table, Columns(text, label[0] if labelled else None, table.names, table.width)
