"""doccano's JSON lines. They are read as any others are; `targets.py` knows the names of their keys."""

from collections.abc import Iterable, Iterator

from elmo_cli.documents.document import Document, Record, Value
from elmo_cli.documents.formats import json
from elmo_cli.documents.offsets import UTF16, Offsets
from elmo_cli.documents.ranges import NAMES, ranges_of
from elmo_cli.documents.records import with_fields


def classes_of(document: Document) -> list[str] | None:
    """Its label or labels; None if the prediction is of spans."""
    if document.ranges is not None or document.tags is not None:
        return None
    return list(document.labels or filter(None, [document.label]))


def _label(document: Document) -> Value:
    if (classes := classes_of(document)) is not None:
        return classes
    offsets = Offsets(document.text, (document.project or {}).get("offsets", UTF16))
    return [[*offsets.in_units(start, end), label] for start, end, label, _ in ranges_of(document)]


def write(documents: Iterable[Document]) -> Iterator[str]:
    """The input's own annotations get other names, so that they cannot be read in the place of the corrections."""

    def others(document: Document) -> Record:
        old = {key for key in document.fields if key.lower() in (*NAMES, "relations")}
        return {f"input_{k}" if k in old else k: value for k, value in document.fields.items() if value or k not in old}

    return json.write_lines(with_fields({"text": d.text, "label": _label(d)}, others(d)) for d in documents)
