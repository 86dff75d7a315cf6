"""doccano's JSON lines. They are read as any others are; `targets.py` knows the names of their keys."""

from collections.abc import Iterable, Iterator

from elmo_cli.documents.annotations import with_fields
from elmo_cli.documents.document import Document, Value
from elmo_cli.documents.formats import json
from elmo_cli.documents.ranges import NAMES, ranges_of


def classes_of(document: Document) -> list[str] | None:
    """Its label or labels; None if the prediction is of spans."""
    if document.ranges is not None or document.tags is not None:
        return None
    return list(document.labels or filter(None, [document.label]))


def _label(document: Document) -> Value:
    classes = classes_of(document)
    return [list(span[:3]) for span in ranges_of(document)] if classes is None else classes


def write(documents: Iterable[Document]) -> Iterator[str]:
    """An empty list of spans in the input, as a project that is yet to be labelled has, gives way to the prediction."""
    return json.write_lines(
        with_fields(
            {"text": document.text, "label": _label(document)},
            {key: value for key, value in document.fields.items() if key not in NAMES or value},
        )
        for document in documents
    )
