"""The columns that `predict --fill` adds to a table, and which of its labels they show to be a person's.

People check such a table out of order, so a correction says nothing of the rows above it. A filled label is the truth
only once it has been changed, or has `ok` beside it.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from elmo_cli.documents.annotations.base import LEAST_DOUBTED, Annotation
from elmo_cli.documents.cells import as_label
from elmo_cli.documents.classes import meaning_of
from elmo_cli.documents.document import PREDICTED, Document, Tally
from elmo_cli.documents.reading.visible import wording
from elmo_cli.documents.tables.added import CHECK, CONFIDENCE, MARK
from elmo_cli.errors import ElmoError

OK, TO_CHECK, _DOUBT = "ok", "check", "doubt: "  # in the column CHECK

_OK = re.compile(r"(ok|okay|yes|done|checked|[✓✔]\ufe0f?)[.! ]*(;|$)", re.I)  # and not "checked: wrong"
_REQUEST = re.compile(rf'{TO_CHECK}|{_DOUBT}([^?]*\?+|"(\\.|[^"\\])*"\?)', re.I)  # as elmo wrote it, and no more
_LEAST_REWRITTEN = 50  # filled labels; a person might correct nearly all of fewer


class Added(NamedTuple):
    """The keys of the columns that belong to one column of labels."""

    confidence: str
    check: str
    mark: str

    @classmethod
    def numbered(cls, suffix: str) -> "Added":
        return cls(CONFIDENCE + suffix, CHECK + suffix, PREDICTED + suffix)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def _of_column(name: str) -> str:
    return _checksum(name.removeprefix("input_"))[:4]


def _of_text(document: Document) -> str:
    return _checksum("\n".join(wording(text.text) for text in (document, document.second) if text))


def _of_label(document: Document, annotation: Annotation[Any], is_exact: bool = False) -> str:
    """Unless `is_exact`, it stays the same when a spreadsheet or pandas saves 1 as 1.0, or true as TRUE."""
    value = annotation.of(document)
    labels = [f"{value:.12g}"] if isinstance(value, float) else annotation.labels_in(value)
    return _checksum(repr((is_exact, sorted(label if is_exact else str(meaning_of(label)) for label in labels))))[:6]


def mark_of(document: Document, annotation: Annotation[Any], column: str, is_exact: bool) -> str:
    """`is_exact` is for a task with labels such as 1.1 and 1.10, which only their spelling tells apart."""
    return f"elmo-fill-{_of_column(column)}-{_of_text(document)}-{_of_label(document, annotation, is_exact)}"


def mark_in(document: Document, added: Added) -> re.Match[str] | None:
    return MARK.match(as_label(document.fields.get(added.mark)))


def is_ok(document: Document, added: Added) -> bool:
    return bool(_OK.match(as_label(document.fields.get(added.check))))


def doubt_for(label: str) -> str:
    """A label with a question mark inside is quoted, or its rest would pass for a person's remark."""
    return f"{_DOUBT}{json.dumps(label, ensure_ascii=False) if '?' in label.rstrip('?') else label}?"


def note_of(document: Document, added: Added) -> str:
    """What a person wrote in the column CHECK."""
    cell = as_label(document.fields.get(added.check))
    return "" if _REQUEST.fullmatch(cell) else cell


def remark_of(document: Document, added: Added) -> str:
    """The note without its ok."""
    note = note_of(document, added)
    return note[ok.end() :].strip() if (ok := _OK.match(note)) else note


def filled_columns(documents: Sequence[Document]) -> set[str]:
    """The keys of those among their other columns that have labels of elmo's."""
    cells = (cell for document in documents for cell in document.fields.values() if isinstance(cell, str))
    marked = {mark[1] for mark in map(MARK.match, cells) if mark}
    return {key for key in {key for document in documents for key in document.fields} if _of_column(key) in marked}


def added_to(documents: Sequence[Document], column: str) -> Added | None:
    """Those of the labels in `column`. Marks are known by their shape, and are its own unless they name another."""
    keys = list(dict.fromkeys(key for document in documents for key in document.fields))
    marks = {
        key: mark
        for document in documents
        for key, cell in document.fields.items()
        if isinstance(cell, str) and (mark := MARK.match(cell))
    }
    for key, mark in marks.items():
        if max((name for name in (*keys, column) if _of_column(name) == mark[1]), key=len, default=column) == column:
            return Added.numbered("".join(re.findall(r"_\d+$", key)))._replace(mark=key)
    for added in (Added.numbered(key.removeprefix(CHECK)) for key in keys if key.startswith(CHECK)):
        if not marks and added.mark not in keys:
            raise documents[0].place.error(
                f"the column {added.mark} is gone, and only it tells elmo's labels from yours. Put it back; or, if "
                f"you have checked every label, delete {added.check} too."
            )
        if added.mark in keys and added.mark not in marks:
            return added
    return None


def _refuse_moved_marks(marked: Sequence[tuple[Document, re.Match[str]]], texts: set[str], added: Added) -> None:
    for document, mark in marked:
        if mark[2] in texts and mark[2] != _of_text(document):
            raise document.place.error(
                f"its {added.mark} belongs to another row, so elmo's labels cannot be told from yours. If only some "
                "columns were sorted, undo that, and sort them all. If the row is a copy, clear that cell."
            )


def _rewritten(marked: Sequence[tuple[Document, str, bool]], annotation: Annotation[Any]) -> Iterator[list[Document]]:
    """Sets of rows that look changed by one command, as when a class is renamed or numbers are rounded."""
    by_label = defaultdict(list)
    for document, label, is_changed in marked:
        by_label[label].append((document, is_changed))
    for rows in (rows for rows in by_label.values() if len(rows) >= LEAST_DOUBTED):
        if all(is_changed for _, is_changed in rows) and len({_of_label(d, annotation) for d, _ in rows}) == 1:
            yield [document for document, _ in rows]
    changed = [document for document, _, is_changed in marked if is_changed]
    if len(changed) >= max(_LEAST_REWRITTEN, 0.8 * len(marked)):
        yield changed


def are_unchecked(documents: Sequence[Document], annotation: Annotation[Any], added: Added, tally: Tally) -> list[bool]:
    """Whether each has a label that elmo gave, and that nobody has accepted."""
    marked = [(d, mark) for d in documents if annotation.of(d) is not None and (mark := mark_in(d, added))]
    _refuse_moved_marks(marked, set(map(_of_text, documents)), added)
    unconfirmed = [
        (d, mark[3], all(mark[3] != _of_label(d, annotation, is_exact) for is_exact in (False, True)))
        for d, mark in marked
        if not is_ok(d, added)
    ]
    for rows in _rewritten(unconfirmed, annotation):
        raise rows[0].place.error(
            f"this label and {len(rows) - 1:,} others that elmo filled in seem to have been changed all at once.\n"
            f"  If you checked each of them, type {OK} beside them, under {added.check}.\n"
            "  If you only renamed or rounded them, clear those cells, and fill the table again."
        )
    unchecked = {id(document): document for document, _, is_changed in unconfirmed if not is_changed}
    notes = (document.place for document in unchecked.values() if note_of(document, added))
    tally.add(f"notes under {added.check} that are not '{OK}', and so neither accept nor correct a label", *notes)
    return [id(document) in unchecked for document in documents]


def without_unchecked(
    documents: list[Document], annotation: Annotation[Any], column: str, tally: Tally
) -> list[Document]:
    """Where a person has accepted or corrected a row, even an empty cell is the truth."""
    if not (added := added_to(documents, column)):
        return documents
    kept = []
    for document, is_unchecked in zip(documents, are_unchecked(documents, annotation, added, tally), strict=True):
        if is_unchecked:
            tally.add(f"labels that elmo filled in, left out until corrected or marked '{OK}'", document.place)
        else:
            kept.append(document.reviewed() if is_ok(document, added) or mark_in(document, added) else document)
    if not kept:
        raise ElmoError(
            f"{documents[0].place.file} has only labels that elmo filled in, so they are not the truth. Correct "
            f"some, or type {OK} beside those that are right, under {added.check}."
        )
    return kept
