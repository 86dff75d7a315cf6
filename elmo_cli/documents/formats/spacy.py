"""spaCy's DocBin, which only spaCy itself reads and writes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from elmo_cli.documents.document import Document, Place, Range, Record
from elmo_cli.documents.formats.doccano import classes_of
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Table, as_value, table_of
from elmo_cli.errors import ElmoError, require

SPAN_GROUP = "sc"  # the one that spaCy's span categorizer uses


def _record(doc: Any, source: Source, wanted: Wanted) -> Record:
    record: Record = {key: as_value(value) for key, value in doc.user_data.items() if isinstance(key, str)}
    record["text"] = doc.text
    if not wanted.labelled:
        return record
    if wanted.annotation == "tags":
        tags = (
            [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in doc if not t.is_space],
            [t.pos_ or t.tag_ for t in doc if not t.is_space],
        )
        return record | {
            "words": [t.text for t in doc if not t.is_space],
            "tags": tags[not doc.has_annotation("ENT_IOB")],
        }
    if wanted.annotation == "ranges":
        name = source.layout.label or "spans"
        groups = [doc.spans[name]] if name in doc.spans else [doc.ents, *doc.spans.values()]
        return record | {name: [[span.start_char, span.end_char, span.label_] for group in groups for span in group]}
    classes = [label for label, value in doc.cats.items() if value >= 0.5]
    return record | ({"labels": classes} if wanted.annotation == "labels" else {"label": classes or None})


def _rows(source: Source, wanted: Wanted) -> Iterator[Row]:
    spacy = require("spacy", "spacy")
    if not source.path:
        raise ElmoError("A DocBin cannot be read from standard input. Give its file.")
    content = source.path.read_bytes()
    try:
        docs = spacy.tokens.DocBin(store_user_data=True).from_bytes(content).get_docs(spacy.vocab.Vocab())
        for number, doc in enumerate(docs, 1):
            yield Place(source.name, f"document {number}"), _record(doc, source, wanted)
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise ElmoError(f"{source.name} is not a DocBin, or is damaged ({str(error)[:80]}). Save it again.") from None


def read_table(source: Source, wanted: Wanted) -> Table:
    return table_of(source, _rows(source, wanted))


def token_edges(document: Document) -> list[tuple[int, int]]:
    """Where its words start and end, cut wherever a span starts or ends."""
    words = document.offsets() or [match.span() for match in re.finditer(r"\S+", document.text)]
    spans = () if classes_of(document) is not None else ranges_of(document)
    edges = sorted({edge for pair in (*words, *((span.start, span.end) for span in spans)) for edge in pair})
    return [(start, end) for start, end in pairwise(edges) if document.text[start:end].strip()]


def set_spans(doc: Any, ranges: Sequence[Range]) -> None:
    """All go into the span group, as whole tokens. The longest that overlap no entity, old or new, become entities."""
    spacy = require("spacy", "spacy")
    spans = [doc.char_span(start, end, label, alignment_mode="expand") for start, end, label, _ in ranges]
    doc.spans[SPAN_GROUP] = spans
    doc.spans[SPAN_GROUP].attrs["scores"] = [span.confidence for span in ranges]
    taken = {token.i for entity in doc.ents for token in entity}
    doc.ents = [*doc.ents, *spacy.util.filter_spans(s for s in spans if taken.isdisjoint(range(s.start, s.end)))]


def write(documents: Iterable[Document]) -> Iterator[bytes]:
    spacy = require("spacy", "spacy")
    docs, vocab = spacy.tokens.DocBin(store_user_data=True), spacy.vocab.Vocab()
    for document in documents:
        words = [document.text[start:end] for start, end in token_edges(document)]
        doc = spacy.tokens.Doc(vocab, *spacy.util.get_words_and_spaces(words, document.text))
        doc.user_data |= {key: as_value(value) for key, value in document.fields.items()}
        if (classes := classes_of(document)) is None:
            set_spans(doc, ranges_of(document))
        else:
            doc.cats = {label: float(label in classes) for label in (*document.probabilities, *classes)}
        docs.add(doc)
    yield docs.to_bytes()
