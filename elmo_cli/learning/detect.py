"""Telling the task from a labelled file, by what each task's reader finds in it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import LEAST_DOUBTED
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import EMPTY, TREES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.cells import as_label, is_missing, plain_name
from elmo_cli.documents.document import Document
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.filled import filled_columns
from elmo_cli.documents.numerals import readings, unit_of
from elmo_cli.documents.sequences import with_tables
from elmo_cli.documents.source import PLAIN, Columns, Input, Layout, Source
from elmo_cli.documents.tables.added import is_added
from elmo_cli.documents.tables.columns import PAIR_NAMES
from elmo_cli.documents.tables.word_columns import are_sentences
from elmo_cli.errors import ElmoError, quietly
from elmo_cli.tasks.kind import AnyKind, kind_for

_CLASS_NAMES = [name + end for name in ("class", "category", "topic", "intent", "code") for end in ("", "id", "index")]
_LABEL_NAMES = ("label", "labels", "goldlabel")
_TARGET_NAMES = (*_LABEL_NAMES, "sentiment", "target", "value", "score", "rating", "y", *_CLASS_NAMES)
_AMOUNT = re.compile("score|value|rating", re.I)  # in a column's name
_INSPECTED = 200  # labelled examples, where the first ones tell
_SLIPS = 0.05  # so few cells with several labels may be mistakes
_CLASSES, _PAIRS, _SEVERAL, _NUMBERS = kind_for(LABEL), kind_for(LABEL, 2), kind_for(LABELS), kind_for(VALUE)
_TAGGER, _FINDER, _PARSER = kind_for(TAGS), kind_for(RANGES), kind_for(TREES)


class _Found(NamedTuple):
    """What one task's reader made of the file, up to any error. The real reading reports that."""

    rows: list[Document]
    documents: list[Document]  # those that it found something in
    values: list[Any]
    columns: Columns | None
    error: ElmoError | None

    @property
    def column(self) -> int | None:
        return self.columns and self.columns.label

    def is_named(self, names: Sequence[str]) -> bool:
        return bool(self.columns and plain_name(self.columns.label_name or "") in names)


class _File:
    """It is opened once, since a workbook is slow to open."""

    def __init__(self, source: Source) -> None:
        self.source, self._lines = source, list(source.head if source.format == PLAIN else source.lines)
        self._records = None if source.records is None else list(source.records)

    def read_as(self, kind: AnyKind, most: int | None = None) -> _Found:
        rows, documents, columns, error = list[Document](), list[Document](), None, None
        source = replace(self.source, lines=iter(self._lines), records=self._records)
        try:
            stream, columns = read_documents(source, kind.wanted()._replace(labelled=True))
            for row in stream:
                rows.append(row)
                documents += [row] if kind.annotation.of(row) not in (None, [], ()) else []
                if len(documents) == most:
                    break
        except ElmoError as caught:
            error = caught
        return _Found(rows, documents, list(map(kind.annotation.of, documents)), columns, error)


def _unclear(found: _Found, problem: str, *tasks: AnyKind) -> ElmoError:
    choices = "".join(f"\n  To learn {task.purpose}, add --task {task.name}." for task in tasks)
    return ElmoError(f"{found.documents[0].place.file}: {problem}.{choices}")


def _task_within_texts(file: _File) -> AnyKind | None:
    """One whose labels are on words or characters."""
    if file.source.format == "conllu":
        found = file.read_as(_PARSER, _INSPECTED)
        words = [word for trees in found.values for tree in trees for word in tree.words]
        has_only_tags = words and all(word.head is None and word.lemma == EMPTY for word in words)
        return _TAGGER if has_only_tags or file.source.layout.label else _PARSER
    tasks = [] if file.source.layout.label else [kind_for(annotation) for annotation in (CLUSTERS, FRAMES, ANSWERS)]
    tasks = [task for task in tasks if file.read_as(task, 1).values]
    if tasks[1:]:
        raise _unclear(file.read_as(tasks[0], 1), "it has several kinds of label", *tasks)
    if tasks:
        return tasks[0]
    tags = file.read_as(_TAGGER, _INSPECTED)
    classes = set(file.read_as(_CLASSES, _INSPECTED).values)
    sentences = [  # a class with as many letters as the text has words can be read as tags, as those of residues are
        found
        for document, found in zip(tags.documents, tags.values, strict=True)
        if len(found) > 1 and ("".join(found) not in classes or max(map(len, document.words)) == 1)
    ]
    if file.source.format == "conll" or 2 * len(sentences) > max(len(tags.values), 2):
        return _TAGGER
    return _FINDER if file.read_as(_FINDER, 1).values else None


def _task_of_labels(found: _Found, classes: AnyKind) -> AnyKind:
    """Where each text has one label, which may be a number. `classes` is the task if they are not."""
    labels = [str(label) for label in found.values if not is_missing(str(label))]
    numbers = [min(values.values()) for label in labels if (values := readings(label))]
    distinct, are_whole = sorted(set(numbers)), all(number.is_integer() for number in numbers)
    units = [unit for label in labels if (unit := unit_of(label)) is not None]  # a code such as J45 has one too
    with_units = len(units) if len(set(labels)) > len(labels) / 3 and len(set(units)) <= 3 else 0
    if len(set(labels)) <= 2 or found.is_named(_CLASS_NAMES):
        return classes
    if max(len(numbers), with_units) < 0.9 * len(labels):
        if len(numbers) > len(labels) / 2 and len(distinct) > 2:
            word = next(label for label in labels if not readings(label))
            problem = f"most labels are numbers, and some are not, such as {word[:40]!r}. If amounts, clear those"
            raise _unclear(found, problem, _NUMBERS, classes)
        if len(set(labels)) == len(labels):
            problem = "no label is used twice. If this sheet is a codebook, put the one with your examples first"
            raise _unclear(found, problem, classes)
        return classes
    could_number_classes = are_whole and distinct and 0 <= distinct[0] <= distinct[-1] < 2 * len(distinct)
    name = (found.columns and found.columns.label_name) or ""
    are_scores = not are_whole and (classes is _PAIRS or _AMOUNT.search(name))
    are_varied = len(distinct) > (10 if are_scores else max(len(numbers) / 3, 10))
    if not distinct or (are_varied and not could_number_classes):
        return _NUMBERS
    problem = f"the labels are {len(distinct):,} numbers from {distinct[0]:g} to {distinct[-1]:g}, which could be"
    raise _unclear(found, f"{problem} amounts, such as ratings, or the names of classes", _NUMBERS, classes)


def _has_several_labels(several: _Found, single: _Found) -> bool:
    """A comma may also be part of one class's name, but then the parts are found nowhere else."""
    sets = set(map(frozenset, several.values))
    if not (combined := [labels for labels in sets if len(labels) > 1]):
        return False
    if single.error or not single.values:
        return True
    if several.column != single.column:
        problem = "one column has a label for each text, and others have several"
        raise _unclear(single, problem, _CLASSES, _SEVERAL)
    if all(map(readings, single.values)):
        example = max(single.values, key=len)
        raise _unclear(single, f"{example[:40]!r} could be a number or several labels", _NUMBERS, _SEVERAL)
    counts = Counter(label for labels in sets for label in labels)
    if all(counts[label] == 1 for labels in combined for label in labels):
        return False
    are_lists = any(str(cell).startswith(("[", "{")) for cell in single.values)
    is_meant = are_lists or sum(len(labels) > 1 for labels in several.values) > _SLIPS * len(several.values)
    if is_meant and any(frozenset([label]) in sets for labels in combined for label in labels):
        return True
    example = max(single.values, key=lambda cell: sum(label in cell for label in combined[0]))
    raise _unclear(single, f"{example[:40]!r} could be one class or several labels", _CLASSES, _SEVERAL)


def _are_pairs(found: _Found, layout: Layout) -> bool:
    """The reader of pairs takes any two columns that are left, such as a date and a comment."""
    firsts, seconds = [d.text for d in found.documents], [d.second.text for d in found.documents if d.second]
    names = found.columns and found.columns.names and {plain_name(name) for name in found.columns.names}
    is_named = any({*pair} <= (names or set()) for pair in PAIR_NAMES)
    are_texts = all(are_sentences(side) and len(set(side)) > min(len(side) / 4, 50) for side in (firsts, seconds))
    return bool(layout.text) or is_named or are_texts


def _is_rival_column(cells: Sequence[str], most: float, rows: int) -> bool:
    """Up to `most` cells whose values recur; or short ones, in at most half of the rows."""
    if (distinct := len(set(cells))) < 2 or len(cells) > most:
        return False
    is_short = LEAST_DOUBTED <= len(cells) <= rows / 2 and fmean(len(cell.split()) for cell in cells) < 4
    return is_short or distinct <= len(cells) / 2


def _refuse_other_labels(file: _File, found: _Found, kind: AnyKind) -> None:
    """A fuller column may only describe the rows, while the labels are in one with gaps, or one that elmo filled."""
    if file.source.layout.label:
        return
    is_guess, was_filled = not found.is_named(_LABEL_NAMES), filled_columns(found.rows)
    is_legend = len(found.documents) < LEAST_DOUBTED  # which may stand beside the table
    is_any_number = kind is _NUMBERS and not found.is_named(_TARGET_NAMES)  # such as a price, beside full columns
    rows = len(found.rows)
    most = rows if is_any_number else 0.9 * (rows if found.column is None or is_legend else len(found.documents))
    for key in dict.fromkeys(key for row in found.rows for key in row.fields if not is_added(key)):
        cells = [cell for row in found.rows if not is_missing(cell := as_label(row.fields.get(key)))]
        if key in was_filled or (is_guess and _is_rival_column(cells, most, rows)):
            other = f"in those of 0 and 1. Name it with --label, or for those add --task {kind.name}"
            if found.columns and found.column is not None:
                other = f"{found.columns.title(found.column)}. Name one with --label"
            raise ElmoError(f"{file.source.name}: the labels could be in column {key!r} or {other}.")


def _tasks(file: _File) -> Iterator[AnyKind | None]:
    """The likeliest first."""
    yield _task_within_texts(file)
    classes, single, several = _CLASSES, file.read_as(_CLASSES), file.read_as(_SEVERAL)
    if not single.values and (pairs := file.read_as(_PAIRS)).values and _are_pairs(pairs, file.source.layout):
        classes, single = _PAIRS, pairs
    is_chosen = file.source.layout.label or single.is_named(_TARGET_NAMES)
    numbers = single if single.values and is_chosen else file.read_as(_NUMBERS)
    are_numbers = not single.values and numbers.values and numbers.column == several.column  # with decimal commas
    if not are_numbers and _has_several_labels(several, single):
        _refuse_other_labels(file, several, _SEVERAL)
        yield _SEVERAL
    if single.values and numbers.values and numbers.column != single.column:
        assert single.columns and numbers.columns
        names = " or ".join(columns.title(columns.label or 0) for columns in (single.columns, numbers.columns))
        raise ElmoError(f"{file.source.name}: the labels could be in column {names}. Name one with --label.")
    if single.values:
        _refuse_other_labels(file, single, classes)
        yield _task_of_labels(single, classes)
    if numbers.values:
        _refuse_other_labels(file, numbers, _NUMBERS)
        yield _NUMBERS if numbers.error else _task_of_labels(numbers, classes)
    yield _SEVERAL if several.values and several.is_named(("labels", "tags")) else None
    if file.source.format == PLAIN:
        raise ElmoError(f"{file.source.name} seems to have no labels. Give a labelled file, and raw text as --corpus.")
    errors = sorted(filter(None, [single.error, numbers.error]), key=lambda error: "is not clear" in str(error))
    raise errors[0] if errors else ElmoError(f"{file.source.name} has no labels. Label some texts, or give --label.")


def task_of(paths: Sequence[Input], layout: Layout, encoding: str | None) -> str:
    """By the first file. Where two tasks are plausible, the error names both."""
    with quietly():  # the real reading tells the file's faults
        ((first, *_),) = with_tables([paths], layout, encoding)
        return next(filter(None, _tasks(_File(open_source(first, layout, encoding))))).name
