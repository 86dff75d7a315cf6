"""Files of named values: JSON lines, one JSON document, and the rows of a data set."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

from elmo_cli.text.read import MOST_LINE
from elmo_cli.text.source import Source

MOST_NESTED = 100
_MOST_DOCUMENT = 4 * MOST_LINE  # characters of JSON that is one value over many lines

Placed = tuple[str, dict[str, Any]]


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MOST_NESTED + 1):
        inner = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not inner:
            return False
        level = list(chain.from_iterable(inner))
    return True


def _parse(source: Source, text: str, first_line: int) -> Any:
    try:
        value = json.loads(text)
        if text.count("[") + text.count("{") > MOST_NESTED and _is_too_deep(value):
            raise RecursionError
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}"
        raise source.error(place, f"this is not valid JSON ({error.msg}, column {error.colno}). Mend it.") from None
    except (RecursionError, ValueError) as error:
        problem = {
            RecursionError: f"this JSON is nested past the limit of {MOST_NESTED} levels",
            UnicodeEncodeError: "an escape such as \\ud83d is half a character",
        }.get(type(error), "this JSON has too long a number")
        raise source.error(f"line {first_line}", f"{problem}. Mend it.") from None
    return value


def _document(source: Source, lines: Iterator[str]) -> Iterator[tuple[str, Any]]:
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line) + 8) > _MOST_DOCUMENT:
            raise source.error(
                "line 1", f"this JSON passes the limit of {_MOST_DOCUMENT:,} characters. Use JSON lines."
            )
    whole = _parse(source, "\n".join(parts), 1)
    if isinstance(whole, dict) and isinstance(whole.get("data"), list) and "text" not in whole:
        whole = whole["data"]
    yield from (
        ((f"record {n}", item) for n, item in enumerate(whole, 1)) if isinstance(whole, list) else [("line 1", whole)]
    )


def _values(source: Source) -> Iterator[tuple[str, Any]]:
    if source.records:
        return ((f"row {number}", row) for number, row in enumerate(source.records, 1))
    filled = [line.strip() for line in source.head if line.strip()]
    if len(filled) > 1 and filled[0].startswith("{") and (filled[0].endswith("}") or filled[1].startswith("{")):
        return ((f"line {n}", _parse(source, line, n)) for n, line in enumerate(source.lines, 1) if line.strip())
    return _document(source, source.lines) if filled else iter(())


def read_records(source: Source) -> Iterator[Placed]:
    """Each object with its place. SQuAD's nesting becomes a row a question."""
    for place, record in _values(source):
        if not isinstance(record, dict):
            raise source.error(place, 'this is not a JSON object. Write each example as {"text": ..., "label": ...}.')
        is_squad = isinstance(parts := record.get("paragraphs"), list) and any(isinstance(p, dict) for p in parts)
        yield from _questions(source, place, record) if is_squad else [(place, record)]


def _questions(source: Source, place: str, record: dict[str, Any]) -> Iterator[Placed]:
    try:
        for number, paragraph in enumerate(record["paragraphs"], 1):
            for count, question in enumerate(paragraph["qas"], 1):
                row = {"title": record.get("title", place), "context": paragraph["context"], **question}
                yield f"{place}, paragraph {number}, question {count}", row
    except (KeyError, TypeError):
        raise source.error(place, 'each of the "paragraphs" needs a "context" and a list "qas". Mend it.') from None
