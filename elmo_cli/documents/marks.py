"""The mark that a prediction carries, by which it is known again for as long as nobody corrects it."""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from elmo_cli.documents.document import PREDICTED, Annotation, Document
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


_DECISIONS: dict[Annotation, Callable[[Document], Iterable[object]]] = {
    "label": lambda d: [_plain(d.label or "")],
    "labels": lambda d: sorted(map(_plain, d.labels or ())),
    "value": lambda d: [f"{float(f'{d.value or 0:.7g}'):.5g}"],  # as it is written, and then as a spreadsheet saves it
    "tags": _spans,
    "ranges": _spans,
    "frames": lambda d: ((f.predicate.start, *map(tuple, sorted(f.arguments))) for f in d.frames or ()),
    "answers": lambda d: (answer.text for answer in d.answers or () if answer.text),
    "clusters": lambda d: sorted(tuple(sorted(cluster)) for cluster in d.clusters or ()),
    "trees": lambda d: (word[1:7] for tree in d.trees or () for word in tree.words),
}


def decisions_of(document: Document, annotation: Annotation) -> list[str]:
    """What its annotation says, item by item, in a form that survives being written in any format and read again."""
    return [unicodedata.normalize("NFC", str(item)) for item in _DECISIONS[annotation](document)]


def mark_of(document: Document, annotation: Annotation) -> str:
    return f"elmo-{zlib.crc32(' '.join(decisions_of(document, annotation)).encode(errors='replace')):08x}"


def has_mark(document: Document) -> bool:
    return bool(_MARK.fullmatch(str(document.fields.get(PREDICTED))))


def marked(document: Document, annotation: Annotation) -> Document:
    """An earlier prediction's mark is replaced, and a user's column of that name is kept under another."""
    fields = dict(document.fields)
    if PREDICTED in fields:
        before = fields.pop(PREDICTED)
        fields |= {} if has_mark(document) else {f"input_{PREDICTED}": before}
    return replace(document, fields={**fields, PREDICTED: mark_of(document, annotation)})


def without_mark(document: Document) -> Document:
    return replace(document, fields={key: value for key, value in document.fields.items() if key != PREDICTED})
