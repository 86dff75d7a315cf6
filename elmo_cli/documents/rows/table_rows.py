"""Predictions as the rows of a table, each after the columns of its input."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from elmo_cli.documents.annotations.base import Annotation, rounded
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import as_text, guarded, plain_name, structured
from elmo_cli.documents.document import PREDICTED, Document, Record, Value
from elmo_cli.documents.rows.records import with_row
from elmo_cli.documents.tables.spans import is_span

_OFFSET_NAMES = ("start", "end", "startoffset", "endoffset", "answerstart", "offsets")


def _moved(value: Value, is_offset: bool = False) -> Value:
    """With every offset in it one character further on."""
    if isinstance(value, dict):
        return {key: _moved(item, plain_name(key) in _OFFSET_NAMES) for key, item in value.items()}
    if isinstance(value, list):
        is_range = not is_offset and is_span(value)  # as in [0, 4, "PER"]
        return [_moved(item, is_offset or (is_range and index < 2)) for index, item in enumerate(value)]
    return int(as_text(value)) + 1 if is_offset and as_text(value).isdecimal() else value


def _with_moved_offsets(cells: Mapping[str, Value]) -> Record:
    """The input's own spans and answers point into the same text as the predicted ones."""

    def moved(key: str, cell: Value) -> Value:
        value, name = structured(cell), plain_name(key)
        has_spans = isinstance(value, list) and value and all(map(is_span, value))
        return _moved(value, name == "answerstart") if has_spans or name in ("answers", "answerstart") else cell

    return {key: moved(key, cell) for key, cell in cells.items()}


def _text_row(document: Document, annotation: Annotation[Any]) -> Record:
    record, has_offsets = annotation.record(document), annotation.has_offsets
    record.pop("probabilities", None)
    row, fields = document.rows[0] if document.rows else {}, document.fields
    if has_offsets and guarded(document.text) != document.text:  # its cell will start with a space
        record = {key: _moved(value, key in _OFFSET_NAMES) for key, value in record.items()}
        row, fields = _with_moved_offsets(row), _with_moved_offsets(fields)
    return with_row(record, row, fields, has_offsets)


def _word_rows(number: int, document: Document) -> Iterator[Record]:
    predictions = zip(document.words, TAGS.of(document) or (), document.confidences, strict=True)
    others = {key: value for key, value in document.fields.items() if key == PREDICTED or key not in document.rows[-1]}
    for row in document.rows:
        if not any(as_text(cell).strip() for cell in row.values()):
            yield with_row(dict.fromkeys(["sentence_number", "tag", "confidence"]), row, {}, True)
            continue
        word, tag, confidence = next(predictions)
        record: Record = {"sentence_number": number, "word": word, "tag": tag, "confidence": rounded(confidence)}
        yield with_row(record, row, others, True)


def table_rows(documents: Iterable[Document], annotation: Annotation[Any]) -> Iterator[Record]:
    """Words that each had a row in the input each get one."""
    for number, document in enumerate(documents, 1):
        if annotation == TAGS and document.word_fields is not None:
            yield from _word_rows(number, document)
        else:
            yield _text_row(document, annotation)
