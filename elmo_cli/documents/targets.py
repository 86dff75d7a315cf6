"""A table's columns for the tasks whose target is spans, several labels or a number, and reading their cells."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from elmo_cli.documents import ranges
from elmo_cli.documents.annotations import structured
from elmo_cli.documents.columns import PAIR_NAMES, choose_columns, is_index, is_prose
from elmo_cli.documents.document import Document, Record, Tally, Value
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import Sample, as_label, as_text, is_number
from elmo_cli.errors import log

# From a row's document and its cells to the document with its annotation.
Reader = Callable[[Document, Record, Tally], Document]

_NAMES = {
    "ranges": ranges.NAMES,
    "labels": ("labels", "label", "tags", "categories", "cats", "codes", "classes", "topics"),
    "value": ("value", "target", "score", "label", "rating", "y"),
}
_SEPARATORS = "#|;,"
_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_TRUTHS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}


def _has_spans(sample: Sample, column: int) -> bool:
    cells = [cell for cell in map(structured, sample.columns[column]) if isinstance(cell, list) and cell]
    return bool(cells) and ranges.is_span(cells[0][0])


def _is_numeric(sample: Sample, column: int) -> bool:
    cells = [cell for cell in sample.texts(column) if cell.strip().lower() not in _MISSING]
    return sum(is_number(cell.strip().lower()) for cell in cells) > 0.8 * len(cells) and not is_index(sample, column)


def _is_truth(sample: Sample, column: int) -> bool:
    return bool(sample.names and sample.texts(column)) and {*map(str.lower, sample.texts(column))} <= _TRUTHS.keys()


def _candidates(sample: Sample, wanted: Wanted, texts: Sequence[int]) -> list[int]:
    """The columns that could hold the target: the first with a usual name, or else all whose cells suit it."""
    assert wanted.annotation
    others = [column for column in range(sample.width) if column not in texts]
    if wanted.annotation == "ranges":
        others = [column for column in others if _has_spans(sample, column)] or others
    if named := [c for name in _NAMES[wanted.annotation] for c in sample.named([name]) if c in others]:
        return named[:1]
    if wanted.annotation == "ranges":
        return [column for column in others if _has_spans(sample, column)]
    if wanted.annotation == "value":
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
    if wanted.annotation == "labels" and not sample.named(_NAMES["labels"]):
        truths = [column for column in range(sample.width) if _is_truth(sample, column)]
        if len(truths) > 1:
            return truths
    if usual and usual.label is not None:
        if named := sample.named_as(usual, [usual.label]):
            return named
        if usual.width == sample.width and not (usual.names or sample.names):
            return [usual.label]
    found = _candidates(sample, wanted, [sample.stated(name, "--text-column") for name in layout.text])
    if len(found) != 1:
        raise sample.unclear(
            {"ranges": "the spans", "labels": "the labels"}.get(wanted.annotation or "", "the number"), "--label"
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
    return is_even and len(lists[0]) > 1 and all(item in _TRUTHS for own in lists for item in own)


def _labels_reader(sample: Sample, columns: list[int], keys: list[str]) -> Reader:
    separator = None if columns[1:] else _separator(sample, columns[0])
    judged = set(sample.texts(columns[0]))
    if columns[1:]:
        log.warning(f"{sample.place.file}: each of these columns is read as a label: {', '.join(keys)}.")
    elif is_multi_hot := _is_multi_hot(sample, columns[0]):
        log.warning(f"{sample.place.file} has a 0 or a 1 for each label, so the labels are named by position, from 0.")

    def read(document: Document, record: Record, _tally: Tally) -> Document:
        cell: Value = structured(record.get(keys[0]))
        if keys[1:]:
            cell = {key: record.get(key) or 0 for key in keys}
        elif keys[0] not in record and not ranges.is_annotated(record):
            return document
        elif is_multi_hot and isinstance(cell, list):
            cell = {str(position): item for position, item in enumerate(cell)}
        if isinstance(cell, dict):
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
    if (truth := _TRUTHS.get(as_text(cell).strip().lower())) is None:
        raise document.place.error(f'"{key}" is {as_text(cell)[:40]!r}. Write 1 if it has that label, and 0 if not.')
    return truth


def _value_reader(sample: Sample, column: int, key: str) -> Reader:
    """A comma is the decimal mark, unless all the commas could also stand before thousands."""
    with_commas = [cell.strip() for cell in sample.texts(column) if "," in cell]
    if with_commas and all(re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas):
        raise sample.place.error(
            f"in {with_commas[0]}, the comma could mark decimals or thousands. Write a point for decimals, and "
            "nothing for thousands."
        )

    def read(document: Document, record: Record, _tally: Tally) -> Document:
        text = as_text(record.get(key)).strip().lower().replace("−", "-")
        if text in _MISSING:
            return document
        if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{'.' if with_commas else ','}]\d{{3}}", text):
            raise document.place.error(
                f"in {text}, the mark could be for decimals or for thousands, since other rows use another. Write a "
                "point for all decimals, and nothing for thousands."
            )
        if not (
            is_number(text.removesuffix("."))
            and math.isfinite(value := float(text.replace(",", ".")))
            and abs(value) < 1e30
        ):
            raise document.place.error(
                f"the value {as_text(record.get(key))[:40]!r} is not a number. Correct it, or leave it empty."
            )
        return replace(document, value=value)

    return read


def _text_count(source: Source, sample: Sample, wanted: Wanted) -> int:
    """A number may be about two texts: if two columns are given, or have a pair's usual names."""
    if wanted.annotation != "value" or wanted.usual:
        return wanted.texts
    is_named = any(sample.named([first]) and sample.named([second]) for first, second in PAIR_NAMES)
    return 2 if len(source.layout.text) == 2 or (is_named and not source.layout.text) else 1


def choose_targets(
    source: Source, sample: Sample, keys: list[str], wanted: Wanted
) -> tuple[Columns, Wanted, list[str], Reader]:
    """The columns, what is wanted of them, the keys that the target takes, and how it is read."""
    targets = _target_columns(source, sample, wanted)
    wanted, used = wanted._replace(texts=_text_count(source, sample, wanted)), [keys[column] for column in targets]
    hidden = Sample(
        sample.names, [[None] * len(c) if n in targets else c for n, c in enumerate(sample.columns)], sample.place
    )
    layout = replace(source.layout, label=None)
    if wanted.annotation == "ranges" and not layout.text and not sample.named(["text"]) and sample.named(["data"]):
        layout = replace(layout, text=("data",))  # as in doccano 1.3
    chosen = choose_columns(hidden, layout, wanted._replace(labelled=False))._replace(label=targets[0])
    if wanted.annotation == "labels":
        return chosen, wanted, used, _labels_reader(sample, targets, used)
    if wanted.annotation == "value":
        return chosen, wanted, used, _value_reader(sample, targets[0], used[0])

    def read(document: Document, record: Record, tally: Tally) -> Document:
        return replace(document, ranges=ranges.read_ranges(document, record, used[0], tally))

    return chosen, wanted, used, read
