"""A cell's value as text, as a label or as JSON, and finding a cell in a row by its name."""

import ast
import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeGuard

from elmo_cli.documents.document import Value
from elmo_cli.documents.numerals import unit_of
from elmo_cli.documents.reading.visible import clean

_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}
_WITHOUT_CONTROLS = re.compile(r"[^\x00-\x1f\x7f-\x9f]+")
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""


@lru_cache(4096)
def plain_name(name: str) -> str:
    """`Sentence A` and `sentence_a` are one name. A long one is a digest, which a task can store without its text."""
    plain = re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name
    return plain if len(plain) <= 16 else hashlib.blake2b(plain.encode(errors="replace"), digest_size=8).hexdigest()


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+|\d*+[.,]\d+)(e[-+]?\d+)?", cell))


def is_missing(cell: str) -> bool:
    """Whether it is empty, or says in one of the usual ways that there is no value."""
    return cell.lower() in _MISSING


def is_words(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(word, str) for word in value)


def as_text(cell: Value) -> str:
    """A JSON value as it would stand in a CSV file."""
    if isinstance(cell, str) or cell is None:
        return cell or ""
    if type(cell) is int:  # the commonest label, for which json.dumps is slow
        return str(cell)
    return " ".join(cell) if is_words(cell) else json.dumps(cell, ensure_ascii=False, default=str)


def trimmed(cell: Value) -> Value:
    return cell.strip() if isinstance(cell, str) else cell


def as_label(cell: Value) -> str:
    """Without invisible characters. Control codes stay, since a terminal is shown them as escapes."""
    text = as_text(cell)
    return (clean(text) if text.isprintable() else _WITHOUT_CONTROLS.sub(lambda run: clean(run[0]), text)).strip()


def as_value(cell: Any) -> Value:
    """Arrays, dates and the ways of saying "missing", as JSON has them."""
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, str | int | float | None):
        return None if isinstance(cell, float) and not math.isfinite(cell) else cell
    if isinstance(cell, Mapping):
        return {str(key): as_value(value) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return [as_value(item) for item in cell]
    return None if str(cell) in ("<NA>", "NaT") else str(cell)


def key_in(record: Mapping[str, Value], *names: str) -> str:
    """The key of the first of `names` that has a value, however it is spelled; or "" if none has."""
    keys = {plain_name(key): key for key, value in reversed(list(record.items())) if value is not None}
    return next((keys[name] for name in map(plain_name, names) if name in keys), "")


def value_in(record: Mapping[str, Value], *names: str) -> Value:
    return record[key] if (key := key_in(record, *names)) else None


def structured(cell: Value) -> Value:
    """A cell that holds a list or an object, as JSON, Python or NumPy prints it. Any other is only trimmed."""
    if not isinstance(cell, str) or (cell := cell.strip())[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return as_value(json.loads(cell))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if re.fullmatch(rf"\[(\s*+({_ITEM})\s*+,?+)*+\s*\]", cell):  # NumPy prints no commas
            return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
        return as_value(ast.literal_eval(cell))
    return cell


def is_annotated(record: Mapping[str, Value]) -> bool:
    """Label Studio's minimal export has no key for the labels of a task that was annotated as having none."""
    return record.get("annotation_id") not in (None, "")


def guarded(text: str) -> str:
    """With a space before what a spreadsheet would run as a formula. An amount such as -5% is none, nor is a dash."""
    if not re.match(r'["\t\r]*[=+@-]', text) or not text.strip("+-"):
        return text
    return text if text[0] in "+-" and unit_of(text) in ("", "%", *"$€£¥") else f" {text}"
