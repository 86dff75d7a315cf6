"""Labelled ranges of characters, as annotation tools write them in a row, and what their offsets count."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from elmo_cli.documents.document import PREDICTED, REVIEWED, Document, Place, Range, Record, Tally, Value
from elmo_cli.documents.offsets import CODE_POINTS, GRAPHEMES, UNITS, UTF16, Offsets
from elmo_cli.documents.records import structured
from elmo_cli.documents.source import Columns, Source
from elmo_cli.documents.table import Sample, as_label, as_text, value_in
from elmo_cli.documents.tags import spans_of
from elmo_cli.errors import ElmoError

NAMES = ("spans", "entities", "label", "labels", "annotations", "ner")

# The two characters around an edge that is inside a word. In a script without spaces, only a cut-off mark shows that.
_INSIDE_WORD = regex.compile(r"(?V1s)[\w--[\p{lb=ID}\p{lb=CJ}\p{lb=SA}]]{2}|.[\p{M}\u200d]")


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
    place = named["place"] if isinstance(named.get("place"), Place) else place  # type: ignore[assignment]
    if labels is None or not all(edge.removeprefix("-").isdecimal() and len(edge) < 12 for edge in (start, end)):
        raise place.error(f'{as_text(item)[:60]} is not a span. Write {{"start": 0, "end": 2, "label": "PER"}}.')
    text = named.get("text")
    for label in labels if isinstance(labels, list) and labels else [labels]:
        yield _Stated(Range(int(start), int(end), as_label(label)), text if isinstance(text, str) else None, place)


def _plain(text: str) -> str:
    """Tools differ in how they repeat spaces and line ends, and Label Studio escapes the latter."""
    return unicodedata.normalize("NFC", "".join(text.replace("\\n", " ").split()))


def _misfits(text: str, spans: Sequence[_Stated]) -> tuple[int, int]:
    """How many are outside the text or not what is stated, and how many edges are not at the edge of a word."""
    wrong = odd = 0
    for (start, end, *_), stated, _ in spans:
        covered = text[start:end]
        if not 0 <= start < end <= len(text) or (stated is not None and _plain(stated) != _plain(covered)):
            wrong += 1
        else:
            odd += sum(bool(_INSIDE_WORD.fullmatch(text[edge - 1 : edge + 1])) for edge in (start, end) if edge)
            odd += covered[0].isspace() + covered[-1].isspace()
    return wrong, odd


def _recounted(text: str, spans: list[_Stated], unit: str) -> list[_Stated]:
    if unit == CODE_POINTS or (text.isascii() and "\r" not in text):
        return spans
    find = Offsets(text, unit).code_point
    return [s._replace(range=Range(find(s.range.start), find(s.range.end), s.range.label)) for s in spans]


def _in_code_points(
    text: str, spans: list[_Stated], units: Sequence[str], may_tie: bool, tally: Tally
) -> list[_Stated]:
    """By the first of `units` that fits best. Spans that state their text are read in whichever unit it fits."""
    place, has_texts = spans[0].place, any(span.text is not None for span in spans)
    if has_texts and not _misfits(text, spans)[0]:
        return spans
    readings = {unit: _recounted(text, spans, unit) for unit in (UNITS if has_texts else units)}
    misfits = {unit: _misfits(text, reading) for unit, reading in readings.items()}
    best, *tied = (unit for unit in readings if misfits[unit] == min(misfits.values()))
    if misfits[best][0]:
        if units == [GRAPHEMES]:
            raise place.error(f"the file's offsets count {GRAPHEMES}, and a span lies outside this text. Correct it.")
        return spans  # `_checked` names the one that does not fit
    if tied and not (may_tie or has_texts) and readings[CODE_POINTS] != readings[UTF16]:
        pairs = zip(readings[CODE_POINTS], readings[UTF16], strict=True)
        plain, wide = next([text[s.range.start : s.range.end][:40] for s in pair] for pair in pairs if len({*pair}) > 1)
        raise place.error(
            f"a span is {plain!r} if offsets count {CODE_POINTS}, as in Python, and {wide!r} if they count {UTF16}, "
            "as in doccano. Add --format json for the first, or --format doccano for the second."
        )
    tally.add(f"texts whose offsets count {best}, read so", *[place] * (readings[best] != spans))
    return readings[best]


def _checked(text: str, span: _Stated, tally: Tally) -> Range:
    (start, end, label, _), stated, place = span
    if not 0 <= start < end <= len(text):
        cause = f" If they count {UTF16}, convert them." * (max(text, default="") > "\uffff")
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


def _read_ranges(
    document: Document, record: Record, key: str, tally: Tally, units: Sequence[str], may_tie: bool
) -> list[Range] | None:
    """None if the row has not been annotated, or not to the end. A span that is given twice is one."""
    if (cell := structured(record.get(key))) in (None, ""):
        return [] if is_annotated(record) else None
    if not isinstance(cell, list):
        raise document.place.error(f'"{key}" must be a list of spans, each with a start, an end and a label. Mend it.')
    relations = structured(record.get("relations"))
    tally.add(
        "relations, which are not learned", *[document.place] * (len(relations) if type(relations) is list else 0)
    )
    spans = [span for item in cell for span in _stated(item, document.place)]
    if unnamed := [span.place for span in spans if not span.range.label]:
        tally.add("texts in which a span was marked and given no label", unnamed[0])
        return None
    spans = _in_code_points(document.text, spans, units, may_tie, tally) if spans else []
    return sorted({_checked(document.text, span, tally) for span in spans})


def _best_units(sample: Sample, chosen: Columns) -> list[str]:
    """Those of doccano's units, and code points, in which the whole file's spans fit best."""
    totals = Counter(dict.fromkeys((CODE_POINTS, UTF16, GRAPHEMES), 0))
    for *texts, cell in zip(*(sample.columns[c] for c in (*chosen.text, chosen.label or 0)), strict=True):
        text, items = " ".join(map(as_text, texts)), structured(cell)
        try:
            spans = [span for item in items for span in _stated(item, sample.place)] if isinstance(items, list) else []
        except ElmoError:  # it is reported when its row is read, with its line
            continue
        for unit in totals if spans and spans[0].text is None else ():
            wrong, odd = _misfits(text, _recounted(text, spans, unit))
            totals[unit] += 2 * wrong + odd
    return [unit for unit in totals if totals[unit] == min(totals.values())]


def reader(
    source: Source, sample: Sample, chosen: Columns, key: str, usual: Columns | None
) -> tuple[Columns, Callable[[Document, Record, Tally], Document]]:
    """The columns, with the project's unit if it is not doccano's default, and the function that reads a row's spans.

    doccano counts UTF-16 units, or grapheme clusters by a project's option, and its export does not say which. Files
    from Python look the same and count code points. What one project exports can mix its own with imported ones.
    """
    is_exact = key == "spans" or source.format in ("spacy", "webanno")
    best = [CODE_POINTS] if is_exact else _best_units(sample, chosen)
    marks = {"Comments", "relations", PREDICTED} if source.format == "doccano" else {"Comments"}
    is_doccano = source.layout.format == "doccano" or not marks.isdisjoint(sample.names or ())
    if best == [GRAPHEMES] or (GRAPHEMES in best and usual and usual.project == {"offsets": GRAPHEMES}):
        units, chosen = [GRAPHEMES], chosen._replace(project={"offsets": GRAPHEMES})
    elif UTF16 in best and (CODE_POINTS not in best or (is_doccano and source.layout.format != "json")):
        units = [UTF16, CODE_POINTS]
    else:
        units = [CODE_POINTS, *[UTF16] * (not is_exact)]
    may_tie = is_doccano or source.format != "doccano" or not {CODE_POINTS, UTF16}.issubset(best)

    def read(document: Document, record: Record, tally: Tally) -> Document:
        if is_annotated(record) and PREDICTED not in record:
            document = replace(document, fields={**document.fields, REVIEWED: True})
        return replace(document, ranges=_read_ranges(document, record, key, tally, units, may_tie))

    return chosen, read


def ranges_of(document: Document) -> Sequence[Range]:
    """Its own, or those that its tags mark."""
    if document.ranges is not None:
        return document.ranges
    offsets, spans = document.offsets(), document.spans or dict.fromkeys(spans_of(document.tags or (), "IO"), 1.0)
    return [
        Range(offsets[start][0], offsets[end - 1][1], label, float(sure)) for (start, end, label), sure in spans.items()
    ]
