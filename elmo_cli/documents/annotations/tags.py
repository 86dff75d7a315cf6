"""A tag for each word. The tags may mark spans, by a scheme such as BIO."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from elmo_cli.documents.annotations.base import Outcome, Reader, Scale, Wanted, rounded
from elmo_cli.documents.annotations.marks import edited_copy, is_corrected
from elmo_cli.documents.annotations.spans import Spans, disagrees, in_characters, matched, span_records
from elmo_cli.documents.cells import as_label, structured
from elmo_cli.documents.document import Document, Range, Record, Span, Tally, Value
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tables.table import Table
from elmo_cli.documents.tables.word_lists import choose_tag_list, choose_word_list
from elmo_cli.documents.tags import NOT_KNOWN, UNKNOWN, are_span_tags, is_span_tag, spans_of
from elmo_cli.errors import counted

_BARE = "SPAN"  # the label of a span whose tags name none


def _tags_in(cell: Value, key: str, document: Document) -> list[str]:
    tags, count = structured(cell), len(document.words)
    if isinstance(tags, str):  # with spaces or commas between the tags, or with a character for each
        splits = (re.split(r"(?<=\S), ", tags), tags.split(), tags.split(","), [] if " " in tags else list(tags))
        tags = next((split for split in splits if len(split) == count and all(split)), None)
    if isinstance(tags, list) and (
        any(isinstance(item, list | dict) for item in tags) or (key == "label" and not tags)
    ):
        raise document.place.error(
            f'"{key}" holds spans by their offsets, and a tagger needs a tag for each word. Give --task spans.'
        )
    if not isinstance(tags, list) or len(tags) != count:
        raise document.place.error(f'"{key}" must be a list of {counted(count, "tag")}, one for each word.')
    return [UNKNOWN if tag in (None, -100) else as_label(tag) for tag in tags]  # -100 is PyTorch's ignore_index


class _Tags(Spans[Sequence[str]]):
    needs_words = True
    is_case_sensitive = True

    def _spans(self, document: Document) -> list[Span]:
        """Bare B and I mark spans of one kind, which has no name of its own."""
        tags = self.of(document) or ()
        is_bare = "B" in tags and {"B", "I", "O", *NOT_KNOWN}.issuperset(tags)
        return spans_of(tags, None if is_bare else "IO")

    def ranges(self, document: Document) -> list[Range]:
        found = in_characters(document, document.spans or dict.fromkeys(self._spans(document), 1.0)).items()
        return [Range(start, end, label or _BARE, float(confidence or 0)) for (start, end, label), confidence in found]

    def covered(self, document: Document) -> Iterator[tuple[str, str]]:
        """From the words, which is quicker than finding their offsets."""
        return (("".join(document.words[start:end]), label or _BARE) for start, end, label in self._spans(document))

    def reader(self, table: Table, wanted: Wanted) -> Reader:
        sample, layout, training = table.sample, table.source.layout, wanted.training_columns
        chosen = choose_word_list(sample, layout, training, wanted.labelled)
        if not wanted.labelled:
            return Reader(chosen)
        column = choose_tag_list(sample, layout, training, chosen.text[0])
        key = table.keys[column]

        def read(document: Document, record: Record, _tally: Tally) -> Document:
            document = self.put(document, tags := _tags_in(record.get(key), key, document))
            is_prediction = key == "tags" and "confidences" in record
            is_stale = is_prediction and disagrees(structured(record.get("spans")), document, spans_of(tags, "IO"))
            if is_stale and not is_corrected(document, self):
                raise edited_copy(document, "spans", "tags")
            return document

        return Reader(chosen._replace(label=column), read)

    def record(self, document: Document) -> Record:
        offsets = document.offsets()
        record: Record = {
            "text": document.text,
            "words": list(document.words),
            "tags": list(self.of(document) or ()),
            "confidences": list(map(rounded, document.confidences)),
            "offsets": list(map(list, offsets)),
        }
        if document.spans is not None:
            record["spans"] = span_records(document, offsets, document.spans)
        return record

    def joined(self, whole: Document, parts: Sequence[tuple[int, Document]]) -> Document:
        tags, confidences, spans = list[str](), list[float](), dict[Span, float]()
        for _, part in parts:
            for (start, end, label), confidence in (part.spans or {}).items():
                spans[Span(len(tags) + start, len(tags) + end, label)] = confidence
            tags += self.of(part) or ()
            confidences += part.confidences
        return self.put(whole, tags, confidences=confidences, spans=None if parts[0][1].spans is None else spans)

    def without_unknown(
        self, documents: list[Document], column: str, layout: Layout, _known: Collection[str], tally: Tally, /
    ) -> Iterator[Document]:
        """spaCy writes - among span tags, and CoNLL-U has _, for a tag that is not known."""
        tag_set = {tag for document in documents for tag in self.of(document) or ()}
        unknown = NOT_KNOWN if layout.tags != "plain" and are_span_tags(tag_set) else {UNKNOWN}
        if column in ("upos", "xpos", "deprel"):
            unknown |= {"_"}
        for document in documents:
            tags = self.of(document) or ()
            if unknown.isdisjoint(tags):
                yield document
            elif unknown.issuperset(tags):
                yield self.put(document, None)
            else:
                tally.add("words whose tag is not known, passed over", *(document.place for t in tags if t in unknown))
                yield self.put(document, [UNKNOWN if tag in unknown else tag for tag in tags])

    def labels_in(self, value: Sequence[str]) -> Sequence[str]:
        return value

    def respelled(self, value: Sequence[str], spellings: Mapping[str, str]) -> list[str]:
        return [spellings.get(tag, tag) for tag in value]

    def outcomes(self, gold: Document, found: Document) -> Iterator[Outcome]:
        """By spans, if the prediction has them, and otherwise word by word."""
        tags = self.of(gold) or ()
        if found.spans is None:
            return map(Outcome, tags, self.of(found) or (), found.confidences, gold.offsets())
        has_kinds = any(span.label for span in found.spans) or not all(map(is_span_tag, tags))  # unlike bare B and I
        true = dict.fromkeys(spans_of(tags, "IO" if has_kinds else None))
        return matched(in_characters(gold, true), in_characters(gold, found.spans))

    def calibrated(self, document: Document, scale: Scale) -> Document:
        """Where tags mark spans, the curve is for the spans."""
        if document.spans is None:
            return super().calibrated(document, scale)
        return replace(document, spans=dict(zip(document.spans, scale(document.spans.values()), strict=True)))


TAGS = _Tags("tags", "tags")
