"""Whether a table has a header, and which row it is."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from elmo_cli.documents.cells import as_text, is_missing, is_number, plain_name
from elmo_cli.documents.numerals import readings
from elmo_cli.documents.source import Columns, Source
from elmo_cli.documents.tables.columns import KNOWN_NAMES
from elmo_cli.documents.tables.table import SAMPLE_ROWS, Table
from elmo_cli.documents.tables.word_columns import are_sentences
from elmo_cli.documents.tags import are_span_tags, is_span_tag
from elmo_cli.errors import log

_TITLE_ROWS = 30  # that may stand above a header

Cells = tuple[int, list[str]]  # a line number and the cells that start there


class Hints(NamedTuple):
    """What the task says about a file's first row."""

    names: Collection[str]  # that its columns may have, besides the common ones
    has_words: bool  # whether a row may hold a single word
    labelled: bool
    must_be_clear: bool  # whether a row that could be either is refused, or else read as an example


def is_comment(cells: Sequence[str], width: int) -> bool:
    return len(cells) != width and cells[0].startswith("#")


def find_header(source: Source, rows: Sequence[Cells], width: int, hints: Hints, is_table: bool) -> Cells | None:
    """`rows` are those that are not empty, and most have `width` cells. Titles and comments may stand above it.

    Unless `is_table`, they are columns of words.
    """
    layout = source.layout
    if not rows or layout.header is False:
        return None
    stated = [name for name in (*layout.text, layout.label) if name and not is_number(name)]
    known = {*KNOWN_NAMES, *map(plain_name, [*stated, *hints.names])}
    top = _rows_of_title(rows[:_TITLE_ROWS], width, known, hints.has_words or not is_table)
    if is_table and not layout.header and _groups_columns(rows[top:][:SAMPLE_ROWS], known):
        top += 1
    (number, cells), below = rows[top], [cells for _, cells in rows[top + 1 :][:SAMPLE_ROWS]]
    named = _with_columns(cells, below)
    familiar = sum(plain_name(cell) in known for cell, _ in named)
    recurs = hints.has_words and any(cell in column for cell, column in named if plain_name(cell) not in known)
    is_header: bool | None = layout.header or (familiar >= min(2, len(named)) and not recurs)
    if not is_header:
        is_header = _by_values(named, known)
        has_words = hints.has_words and hints.labelled and not any(are_sentences(column) for _, column in named)
        if is_header is None and is_table and not has_words:
            is_header = bool(familiar) or _by_shapes(named, known)
        elif is_header is None:  # a word and its tag have the shape of two names, but common tags recur
            is_header = any(_is_new_class(cell, column) for cell, column in named)
        if is_header is None and hints.must_be_clear:
            raise source.line(number).error(
                f"it is not clear whether this row names the columns. With --header, the first example is "
                f"{_shown(below[0])}. With --no-header, it is {_shown(cells)}. Add one of the two."
            )
        if is_header and (not familiar or has_words):
            log.warning(f"{source.name}: line {number} is read as a header. If it is an example, add --no-header.")
    if is_header and top:
        log.warning(f"{source.name}: what stands above the header on line {number} is read as a title.")
    return rows[top] if is_header else None


def _with_columns(cells: list[str], below: Sequence[list[str]]) -> list[tuple[str, list[str]]]:
    """Each cell of a row with the cells below it."""
    return [
        (cell, [row[column] for row in below if row != cells and column < len(row) and row[column]])
        for column, cell in enumerate(cells)
        if cell
    ]


def _groups_columns(rows: Sequence[Cells], known: set[str]) -> bool:
    """Whether the first row only heads groups of columns, and the second has their names."""
    if len(rows) < 6 or known.intersection(map(plain_name, rows[0][1])) or not all(second := rows[1][1]):
        return False
    named = _with_columns(second, [cells for _, cells in rows[2:]])
    if any(cell in column or readings(cell) for cell, column in named):
        return False
    return bool(known.intersection(map(plain_name, second)) or ("" in rows[0][1][1:] and _by_values(named, known)))


def _rows_of_title(rows: Sequence[Cells], width: int, known: set[str], may_be_words: bool) -> int:
    """Comments and lone cells; and any rows without a known name, above one that has two.

    Among words, names such as "text" turn up by chance, so there only the next row is looked at.
    """
    second = 1 + min(list(map(bool, cells)).index(True) for _, cells in rows)  # a table may start in any column
    is_title = [is_comment(cells, width) or (width > second and not any(cells[second:])) for _, cells in rows]
    top = is_title.index(False) if False in is_title else 0
    names = [len(known.intersection(map(plain_name, cells))) for _, cells in rows[top:][: 2 if may_be_words else None]]
    return top if names[0] else top + next((index for index, count in enumerate(names) if count > 1), 0)


def _is_new_class(cell: str, column: list[str]) -> bool:
    """Whether a cell is Capitalised, as a name is, above a few recurring values that are not."""
    classes = set(column)
    is_capitalised = [value[0].isupper() and not value.isupper() for value in (cell, *classes)]
    return 1 < len(classes) <= len(column) / 3 and is_capitalised[0] and not any(is_capitalised[1:])


def _names_codes(cell: str, column: list[str]) -> bool:
    """Whether it alone has no digit, above ids or dates."""
    has_digits = [any(map(str.isdigit, value)) for value in (cell, *column)]
    return len(set(column)) >= 10 and not has_digits[0] and all(has_digits[1:])


def _shown(cells: list[str]) -> str:
    return " | ".join(repr(cell[:40]) for cell in cells[:6])


def _by_values(named: list[tuple[str, list[str]]], known: set[str]) -> bool | None:
    """`named` has each cell of the row with the cells below it. A name is not one of its column's values."""
    if len(named) > 1 and [cell for cell, _ in named] == [*map(str, range(len(named)))]:  # as pandas writes them
        return any(not any(map(is_number, column)) for _, column in named)
    if any(column.count(cell) > (len(column) / 10 if plain_name(cell) in known else 0) for cell, column in named):
        return False
    fits = [bool(readings(cell)) for cell, column in named if column and all(map(readings, column))]
    fits += [is_span_tag(cell.upper()) for cell, column in named if are_span_tags(column)]
    fits += [cell[0] == "[" for cell, column in named if column and all(other[0] == "[" for other in column)]
    return not any(fits) if fits and len(named) > 1 else None


def _by_shapes(named: list[tuple[str, list[str]]], known: set[str]) -> bool | None:
    """Whether the row's cells are unlike those below them. None if it could be an example of a rare class."""
    named = [(cell, column) for cell, column in named if column]
    if len(named) < 2:
        return False
    lengths = [(len(cell.split()), [len(other.split()) for other in column]) for cell, column in named]
    asks = [cell[-1] in "?:" and sum(c[-1] in "?:" for c in column) < len(column) / 2 for cell, column in named]
    classes = [index for index, (_, column) in enumerate(named) if len(set(column)) <= len(column) / 2]
    if all(asks) or all(known & {*re.split(r"[\W_]+", cell.casefold())} and len(cell) < 30 for cell, _ in named):
        return True
    if all(length == 1 for length, _ in lengths) and max(len(cell) for cell, _ in named) <= 40:
        return bool(classes) or any(len(others) > 2 and min(others) > 1 for _, others in lengths)
    if any(lengths[index][0] > max(lengths[index][1]) + 1 for index in classes):
        return True
    is_short = all(length <= 3 and len(cell) <= 40 for (length, _), (cell, _) in zip(lengths, named, strict=True))
    if is_short and any(_is_new_class(cell, column) or _names_codes(cell, column) for cell, column in named):
        return True
    is_longer = any(lengths[index][0] > max(lengths[index][1]) for index in classes)
    return None if classes and (is_short or is_longer or any(asks)) else False


def refuse_second_header(table: Table, chosen: Columns) -> None:
    """A second header has the only label that does not recur, and reads like a name or a question."""
    if not table.delimiter or table.source.layout.header or chosen.label is None or not chosen.names:
        return
    sample = table.sample
    first, *others = (re.split(r"\s*[,;|#]\s*", as_text(cell)) for cell in sample.columns[chosen.label])
    others = list(filter(any, others))  # rows that nobody has labelled tell nothing
    counts, text = Counter(chain.from_iterable(others)), as_text(sample.columns[chosen.text[0]][0])
    is_alone = len(others) >= 8 and min(counts.values()) >= 3 and all(first) and counts.keys().isdisjoint(first)
    is_heading = len(text.split()) <= 3 or text[-1] in "?:)" or len(first[0]) > 2 * max(map(len, counts), default=0)
    if is_alone and is_heading and not is_missing(first[0]):
        raise sample.place.error(
            f"this row could be a second header, or the only example of {first[0][:40]!r}. Delete it, or add --header "
            "to read it as an example."
        )
