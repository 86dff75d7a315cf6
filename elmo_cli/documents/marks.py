"""The mark that a prediction carries, by which it is known again for as long as nobody corrects it."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.table import as_label

_MARK = re.compile(r"elmo-[0-9a-f]{8}")


@lru_cache(4096)
def _plain(label: str) -> str:
    """Spreadsheets and annotation tools change a label's case and spaces."""
    return re.sub(r"[\s_]", "", as_label(label).casefold())


def _spans(document: Document) -> Iterable[object]:
    """By their text, since formats count offsets in different ways."""
    ranges = sorted(ranges_of(replace(document, spans=None)))
    return (("".join(document.text[start:end].split()), _plain(label)) for start, end, label, _ in ranges)


_DECISIONS: dict[Annotation[Any], Callable[[Document], Iterable[object]]] = {
    LABEL: lambda d: [_plain(d.label or "")],
    LABELS: lambda d: sorted(map(_plain, d.labels or ())),
    VALUE: lambda d: [f"{float(f'{d.value or 0:.7g}'):.5g}"],  # as it is written, and then as a spreadsheet saves it
    TAGS: _spans,
    RANGES: _spans,
    FRAMES: lambda d: ((f.predicate.start, *map(tuple, sorted(f.arguments))) for f in d.frames or ()),
    ANSWERS: lambda d: (answer.text for answer in d.answers or () if answer.text),
    CLUSTERS: lambda d: sorted(tuple(sorted(cluster)) for cluster in d.clusters or ()),
    TREES: lambda d: (word[1:7] for tree in d.trees or () for word in tree.words),
}


def decisions_of(document: Document, annotation: Annotation[Any]) -> list[str]:
    """What its annotation says, item by item, in a form that survives being written in any format and read again."""
    return [unicodedata.normalize("NFC", str(item)) for item in _DECISIONS[annotation](document)]


def mark_of(document: Document, annotation: Annotation[Any]) -> str:
    return f"elmo-{zlib.crc32(' '.join(decisions_of(document, annotation)).encode(errors='replace')):08x}"


def has_mark(document: Document) -> bool:
    return bool(_MARK.fullmatch(str(document.fields.get(PREDICTED))))


def marked(document: Document, annotation: Annotation[Any]) -> Document:
    """An earlier prediction's mark is replaced, and a user's column of that name is kept under another."""
    fields = dict(document.fields)
    if PREDICTED in fields:
        before = fields.pop(PREDICTED)
        fields |= {} if has_mark(document) else {f"input_{PREDICTED}": before}
    return replace(document, fields={**fields, PREDICTED: mark_of(document, annotation)})


def without_mark(document: Document) -> Document:
    return replace(document, fields={key: value for key, value in document.fields.items() if key != PREDICTED})
