"""Labelled ranges of characters, as annotation tools write them in a cell, and what their offsets count."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from elmo_cli.documents.cells import as_label, as_text, is_annotated, structured, value_in
from elmo_cli.documents.document import Document, Place, Range, Record, Tally, Value
from elmo_cli.documents.source import Columns
from elmo_cli.documents.tables.offsets import CODE_POINTS, GRAPHEMES, UNITS, UTF16, Offsets
from elmo_cli.documents.tables.table import Sample, Table
from elmo_cli.errors import ElmoError

# `Table.offsets` may be CODE_POINTS or UTF16, which is taken where both fit, or one of these.
EXACT = "code points, whatever fits better"
UNCLEAR = "either, so a text that both fit is refused"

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


def has_spans(sample: Sample, column: int) -> bool:
    cells = [cell for cell in map(structured, sample.columns[column]) if isinstance(cell, list) and cell]
    return bool(cells) and is_span(cells[0][0])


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
    if readings[best] != spans:
        tally.add(f"texts whose offsets count {best}, read so", place)
    return readings[best]


def _checked(text: str, span: _Stated, tally: Tally) -> Range:
    (start, end, label, _), stated, place = span
    if not 0 <= start < end <= len(text):
        cause = f" If they count {UTF16}, convert them." if max(text, default="") > "\uffff" else ""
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
    if covered != covered.strip():
        tally.add("spans with a space at an edge, read without it", place)
    return Range(end - len(covered.lstrip()), start + len(covered.rstrip()), label)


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


class SpanCells:
    """Reads the column `chosen.label`, in the unit that suits the whole file.

    doccano counts UTF-16 units, or grapheme clusters by a project's option, and its export does not say which. Files
    from Python look the same and count code points. What one project exports can mix its own with imported ones.
    """

    def __init__(self, table: Table, chosen: Columns, training: Columns | None) -> None:
        self._key, self.project = table.keys[chosen.label or 0], dict[str, str]()
        is_exact = self._key == "spans" or table.offsets == EXACT
        best = [CODE_POINTS] if is_exact else _best_units(table.sample, chosen)
        likely = table.offsets or (UTF16 if "Comments" in table.keys else CODE_POINTS)  # a column of doccano's
        if best == [GRAPHEMES] or (GRAPHEMES in best and training and training.project == {"offsets": GRAPHEMES}):
            self._units, self.project = [GRAPHEMES], {"offsets": GRAPHEMES}
        elif UTF16 in best and (CODE_POINTS not in best or likely == UTF16):
            self._units = [UTF16, CODE_POINTS]
        else:
            self._units = [CODE_POINTS] if is_exact else [CODE_POINTS, UTF16]
        self._may_tie = likely != UNCLEAR or not {CODE_POINTS, UTF16}.issubset(best)

    def ranges(self, document: Document, record: Record, tally: Tally) -> list[Range] | None:
        """None if the row has not been annotated, or not to the end. A span that is given twice is one."""
        if (cell := structured(record.get(self._key))) in (None, ""):
            return [] if is_annotated(record) else None
        if not isinstance(cell, list):
            problem = f'"{self._key}" must be a list of spans, each with a start, an end and a label. Mend it.'
            raise document.place.error(problem)
        if isinstance(relations := structured(record.get("relations")), list):
            tally.add("relations, which are not learned", *(document.place for _ in relations))
        spans = [span for item in cell for span in _stated(item, document.place)]
        if unnamed := [span.place for span in spans if not span.range.label]:
            tally.add("texts in which a span was marked and given no label", unnamed[0])
            return None
        if spans:
            spans = _in_code_points(document.text, spans, self._units, self._may_tie, tally)
        return sorted({_checked(document.text, span, tally) for span in spans})
