"""A table's columns for the tasks whose target is spans, several labels or a number, and reading their cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

from elmo_cli.documents import ranges
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.columns import choose_columns, has_classes, has_pair_names, is_index, is_prose, text_columns
from elmo_cli.documents.document import REVIEWED, Document, Record, Tally, Value
from elmo_cli.documents.formats.delimited import delimiter_of
from elmo_cli.documents.numerals import decimal_marks, readings, unit_of
from elmo_cli.documents.records import structured
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import Sample, as_label, as_text, is_missing
from elmo_cli.errors import log

# From a row's document and its cells to the document with its annotation.
Reader = Callable[[Document, Record, Tally], Document]

_NAMES = {
    RANGES: ranges.NAMES,
    LABELS: ("labels", "label", "tags", "categories", "cats", "codes", "classes", "topics"),
    VALUE: ("value", "target", "score", "label", "rating", "y"),
}
_SEPARATORS = "#|;,"


@lru_cache(4096)
def _as_truth(cell: str) -> bool | None:
    """From 1, 1.0, 1,00 or TRUE, and likewise from 0."""
    text = cell.strip().lower()
    return {"true": True, "false": False}.get(
        text, {0.0: False, 1.0: True}.get(max(readings(text).values(), default=2))
    )


def _has_spans(sample: Sample, column: int) -> bool:
    cells = [cell for cell in map(structured, sample.columns[column]) if isinstance(cell, list) and cell]
    return bool(cells) and ranges.is_span(cells[0][0])


def _is_numeric(sample: Sample, column: int) -> bool:
    """With a unit too, so that the error is about the number and not about the column."""
    units = [unit_of(as_text(_number_in(cell))) for cell in sample.texts(column) if not is_missing(cell)]
    is_amount = units.count(None) < 0.2 * len(units) and len({*units} - {None, ""}) <= 3
    return is_amount and not is_index(sample, column)


def _truth_columns(sample: Sample) -> list[int]:
    """Those with a 0 or a 1 in each row. A few other cells are mistakes in such a column, and do not hide it."""

    def has_truths(cells: list[str]) -> bool:
        known = [cell for cell in cells if not is_missing(cell)]
        odd = [cell for cell in known if _as_truth(cell) is None]
        return len(odd) < len(known) / (20 if any(map(readings, odd)) else 3)

    columns = (column for column in range(sample.width) if sample.names and has_truths(sample.texts(column)))
    return [column for column in columns if not is_index(sample, column)]


def one_hot_columns(source: Source, sample: Sample, wanted: Wanted) -> list[int]:
    """A column of 0 and 1 for each class or label, unless a flag, a name or the training file points to one column."""
    truths, usual = _truth_columns(sample), wanted.usual
    trained_on = sample.named_as(usual, [usual.label]) if usual else []
    if wanted.annotation == LABEL:
        varied = [column for column in truths if len({*map(as_text, sample.columns[column])}) > 1]
        truths = [c for c in truths if c in varied or not _as_truth(sample.texts(c)[0])]  # no constant 1
        has_other = bool(trained_on) or has_classes(sample, truths) or (len(varied) < 2 and not usual)
    else:
        has_other = bool({*trained_on} - {*truths} or sample.named(_NAMES[LABELS]))
    return [] if source.layout.label or has_other or len(truths) < 2 else truths


def _candidates(sample: Sample, wanted: Wanted, texts: Sequence[int]) -> list[int]:
    """The columns that could hold the target: the first with a usual name, or else all whose cells suit it."""
    assert wanted.annotation
    others = [column for column in range(sample.width) if column not in texts]
    if wanted.annotation == RANGES:
        others = [column for column in others if _has_spans(sample, column)] or others
    if named := [c for name in _NAMES[wanted.annotation] for c in sample.named([name]) if c in others]:
        return named[:1]
    if wanted.annotation == RANGES:
        return [column for column in others if _has_spans(sample, column)]
    if wanted.annotation == VALUE:
        others = [column for column in others if _is_numeric(sample, column)]
        return [c for c in others if not (sample.names and re.search(r"(\b|_)id$", sample.names[c], re.I))]
    others = [column for column in others if sample.texts(column) and not is_index(sample, column)]
    if len(others) > 2 - bool(texts):  # labels recur, and ids do not
        others = [c for c in others if len({*sample.texts(c)}) < 0.9 * len(sample.texts(c)) or is_prose(sample, c)]
    variety = {column: len({*re.findall(r"\w+", " ".join(sample.texts(column)))}) for column in others}
    return sorted(others, key=variety.__getitem__)[: len(others) - (not texts)]


def _target_columns(source: Source, sample: Sample, wanted: Wanted) -> list[int]:
    """One; or for several labels, there may be a column of 0 and 1 for each."""
    usual, layout = wanted.usual, source.layout
    if layout.label:
        return [sample.stated(layout.label, "--label")]
    if wanted.annotation in (LABEL, LABELS) and (truths := one_hot_columns(source, sample, wanted)):
        return truths
    if usual and usual.label is not None:
        if named := sample.named_as(usual, [usual.label]):
            return named
        if usual.width == sample.width and not (usual.names or sample.names):
            return [usual.label]
    found = _candidates(sample, wanted, [sample.stated(name, "--text-column") for name in layout.text])
    if len(found) != 1:
        raise sample.unclear(
            {"ranges": "the spans", "labels": "the labels"}.get(
                wanted.annotation.name if wanted.annotation else "", "the number"
            ),
            "--label",
        )
    return found


def _parts(cell: str, mark: str) -> bool:
    """Whether the mark stands between two labels, as that of C# does not."""
    return mark in cell and all(map(str.strip, cell.split(mark)[:2]))


def _separator(sample: Sample, column: int) -> str | None:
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


def _is_multi_hot(sample: Sample, column: int) -> bool:
    """Whether each cell has a 0 or a 1 for every label."""
    cells = [structured(cell) for cell in sample.columns[column] if cell not in (None, "")]
    lists = [list(map(as_text, cell)) for cell in cells if isinstance(cell, list)]
    is_even = len(lists) == len(cells) and len(set(map(len, lists))) == 1
    return is_even and len(lists[0]) > 1 and all(_as_truth(item) is not None for items in lists for item in items)


def _one_hot_reader(sample: Sample, columns: list[int], keys: list[str], has_one: bool) -> Reader:
    """A blank is a 0 only in a column that mostly leaves its zeros out."""
    log.warning(f"{sample.place.file}: each of these columns is read as a label: {', '.join(keys)}.")
    rows = [row for row in zip(*(map(as_text, sample.columns[c]) for c in columns), strict=True) if any(row)]
    has_zeros = {
        key: sum(_as_truth(cell) is False for cell in cells) > cells.count("")
        for key, cells in zip(keys, zip(*rows, strict=True), strict=True)
    }

    def read(document: Document, record: Record, _tally: Tally) -> Document:
        cells = {key: as_label(record.get(key)) for key in keys}
        if all(map(is_missing, cells.values())) and (any(has_zeros.values()) or any(cells.values())):
            return document
        labels = [key for key, cell in cells.items() if (cell or has_zeros[key]) and _truth(document, key, cell)]
        if not has_one:
            return _reviewed(replace(document, labels=[*map(as_label, labels)]), any(cells.values()))
        if len(labels) != 1 and any(cells.values()):
            found = " and ".join(f'"{label}"' for label in labels[:2]) or "no class"
            raise document.place.error(
                f"this row has a 1 under {found}, and an example needs exactly one. Give --task multilabel, or name "
                "one column with --label."
            )
        return replace(document, label=as_label(labels[0]) if labels else None)

    return read


def _reviewed(document: Document, has_zeros: bool) -> Document:
    """A 0 says that somebody looked, as an empty cell does not."""
    return replace(document, fields={**document.fields, REVIEWED: True}) if has_zeros else document


def _labels_reader(sample: Sample, column: int, key: str) -> Reader:
    separator, judged = _separator(sample, column), set(sample.texts(column))
    if is_multi_hot := _is_multi_hot(sample, column):
        log.warning(f"{sample.place.file} has a 0 or a 1 for each label, so the labels are named by position, from 0.")

    def read(document: Document, record: Record, _tally: Tally) -> Document:
        cell: Value = structured(record.get(key))
        if key not in record and not ranges.is_annotated(record):
            return document
        if is_multi_hot and isinstance(cell, list):
            cell = {str(position): item for position, item in enumerate(cell)}
        if isinstance(cell, dict):
            document = _reviewed(document, bool(cell))
            cell = cell["choices"] if "choices" in cell else [key for key in cell if _truth(document, key, cell[key])]
        elif isinstance(cell, str):
            if cell not in judged and any(_parts(cell, mark) for mark in _SEPARATORS if mark != separator):
                raise document.place.error(
                    f'{cell[:40]!r} could be one label or several. Write it as a list, such as ["a", "b"].'
                )
            cell = cell.split(separator) if separator else cell
        items = cell if isinstance(cell, list) else [cell]
        if any(isinstance(item, list | dict) for item in items):
            raise document.place.error(f"{as_text(cell)[:40]} is not a list of labels. For spans, give --task spans.")
        return replace(document, labels=list(dict.fromkeys(filter(None, map(as_label, items)))))

    return read


def _truth(document: Document, key: str, cell: Value) -> bool:
    if (truth := _as_truth(as_text(cell))) is None:
        raise document.place.error(f'"{key}" is {as_text(cell)[:40]!r}. Write 1 if it has that label, and 0 if not.')
    return truth


def _decimal_marks(source: Source, sample: Sample, column: int) -> dict[str, str]:
    """1.050 is suspect beside a whole number such as 350, and where semicolons part the cells, as with decimal commas.

    A workbook's numbers are never in doubt, and have no zero at the end.
    """
    cells = [cell for cell in sample.columns[column] if isinstance(cell, str)]
    if source.is_workbook:
        return decimal_marks(cells, not any(re.search(r"\.\d\d0$", cell) for cell in cells))
    has_semicolons = source.format == "csv" and delimiter_of(source.head, source.name) == ";"
    return decimal_marks(cells, not (has_semicolons or any(cell.lstrip("+-").isdecimal() for cell in cells)))


def _number_in(cell: Value) -> Value:
    """Label Studio's tables have it as in [{"rating": 4}]."""
    match structured(cell):
        case [{"rating": number}] | [{"number": number}]:
            return number
    return cell


def _value_reader(marks: dict[str, str], key: str) -> Reader:
    def read(document: Document, record: Record, _tally: Tally) -> Document:
        if is_missing(text := as_label(cell := _number_in(record.get(key)))):
            return document
        values = {".": cell} if isinstance(cell, float) else readings(text)
        mark = marks.get("," if "," in text else ".")
        if len({*values.values()}) > 1 and not mark:
            raise document.place.error(
                f"in {text}, the {'comma' if ',' in text else 'point'} could mark decimals or thousands. Write "
                f"{max(values.values(), key=abs):.0f} for thousands or {text.replace(',', '.')}0 for decimals, and "
                "the other rows likewise."
            )
        value = values.get(mark or ".", next(iter(values.values()), None))
        if value is None or not abs(value) < 1e30:
            cure = f"Write it without {unit!r}" if (unit := unit_of(text)) else "Correct it, or leave it empty"
            raise document.place.error(f"the value {text[:40]!r} is not a number. {cure}.")
        return replace(document, value=float(value))

    return read


def _text_count(source: Source, sample: Sample, wanted: Wanted) -> int:
    """A number may be about two texts: if two columns are given, have a pair's usual names, or are all that it has."""
    if wanted.annotation != VALUE or wanted.usual:
        return wanted.texts
    if source.layout.text:
        return 2 if len(source.layout.text) == 2 else 1
    return 2 if has_pair_names(sample) or (len(text_columns(sample)) == 2 and not sample.named(["text"])) else 1


def choose_targets(
    source: Source, sample: Sample, keys: list[str], wanted: Wanted
) -> tuple[Columns, Wanted, list[str], Reader]:
    """The columns, what is wanted of them, the keys that the target takes, and how it is read."""
    targets = _target_columns(source, sample, wanted)
    rest, used, layout = sample.without(targets), [keys[c] for c in targets], replace(source.layout, label=None)
    wanted = wanted._replace(texts=_text_count(source, rest, wanted))
    if wanted.annotation == RANGES and not layout.text and not sample.named(["text"]) and sample.named(["data"]):
        layout = replace(layout, text=("data",))  # as in doccano 1.3
    chosen = choose_columns(rest, layout, wanted._replace(labelled=False))
    if targets[1:]:
        return chosen, wanted, used, _one_hot_reader(sample, targets, used, wanted.annotation == LABEL)
    chosen = chosen._replace(label=targets[0])
    if wanted.annotation == LABELS:
        return chosen, wanted, used, _labels_reader(sample, targets[0], used[0])
    if wanted.annotation == VALUE:
        return chosen, wanted, used, _value_reader(_decimal_marks(source, sample, targets[0]), used[0])
    chosen, read = ranges.reader(source, sample, chosen, used[0], wanted.usual)
    return chosen, wanted, used, read
