"""`elmo predict --fill`: the user's table with its empty labels filled in, and which rows are worth a second look."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from elmo_cli import storage
from elmo_cli.documents import filled
from elmo_cli.documents.annotations.base import Pairs
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.cells import is_missing
from elmo_cli.documents.classes import meaning_of
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.editing.labelled import Labelled, row_of
from elmo_cli.documents.editing.sheet import Cell
from elmo_cli.documents.outputs import Output
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tables.added import KEPT
from elmo_cli.errors import ElmoError, quietly
from elmo_cli.evaluation.doubts import doubts
from elmo_cli.tasks import checks
from elmo_cli.tasks.pipeline import Pipeline, Running
from elmo_cli.tasks.predict import at_spaces, info_of

_SHARE_TO_CHECK, _SURE = 0.1, 0.9  # the least confident tenth, but none that is this likely to be right

Changes = dict[int, dict[str, Cell]]  # by row, and by the column's key


def _target(task: Pipeline, path: Path, output: Output) -> Path:
    if not task.kind.annotation.fits_a_cell:
        raise ElmoError(
            f"--fill writes one cell in each row, and what a {task.kind.name} task predicts does not fit in one. Leave "
            "out --fill, and end --out in .csv to get your columns with the predictions after them."
        )
    if path.is_dir():
        raise ElmoError(f"--fill takes one table, and {path} is a folder. Name a file in it, or leave out --fill.")
    suffix = path.suffix.lower()
    is_named = isinstance(output.target, Path) and (
        output.target.suffix.lower() == suffix or suffix in (".xls", ".ods")
    )
    if not isinstance(output.target, Path) or not is_named or output.format != "auto":
        raise ElmoError(
            f"--fill keeps the table's own format. Add --out filled{suffix or '.csv'}, and no --out-format."
        )
    return output.target


def _lost_labels(table: Labelled, earlier: Labelled, is_newer: bool) -> list[Document]:
    """A person's, in an earlier output, that this table lacks. Where the two differ, the newer file is right."""
    annotation, given = table.task.annotation, set(map(checks.digest, table.given))
    labels = {(checks.digest(document), str(annotation.of(document))) for document in table.given}
    return [
        document
        for document in earlier.given
        if (text := checks.digest(document), str(annotation.of(document))) not in labels
        if is_newer or (earlier.is_checked(document) and text not in given)
    ]


def _lost_notes(table: Labelled, earlier: Labelled, is_newer: bool) -> list[Document]:
    notes = {(checks.digest(row), note) for row in table.documents if (note := filled.remark_of(row, table.added))}
    rewritten = set() if is_newer else {text for text, _ in notes}
    return [
        row
        for row in earlier.documents
        if (note := filled.remark_of(row, earlier.added))
        if (text := checks.digest(row), note) not in notes and text not in rewritten
    ]


def _check_replaceable(table: Labelled, out: Path, layout: Layout, encoding: str | None) -> None:
    lost = None
    with quietly(), suppress(ElmoError):
        earlier = Labelled.read(out, layout, encoding, table.task)
        if earlier.added.mark in earlier.keys:
            is_newer = out.stat().st_mtime > table.path.stat().st_mtime
            lost = _lost_labels(table, earlier, is_newer) + _lost_notes(table, earlier, is_newer)
    if lost is None:
        raise ElmoError(
            f"{out} is not a table as --fill left it, so even --overwrite leaves it alone. Delete it, or choose "
            "another --out."
        )
    if lost:
        raise ElmoError(
            f"{out} has labels or notes of yours that {table.path} lacks (first: {lost[0].place.where}), so even "
            f"--overwrite leaves it alone. Fill {out} itself, delete it, or choose another --out."
        )


def _strange_labels(table: Labelled) -> list[Document]:
    """A new class, a slip, or what R and pandas write for an empty cell."""
    annotation, known = table.task.annotation, set(table.task.labels)
    unread = (d for d in table.documents if annotation.of(d) is None and table.label_cell(d))
    return [*unread, *(d for d in table.given if not known.issuperset(annotation.labels_in(annotation.of(d))))]


def _open_rows(table: Labelled, task: Pipeline) -> list[Document]:
    rows, may_be_empty = [], task.kind.annotation.may_be_empty and table.column is not None
    empty = task.trained_on.difference(map(checks.digest, table.given)) if may_be_empty else frozenset()
    with Tally() as tally:
        for document in (d for d, is_open in zip(table.documents, table.are_open, strict=True) if is_open):
            if table.is_locked(document):
                tally.add("label cells that hold a formula or an error, or are merged, left alone", document.place)
            elif empty and checks.is_among(document, empty) and not filled.mark_in(document, table.added):
                tally.add("empty cells that the task learned as having no label, left empty", document.place)
            else:
                rows.append(document)
        if strange := _strange_labels(table):
            what = f"labels such as {table.label_cell(strange[0])[:40]!r} that the task does not know, left alone"
            tally.add(f"{what} (only empty cells are filled)", *(document.place for document in strange))
    return rows


def _confidence(document: Document) -> float:
    """That the whole cell is right."""
    if (labels := LABELS.of(document)) is None:
        return max(document.probabilities.values())
    return math.prod(chance if label in labels else 1 - chance for label, chance in document.probabilities.items())


def _doubted(table: Labelled, given: Pairs, found: Pairs) -> dict[int, str]:
    """By row, a likelier label than the person's. Each row comes with its prediction."""
    given = [(own, document) for own, document in given if document.probabilities]  # a text may have no words
    rivals = doubts([(document, LABEL.of(own) or "") for own, document in given], [document for _, document in found])
    return {
        row_of(own.place): rival
        for (own, _), rival in zip(given, rivals, strict=True)
        if rival and not (table.is_checked(own) or filled.note_of(own, table.added))
    }


def _to_check(table: Labelled, found: Pairs, confidences: Sequence[float]) -> set[int]:
    """The places in `found` of the least sure, and of any whose text a person has labelled otherwise."""
    annotation, ranked = table.task.annotation, sorted(range(len(confidences)), key=confidences.__getitem__)
    own = {checks.digest(document): {*annotation.labels_in(annotation.of(document))} for document in table.given}

    def is_contradicted(row: Document, document: Document) -> bool:
        labels = {*annotation.labels_in(annotation.of(document))}
        return own.get(checks.digest(row), labels) != labels

    unsure = {n for n in ranked[: math.ceil(_SHARE_TO_CHECK * len(ranked))] if confidences[n] < _SURE}
    return unsure | {n for n in ranked if is_contradicted(*found[n])}


def _filled_cells(table: Labelled, found: Pairs, confidences: Sequence[float], to_check: set[int]) -> Changes:
    annotation, added, changes = table.task.annotation, table.added, Changes()
    is_exact = len(set(map(meaning_of, table.task.labels))) < len(table.task.labels)
    for index, (row, document) in enumerate(found):
        value, cell = table.as_written(annotation.of(document))
        note = filled.remark_of(row, added)  # an ok was for another label
        changes[row_of(row.place)] = {
            table.name: cell,
            added.check: Cell(note or (filled.TO_CHECK if index in to_check else "")),
            added.mark: Cell(filled.mark_of(annotation.put(row, value), annotation, table.name, is_exact)),
        }
        if confidences:
            shown = f"{min(round(confidences[index], 2), 0.99):g}".replace(".", table.decimal_mark)
            changes[row_of(row.place)][added.confidence] = Cell(shown)
    return changes


def _own_cells(table: Labelled, doubted: Mapping[int, str]) -> Changes:
    """A row that was corrected loses its mark, and gets an ok in its place."""
    added, changes, mark = table.added, Changes(), "" if table.table.header else KEPT
    for document in (d for d, is_open in zip(table.documents, table.are_open, strict=True) if not is_open):
        row, note = row_of(document.place), filled.note_of(document, added)
        if table.is_checked(document) and not filled.is_ok(document, added):
            note = "; ".join(filter(None, [filled.OK, note]))
        elif row in doubted:
            note = filled.doubt_for(table.as_written(doubted[row])[1].text)
        changes[row] = {added.check: Cell(note), added.mark: Cell(mark), added.confidence: Cell("")}
    return changes


def fill_table(
    task: Pipeline,
    path: Path,
    layout: Layout,
    encoding: str | None,
    output: Output,
    running: Running,
    pretokenized: bool,
    summary: Mapping[str, Any],
) -> dict[str, Any]:
    began, out, annotation = time.monotonic(), _target(task, path, output), task.kind.annotation
    with storage.output_file(out, output.overwrite, [path, *output.protected]) as file:
        table = Labelled.read(path, layout, encoding, info_of(task))
        rows, known = _open_rows(table, task), set(task.schema.labels)
        if out.exists() and out.stat().st_size:
            _check_replaceable(table, out, layout, encoding)
        given = [document for document in table.given if LABEL.of(document) in known]
        documents = [annotation.put(document, None) for document in (*rows, *given)]
        with closing(task.predict(at_spaces(documents) if pretokenized else documents, running)) as stream:
            predicted = list(stream)
        pairs = [(row, d) for row, d in zip(rows, predicted, strict=False) if annotation.of(d) is not None]
        doubted = _doubted(table, list(zip(given, predicted[len(rows) :], strict=True)), pairs)
        confidences = [_confidence(document) for _, document in pairs if task.kind.has_confidences]
        to_check = _to_check(table, pairs, confidences)
        changes = _own_cells(table, doubted) | _filled_cells(table, pairs, confidences, to_check)
        # Without a header, the columns are known by their places, so all three must be there.
        shown = table.added if task.kind.has_confidences or not table.table.header else table.added[1:]
        file.write(table.edited(changes, [table.name, *shown]))
    words, is_calibrated = sum(len(document.words) for document in predicted), confidences and task.schema.calibration
    right, gain = sum(confidences), sum(1 - confidences[index] for index in to_check)
    return {
        "examples": len(pairs),
        "words": words,
        "words_per_second": words / (time.monotonic() - began),
        "given": sum(not cell or cell in known or not is_missing(cell) for cell in map(table.label_cell, table.given)),
        "unlearned": sum(
            not is_missing(table.label_cell(d)) and not checks.is_among(d, task.trained_on)
            for d in table.given
            if task.trained_on
        ),
        "doubted": len(doubted),
        "to_check": len(to_check),
        "check_column": table.added.check,
        "expected_accuracy": 100 * right / len(pairs) if is_calibrated else None,
        "expected_after_checking": 100 * (right + gain) / len(pairs) if is_calibrated else None,
        # Calibration knows no more than the dev examples tell: this is their 95% margin, at its widest.
        "margin": 98 / math.sqrt(count) if is_calibrated and (count := summary.get("dev_examples")) else None,
    }
