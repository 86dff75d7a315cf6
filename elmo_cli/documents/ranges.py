"""Labelled ranges of characters, as annotation tools write them in a row, and what their offsets count."""

import bisect
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from elmo_cli.documents.annotations import structured
from elmo_cli.documents.document import Document, Place, Range, Record, Tally, Value
from elmo_cli.documents.table import as_label, as_text, value_in
from elmo_cli.documents.tags import spans_of

NAMES = ("spans", "entities", "label", "labels", "annotations", "ner")

_UTF16 = "UTF-16 units"
# What else offsets may count: each with the size that it gives a character, given the next one.
_COUNTS: dict[str, Callable[[str, str], int]] = {
    _UTF16: lambda character, _next: 1 + (character > "\uffff"),
    "CRLF as one character, or no byte-order mark": lambda c, next_: c + next_ != "\r\n" and c != "\ufeff",
    "UTF-8 bytes": lambda character, _next: len(character.encode()),
}


class _Stated(NamedTuple):
    range: Range
    text: str | None  # what the file says that it covers
    place: Place


def is_span(item: Value) -> bool:
    if isinstance(item, list):
        return len(item) >= 3 and type(item[0]) is type(item[1]) is int and isinstance(item[2], str | int)
    return isinstance(item, dict) and value_in(item, "start", "start_offset", "startOffset") is not None


def _stated(item: Value, place: Place) -> Iterator[_Stated]:
    named: Mapping[str, Value] = (
        dict(zip(("start", "end", "label"), item, strict=False)) if isinstance(item, list) else {}
    )
    named = item if isinstance(item, dict) else named
    start, end = (as_text(value_in(named, edge, f"{edge}_offset")).removesuffix(".0") for edge in ("start", "end"))
    labels = value_in(named, "label", "labels", "type", "tag")
    labels = [as_label(label) for label in (labels if isinstance(labels, list) else [labels])]
    place = named["place"] if isinstance(named.get("place"), Place) else place  # type: ignore[assignment]
    if not (
        all(edge.removeprefix("-").isdecimal() and len(edge) < 12 for edge in (start, end)) and labels and all(labels)
    ):
        raise place.error(f'{as_text(item)[:60]} is not a span. Write {{"start": 0, "end": 2, "label": "PER"}}.')
    text = named.get("text")
    return (
        _Stated(Range(int(start), int(end), label), text if isinstance(text, str) else None, place) for label in labels
    )


def _plain(text: str) -> str:
    """Tools differ in how they repeat spaces and line ends, and Label Studio escapes the latter."""
    return unicodedata.normalize("NFC", "".join(text.replace("\\n", " ").split()))


def _is_inside_word(text: str, edge: int) -> bool:
    return 0 < edge < len(text) and text[edge - 1 : edge + 1].isalnum()


def _misfits(text: str, spans: Sequence[_Stated]) -> tuple[int, int]:
    """How many are outside the text or not what is stated, and how many edges are not at the edge of a word."""
    wrong = odd = 0
    for (start, end, *_), stated, _ in spans:
        covered = text[start:end]
        wrong += not 0 <= start < end <= len(text) or (stated is not None and _plain(stated) != _plain(covered))
        odd += (
            _is_inside_word(text, start) + _is_inside_word(text, end) + covered[:1].isspace() + covered[-1:].isspace()
        )
    return wrong, odd


def _recounted(text: str, spans: Sequence[_Stated], size: Callable[[str, str], int]) -> list[_Stated]:
    """In code points. An offset that falls inside a character is put outside the text."""
    starts = list(accumulate(map(size, text, text[1:] + " "), initial=0))

    def place(offset: int, search: Callable[[Sequence[int], int], int], step: int) -> int:
        index = search(starts, offset) - step
        return index if 0 <= index < len(starts) and starts[index] == offset else len(text) + 1

    return [
        span._replace(range=Range(place(start, bisect.bisect_right, 1), place(end, bisect.bisect_left, 0), label))
        for span in spans
        for start, end, label, _ in [span.range]
    ]


def _in_code_points(text: str, spans: list[_Stated], is_ours: bool, tally: Tally) -> list[_Stated]:
    """Another way of counting is taken only if every span then fits, and fits better; or as well, and earlier texts of
    the file needed it.
    """
    best, found, name = _misfits(text, spans), spans, ""
    has_texts, notice = any(span.text is not None for span in spans), "texts whose offsets count {}, read so".format
    may_be_utf16 = not (has_texts or is_ours or text.isascii()) and max(text) > "\uffff"
    for other in _COUNTS if has_texts and best[0] else [_UTF16] * may_be_utf16:
        misfits = _misfits(text, recounted := _recounted(text, spans, _COUNTS[other]))
        if misfits[0] or misfits > best or recounted == found:
            continue
        if misfits < best or tally.has(notice(other)):
            best, found, name = misfits, recounted, other
        elif may_be_utf16:
            tally.add(f"texts whose offsets could also count {_UTF16}, read as code points", spans[0].place)
    tally.add(notice(name), *[spans[0].place] * bool(name))
    return found


def _checked(text: str, span: _Stated, tally: Tally) -> Range:
    (start, end, label, _), stated, place = span
    if not 0 <= start < end <= len(text):
        cause = " If the offsets count UTF-16 units, convert them." * (max(text, default="") > "\uffff")
        raise place.error(
            f"the span {start} to {end} ({label}) is empty or outside its text, which has {len(text):,} characters. "
            f"Correct its offsets.{cause}"
        )
    covered = text[start:end]
    if stated is not None and _plain(stated) != _plain(covered):
        if len(stated) != len(covered) or [*filter(str.isalnum, stated)] != [*filter(str.isalnum, covered)]:
            raise place.error(
                f"the span {start} to {end} is said to be {stated[:60]!r}, but the text there is {covered[:60]!r}. "
                "Correct its offsets, or restore the text that was annotated."
            )
        tally.add("spans whose stated text has other punctuation, read by their offsets", place)
    if not covered.strip():
        raise place.error(f"the span {start} to {end} ({label}) holds only spaces. Correct its offsets.")
    tally.add("spans with a space at an edge, read without it", *[place] * (covered != covered.strip()))
    return Range(end - len(covered.lstrip()), start + len(covered.rstrip()), label)


def is_annotated(record: Record) -> bool:
    """Label Studio's minimal export has no key for the labels of a task that was annotated as having none."""
    return record.get("annotation_id") not in (None, "")


def read_ranges(document: Document, record: Record, key: str, tally: Tally) -> list[Range] | None:
    """None if the row has not been annotated. A span that is given twice is one."""
    if (cell := structured(record.get(key))) in (None, ""):
        return [] if is_annotated(record) else None
    if not isinstance(cell, list):
        raise document.place.error(f'"{key}" must be a list of spans, each with a start, an end and a label. Mend it.')
    relations = structured(record.get("relations"))
    tally.add(
        "relations, which are not learned", *[document.place] * (len(relations) if type(relations) is list else 0)
    )
    spans = [span for item in cell for span in _stated(item, document.place)]
    spans = _in_code_points(document.text, spans, key == "spans", tally) if spans else []
    return sorted({_checked(document.text, span, tally) for span in spans})


def ranges_of(document: Document) -> Sequence[Range]:
    """Its own, or those that its tags mark."""
    if document.ranges is not None:
        return document.ranges
    offsets, spans = document.offsets(), document.spans or dict.fromkeys(spans_of(document.tags or (), "IO"), 1.0)
    return [
        Range(offsets[start][0], offsets[end - 1][1], label, float(sure)) for (start, end, label), sure in spans.items()
    ]
