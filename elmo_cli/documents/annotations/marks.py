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

EARLIER = f"input_{PREDICTED}"

_MARK = re.compile(r"elmo-[0-9a-f]{8}")


@lru_cache(4096)
def plain_label(label: str) -> str:
    """Spreadsheets and annotation tools change a label's case and spaces."""
    return re.sub(r"[\s_]", "", as_label(label).casefold())


def decisions_of(document: Document, annotation: Annotation[Any]) -> list[str]:
    return [unicodedata.normalize("NFC", str(item)) for item in annotation.decisions(document)]


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


def mark_of(document: Document, annotation: Annotation[Any]) -> str:
    """Two digits for the kind of annotation, and six for what it says."""
    return f"elmo-{_checksum(annotation.family)[:2]}{_checksum(' '.join(decisions_of(document, annotation)))[:6]}"


def has_mark(document: Document) -> bool:
    return bool(_MARK.fullmatch(str(document.fields.get(PREDICTED))))


def is_corrected(document: Document, annotation: Annotation[Any]) -> bool:
    """Whether it was a prediction, and has changed since. For another kind's prediction, that cannot be told."""
    if not has_mark(document):
        return False
    then, now = str(document.fields[PREDICTED]), mark_of(document, annotation)
    return then != now and then[:-6] == now[:-6]


def edited_copy(document: Document, shown: str, read: str) -> ElmoError:
    """A prediction may have its annotation twice, once to be `shown` to people. This is for an edit of that one."""
    return document.place.error(
        f'"{shown}" and "{read}" disagree, and only "{read}" is read. Make the correction there, or delete "{shown}".'
    )


def marked(document: Document, annotation: Annotation[Any]) -> Document:
    """An earlier prediction's mark, or a user's column of that name, is kept under another."""
    fields = dict(document.fields)
    if PREDICTED in fields:
        fields[EARLIER] = fields.pop(PREDICTED)
    return replace(document, fields={**fields, PREDICTED: mark_of(document, annotation)})
