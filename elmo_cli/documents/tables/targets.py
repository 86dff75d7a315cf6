"""Which columns hold what is to be learned, and how their cells are written: as numbers, lists, or 0 and 1."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from elmo_cli.documents.cells import as_label, as_text, is_missing, structured
from elmo_cli.documents.document import Place, Record, Value
from elmo_cli.documents.numerals import decimal_marks, readings, unit_of
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tables.columns import has_classes, is_index, is_prose
from elmo_cli.documents.tables.table import Sample, Table
from elmo_cli.errors import ElmoError, log

_SEPARATORS = "#|;,"
_STRAY_ZEROS = 10  # fewer may be slips, in a column that leaves its zeros out


@lru_cache(4096)
def _as_truth(cell: str) -> bool | None:
    """From 1, 1.0, 1,00 or TRUE, and likewise from 0."""
    text = cell.strip().lower()
    return {"true": True, "false": False}.get(
        text, {0.0: False, 1.0: True}.get(max(readings(text).values(), default=2))
    )


def truth_of(place: Place, key: str, cell: Value) -> bool:
    if (truth := _as_truth(as_text(cell))) is None:
        raise place.error(f'"{key}" is {as_text(cell)[:40]!r}. Write 1 if it has that label, and 0 if not.')
    return truth


def stated_or_trained(sample: Sample, layout: Layout, training: Columns | None) -> list[int]:
    """The column that --label gives, or else the one with the name that the training file's target had."""
    return sample.stated_label(layout) or sample.named_as(training, [training and training.label])


def known_target(sample: Sample, layout: Layout, training: Columns | None) -> list[int]:
    """As `stated_or_trained`; or by its position, if neither file has a header."""
    if found := stated_or_trained(sample, layout, training):
        return found
    if not training or training.label is None or training.names or sample.names:
        return []
    return [training.label] if training.width == sample.width else []


def first_named(sample: Sample, names: Sequence[str], columns: Collection[int]) -> list[int]:
    """The one of `columns` whose name comes first in `names`, if any has such a name."""
    return [column for name in names for column in sample.named([name]) if column in columns][:1]


def least_varied(sample: Sample, columns: Sequence[int]) -> list[int]:
    """Those of `columns` that could hold labels. If the text is among them, it is the one with the most words."""
    texts = int(len(columns) == sample.width)
    columns = [column for column in columns if sample.texts(column) and not is_index(sample, column)]
    if len(columns) > 1 + texts:  # labels recur, and ids do not
        columns = [c for c in columns if len({*sample.texts(c)}) < 0.9 * len(sample.texts(c)) or is_prose(sample, c)]
    variety = {column: len({*re.findall(r"\w+", " ".join(sample.texts(column)))}) for column in columns}
    return sorted(columns, key=variety.__getitem__)[: len(columns) - texts]


def number_in(cell: Value) -> Value:
    """Label Studio's tables have it as in [{"rating": 4}]."""
    match structured(cell):
        case [{"rating": number}] | [{"number": number}]:
            return number
    return cell


def is_numeric(sample: Sample, column: int) -> bool:
    """With a unit too, so that the error is about the number and not about the column. Ids are no numbers."""
    if is_index(sample, column) or (sample.names and re.search(r"(\b|_)id$", sample.names[column], re.I)):
        return False
    units = [unit_of(as_text(number_in(cell))) for cell in sample.texts(column) if not is_missing(cell)]
    return units.count(None) < 0.2 * len(units) and len({*units} - {None, ""}) <= 3


def decimal_marks_in(table: Table, column: int) -> dict[str, str]:
    """1.050 is suspect beside a whole number such as 350, and where semicolons part the cells, as with decimal commas.

    A workbook's numbers are never in doubt, and have no zero at the end.
    """
    cells = [cell for cell in table.sample.columns[column] if isinstance(cell, str)]
    if table.source.is_workbook:
        return decimal_marks(cells, not any(re.search(r"\.\d\d0$", cell) for cell in cells))
    return decimal_marks(cells, not (table.delimiter == ";" or any(cell.lstrip("+-").isdecimal() for cell in cells)))


def _truth_columns(sample: Sample) -> list[int]:
    """Those with a 0 or a 1 in each row. A few other cells are mistakes in such a column, and do not hide it."""

    def has_truths(cells: list[str]) -> bool:
        known = [cell for cell in cells if not is_missing(cell)]
        odd = [cell for cell in known if _as_truth(cell) is None]
        return len(odd) < len(known) / (20 if any(map(readings, odd)) else 3)

    columns = (column for column in range(sample.width) if sample.names and has_truths(sample.texts(column)))
    return [column for column in columns if not is_index(sample, column)]


def multi_hot_columns(sample: Sample, training: Columns | None, names: Collection[str]) -> list[int]:
    """A column of 0 and 1 for each label, unless one of `names` or the training file points to a single column."""
    truths, trained_on = _truth_columns(sample), sample.named_as(training, [training and training.label])
    return [] if {*trained_on} - {*truths} or sample.named(names) or len(truths) < 2 else truths


def one_hot_columns(sample: Sample, training: Columns | None) -> list[int]:
    """A column of 0 and 1 for each class, unless another column has classes or the training file had one."""
    truths = _truth_columns(sample)
    varied = [column for column in truths if len({*map(as_text, sample.columns[column])}) > 1]
    truths = [c for c in truths if c in varied or not _as_truth(sample.texts(c)[0])]  # no constant 1
    if len(truths) < 2 or sample.named_as(training, [training and training.label]) or has_classes(sample, truths):
        return []
    return truths if training or len(varied) > 1 else []


class HotColumns:
    """Reads labels from columns of 0 and 1. A blank is a 0 only in a column that mostly leaves its zeros out."""

    def __init__(self, table: Table, columns: Sequence[int]) -> None:
        self.keys = [table.keys[column] for column in columns]
        rows = [row for row in zip(*(map(as_text, table.sample.columns[c]) for c in columns), strict=True) if any(row)]
        counts = {
            key: (sum(_as_truth(cell) is False for cell in cells), cells.count(""))
            for key, cells in zip(self.keys, zip(*rows, strict=True), strict=True)
        }
        full = [key for key, (zeros, blanks) in counts.items() if zeros and not blanks]
        unfinished = [key for key, (zeros, blanks) in counts.items() if _STRAY_ZEROS <= zeros <= blanks]
        if full and unfinished:
            raise ElmoError(
                f"{table.source.name}: column {unfinished[0]!r} has zeros and also empty cells, where {full[0]!r} is "
                "full.\n  If it alone holds the labels, name it with --label.\n  If each column is a label, write 0 or "
                "1 in the empty cells, or take out the rows that nobody has labelled."
            )
        log.warning(f"{table.source.name}: each of these columns is read as a label: {', '.join(self.keys)}.")
        self._has_zeros = {key: zeros > blanks for key, (zeros, blanks) in counts.items()}

    def is_filled(self, record: Record) -> bool:
        return any(as_label(record.get(key)) for key in self.keys)

    def labels(self, place: Place, record: Record) -> list[str] | None:
        """None if the row has not been labelled."""
        cells = {key: as_label(record.get(key)) for key in self.keys}
        if all(map(is_missing, cells.values())) and (any(self._has_zeros.values()) or any(cells.values())):
            return None
        given = (key for key, cell in cells.items() if cell or self._has_zeros[key])
        return [as_label(key) for key in given if truth_of(place, key, cells[key])]


def has_lists_of_truths(sample: Sample, column: int) -> bool:
    """Whether each cell has a 0 or a 1 for every label."""
    cells = [structured(cell) for cell in sample.columns[column] if cell not in (None, "")]
    lists = [list(map(as_text, cell)) for cell in cells if isinstance(cell, list)]
    is_even = len(lists) == len(cells) and len(set(map(len, lists))) == 1
    return is_even and len(lists[0]) > 1 and all(_as_truth(item) is not None for items in lists for item in items)


def _parts(cell: str, mark: str) -> bool:
    """Whether the mark stands between two labels, as that of C# does not."""
    return mark in cell and all(map(str.strip, cell.split(mark)[:2]))


def has_other_separator(cell: str, separator: str | None) -> bool:
    return any(_parts(cell, mark) for mark in _SEPARATORS if mark != separator)


def separator_of(sample: Sample, column: int) -> str | None:
    """What stands between two labels in a cell. A space does only if each part is also a whole cell somewhere."""
    cells = {
        cell.strip() for cell in sample.columns[column] if isinstance(structured(cell), str) and isinstance(cell, str)
    }
    found = {mark: cell for mark in _SEPARATORS for cell in sorted(cells) if _parts(cell, mark)}
    if len(found) > 1:
        (a, first), (b, second), *_ = found.items()
        raise sample.place.error(
            f"the labels could be split at '{a}', as in {first[:40]!r}, or at '{b}', as in {second[:40]!r}. "
            'Use one separator, or write each cell as a list, such as ["a, b", "c"].'
        )
    parts = {part for cell in cells if " " in cell for part in cell.split()}
    if not found and parts and len(parts & cells) > len(parts) / 2:
        if parts <= cells or len(parts & cells) >= 0.8 * len(parts):
            return " "
        raise sample.place.error(
            f"{min(cell for cell in cells if ' ' in cell)[:40]!r} could be one label or several. Put commas between "
            'labels, or write each cell as a list, such as ["a b"].'
        )
    return next(iter(found), None)
