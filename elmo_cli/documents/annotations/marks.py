"""The mark that a prediction carries, by which it is known again for as long as nobody corrects it."""

import re
import unicodedata
import zlib
from dataclasses import replace
from functools import lru_cache
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.cells import as_label
from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.errors import ElmoError

_MARK = re.compile(r"elmo-[0-9a-f]{8}")


@lru_cache(4096)
def plain_label(label: str) -> str:
    """Spreadsheets and annotation tools change a label's case and spaces."""
    return re.sub(r"[\s_]", "", as_label(label).casefold())


def decisions_of(document: Document, annotation: Annotation[Any]) -> list[str]:
    return [unicodedata.normalize("NFC", str(item)) for item in annotation.decisions(document)]


def mark_of(document: Document, annotation: Annotation[Any]) -> str:
    return f"elmo-{zlib.crc32(' '.join(decisions_of(document, annotation)).encode(errors='replace')):08x}"


def has_mark(document: Document) -> bool:
    return bool(_MARK.fullmatch(str(document.fields.get(PREDICTED))))


def is_corrected(document: Document, annotation: Annotation[Any]) -> bool:
    """Whether it was a prediction, and has changed since."""
    return has_mark(document) and document.fields[PREDICTED] != mark_of(document, annotation)


def edited_copy(document: Document, shown: str, read: str) -> ElmoError:
    """A prediction may have its annotation twice, once to be `shown` to people. This is for an edit of that one."""
    return document.place.error(
        f'"{shown}" and "{read}" disagree, and only "{read}" is read. Make the correction there, or delete "{shown}".'
    )


def marked(document: Document, annotation: Annotation[Any]) -> Document:
    """An earlier prediction's mark is replaced, and a user's column of that name is kept under another."""
    fields = dict(document.fields)
    if PREDICTED in fields:
        before = fields.pop(PREDICTED)
        if not has_mark(document):
            fields[f"input_{PREDICTED}"] = before
    return replace(document, fields={**fields, PREDICTED: mark_of(document, annotation)})


def without_mark(document: Document) -> Document:
    return replace(document, fields={key: value for key, value in document.fields.items() if key != PREDICTED})
