"""Labelled ranges of characters, which may nest or overlap."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from elmo_cli.documents.annotations.base import Outcome, Reader, Scale, Wanted, rounded
from elmo_cli.documents.annotations.spans import Spans, matched
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import PREDICTED, Document, Range, Record, Tally
from elmo_cli.documents.source import Columns
from elmo_cli.documents.tables.spans import SpanCells, has_spans
from elmo_cli.documents.tables.table import Sample, Table
from elmo_cli.documents.tables.targets import first_named
from elmo_cli.documents.tags import NOT_KNOWN

SPAN_NAMES = ("spans", "entities", "label", "labels", "annotations", "ner")


class _Ranges(Spans[Sequence[Range]]):
    def ranges(self, document: Document) -> Sequence[Range]:
        return self.of(document) or ()

    def candidates(self, sample: Sample, columns: Sequence[int]) -> list[int]:
        with_spans = [column for column in columns if has_spans(sample, column)]
        return first_named(sample, SPAN_NAMES, with_spans or columns) or with_spans

    def text_columns(self, table: Table, wanted: Wanted, targets: Sequence[int] = ()) -> Columns:
        named, layout = table.sample.named(["text"]), table.source.layout
        if targets and not (layout.text or named) and table.sample.named(["data"]):  # as in doccano 1.3
            table = table._replace(source=replace(table.source, layout=replace(layout, text=("data",))))
        chosen = super().text_columns(table, wanted, targets)
        # A prediction has the text that its offsets point into beside the columns that it was joined from.
        is_joined = wanted.training_columns and chosen.text[1:] and PREDICTED in table.keys
        return chosen._replace(text=named) if is_joined and named else chosen

    def labelled_reader(self, table: Table, wanted: Wanted) -> Reader:
        chosen = self.text_columns(table, wanted, [self.target_column(table, wanted)])
        cells = SpanCells(table, chosen, wanted.training_columns)

        def read(document: Document, record: Record, tally: Tally) -> Document:
            return self.put(document, cells.ranges(document, record, tally))

        return Reader(chosen._replace(project=cells.project or None), read)

    def record(self, document: Document) -> Record:
        text = document.text
        spans: list[Record] = [
            {"start": start, "end": end, "label": label, "text": text[start:end], "confidence": rounded(confidence)}
            for start, end, label, confidence in self.ranges(document)
        ]
        return {"text": text, "spans": spans}

    def joined(self, whole: Document, parts: Sequence[tuple[int, Document]]) -> Document:
        ranges = [r._replace(start=at + r.start, end=at + r.end) for at, part in parts for r in self.ranges(part)]
        return self.put(whole, ranges, confidences=[value for _, part in parts for value in part.confidences])

    def without_unknown(self, documents: list[Document], *_: object) -> Iterator[Document]:
        for document in documents:
            is_known = NOT_KNOWN.isdisjoint(self.labels_in(self.ranges(document)))
            yield document if is_known else self.put(document, None)

    def united(self, values: Sequence[Sequence[Range]], is_one_a_row: bool) -> list[Range] | None:
        """Spans that overlap are disagreements."""
        ranges = sorted({span for value in values for span in value})
        return ranges if is_one_a_row and all(a.end <= b.start for a, b in pairwise(ranges)) else None

    def labels_in(self, value: Sequence[Range]) -> list[str]:
        return [span.label for span in value]

    def respelled(self, value: Sequence[Range], spellings: Mapping[str, str]) -> list[Range]:
        return sorted({span._replace(label=spellings.get(span.label, span.label)) for span in value})

    def outcomes(self, gold: Document, found: Document) -> Iterator[Outcome]:
        return matched(*({span[:3]: span.confidence for span in self.ranges(side)} for side in (gold, found)))

    def calibrated(self, document: Document, scale: Scale) -> Document:
        ranges = self.ranges(document)
        pairs = zip(ranges, scale(span.confidence for span in ranges), strict=True)
        return self.put(document, [span._replace(confidence=confidence) for span, confidence in pairs])


RANGES = _Ranges("ranges", "spans")


def ranges_of(document: Document) -> Sequence[Range]:
    """Its ranges, or else those that its tags mark."""
    ranges = RANGES.of(document)
    return TAGS.ranges(document) if ranges is None else ranges
