"""The rows of a labelled table that are not examples: further headers, units and totals."""

import math
import re
from collections.abc import Sequence

from elmo_cli.documents.columns import KNOWN_NAMES
from elmo_cli.documents.document import Tally
from elmo_cli.documents.header import Cells
from elmo_cli.documents.numerals import readings, unit_of
from elmo_cli.documents.source import Source
from elmo_cli.documents.table import SAMPLE_ROWS, is_missing, plain_name

_MOST_ROWS = 6  # at each end of the table
_TYPES = {"string", "str", "int", "integer", "float", "number", "numeric", "categorical", "bool", "boolean"}
_BRACKETED = re.compile(r'\([^()]*\)|\[[^\[\]"\'\d]+\]|<[^<>]*>|\{"ImportId".*')
_SUMMARY = re.compile(r"(grand |sub-? ?)?(totals?|sum|average|avg|mean|median|count|min|max|std|sd)\W*", re.I)


def _column(rows: Sequence[Cells], index: int) -> list[str]:
    return [cells[index] for _, cells in rows if index < len(cells) and not is_missing(cells[index])]


def _describes_columns(cells: list[str], below: Sequence[Cells]) -> bool:
    """Whether it has only names, types or remarks in brackets; or words where all the other rows have a number."""
    filled = [(cell, _column(below, index)) for index, cell in enumerate(cells) if not is_missing(cell)]
    if len(below) < 5 or not filled or any(cell in column for cell, column in filled):
        return False
    is_name = [
        plain_name(cell) in KNOWN_NAMES | _TYPES
        or bool(_BRACKETED.fullmatch(cell) and not any(map(_BRACKETED.fullmatch, column)))
        for cell, column in filled
    ]
    over_numbers = [cell for cell, column in filled if column and all(map(readings, column))]
    is_short = all(len(cell.split()) <= 2 for cell, _ in filled)
    return all(is_name) or (is_short and bool(over_numbers) and not any(re.search(r"\d", c) for c in over_numbers))


def _has_a_sum(cells: list[str], others: Sequence[Cells]) -> bool:
    """Whether, beside a word or two, one of its numbers is the sum of the other rows'."""
    if any(len(cell.split()) > 3 for cell in cells):
        return False
    for index, cell in enumerate(cells):
        for mark, total in readings(cell).items():
            parts = [part for other in _column(others, index) if (part := readings(other).get(mark))]
            if len(parts) >= 5 and abs(total) > max(map(abs, parts)) and math.isclose(total, sum(parts), rel_tol=2e-3):
                return True
    return False


def _is_named_summary(cells: list[str]) -> bool:
    words = [cell for cell in cells if cell and unit_of(cell) is None]
    return len(words) == 1 and bool(_SUMMARY.fullmatch(words[0])) and any(map(readings, cells))


def find_notes(source: Source, rows: Sequence[Cells], header: list[str] | None) -> set[int]:
    """Their line numbers. `rows` are those below the header that are not empty."""
    found: dict[int, str] = {}
    if header and not source.layout.header:
        for number, cells in rows[:2]:
            if not _describes_columns(cells, rows[2:SAMPLE_ROWS]):
                break
            found[number] = "rows below the header that describe the columns"
    # Where the texts are single words, "total" is one of them.
    has_phrases = 2 * sum(any(" " in cell or len(cell) > 20 for cell in cells) for _, cells in rows) > len(rows)
    named = (number for number, cells in rows if has_phrases and _is_named_summary(cells))
    found |= dict.fromkeys(named, "rows of totals or averages")
    rest = [row for row in rows if row[0] not in found]
    for end in range(len(rest) - 1, max(len(rest) - 1 - _MOST_ROWS, 0), -1):
        if _has_a_sum(rest[end][1], rest[:end]):
            found[rest[end][0]] = "rows of totals or averages"
            found |= {number: found[rest[end][0]] for number, cells in rest[end:] if _is_named_summary(cells)}
    if rest and _has_a_sum(rest[0][1], rest[1:]):
        found[rest[0][0]] = "rows of totals or averages"
    with Tally() as tally:
        for number, what in sorted(found.items()):
            tally.add(f"{what}, left out", source.line(number))
    return set(found)
