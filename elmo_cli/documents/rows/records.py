"""A prediction as a record of JSON, beside the columns of its input."""

from collections.abc import Container, Mapping
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.cells import as_text, as_value, plain_name, structured
from elmo_cli.documents.document import PREDICTED, Document, Record, Value

_INPUT_KEYS = ("text", "text_a", "text_b", "question", "context", "words", "sentences", "word")  # of a prediction


def with_fields(record: Record, fields: Mapping[str, Value], shared: Container[str] = ()) -> Record:
    """The input's columns in their order, and then the record's.

    One whose name is taken, such as `label`, becomes `input_label`. The `shared` ones stand for the record's own.
    """
    taken, merged = {*map(plain_name, record)}, Record()
    for name, value in fields.items():
        key = name
        while name not in shared and (plain_name(key) in taken or (key != name and (key in fields or key in merged))):
            key = f"input_{key}"
        merged[key] = as_value(value)
    mark = {PREDICTED: merged.pop(PREDICTED)} if PREDICTED in merged else {}
    return merged | {key: value for key, value in record.items() if key not in merged} | mark


def with_row(record: Record, row: Record, fields: Mapping[str, Value], has_offsets: bool) -> Record:
    """A prediction beside its input's row. The column that it was made from is not repeated under the same name."""
    inputs, shared = {plain_name(key): key for key in record if key in _INPUT_KEYS}, {"doc_key"}
    for name, cell in row.items():
        if key := inputs.get(plain_name(name)):
            value = record[key]
            if name not in fields and (as_text(cell) == value or structured(cell) == value):
                shared.add(name)
            elif not has_offsets:  # so nothing needs the text as the task read it
                shared.add(name)
                record = {other: item for other, item in record.items() if other != key}
    return with_fields(record, {**row, **fields}, shared)


def record_of(document: Document, annotation: Annotation[Any]) -> Record:
    """A prediction as `elmo predict` writes it in JSON."""
    record = annotation.record(document)
    by_word = {f"word_{key}" if key in document.fields else key: v for key, v in (document.word_fields or {}).items()}
    row = document.rows[0] if document.rows and document.word_fields is None else {}
    merged = with_row(record, row, {**document.fields, **by_word}, annotation.has_offsets)
    return merged | record if annotation.has_offsets else merged  # words are a list, even if their cell was text
