"""spaCy's DocBin, which only spaCy itself reads and writes."""

import bisect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL, Classes
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import as_value
from elmo_cli.documents.document import Document, Place, Range, Record
from elmo_cli.documents.formats.base import Format, TaskInfo
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.spans import EXACT
from elmo_cli.documents.tables.table import Row, table_of
from elmo_cli.documents.tags import UNKNOWN
from elmo_cli.errors import ElmoError, require

SPAN_GROUP = "sc"  # the one that spaCy's span categorizer uses

_TOKEN = re.compile(r"\S(?:[^\t\r\n]*\S)?")


def _record(doc: Any, group_name: str | None, wanted: Wanted) -> Record:
    """Without a `group_name`, the spans are the entities and those of every group."""
    record: Record = {key: as_value(value) for key, value in doc.user_data.items() if isinstance(key, str)}
    record["text"] = doc.text
    if not wanted.labelled:
        return record
    words = [token for token in doc if not token.is_space]
    if wanted.annotation == TAGS:  # an empty ent_iob_ is spaCy's "not known"
        entities = [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else t.ent_iob_ for t in words]
        tags = entities if doc.has_annotation("ENT_IOB") else [t.pos_ or t.tag_ for t in words]
        return record | {"words": [t.text for t in words], "tags": [tag or UNKNOWN for tag in tags]}
    if wanted.annotation == RANGES:
        groups = dict(doc.spans) | ({"ents": doc.ents} if all(token.ent_iob_ for token in words) else {})
        chosen = [group for name, group in groups.items() if group_name in (None, name)]
        spans = [[span.start_char, span.end_char, span.label_] for group in chosen for span in group]
        return record | {group_name or "spans": spans if chosen else None}
    classes = [label for label, value in doc.cats.items() if value >= 0.5]
    if wanted.annotation == LABELS:
        return record | ({"labels": classes} if doc.cats else {})
    return record | {"label": classes or None}


def _rows(source: Source, wanted: Wanted) -> Iterator[Row]:
    spacy = require("spacy", "spacy")
    if not source.path:
        raise ElmoError("A DocBin cannot be read from standard input. Give its file.")
    content = source.path.read_bytes()
    try:
        docs = spacy.tokens.DocBin(store_user_data=True).from_bytes(content).get_docs(spacy.vocab.Vocab())
        name = source.layout.label
        if wanted.labelled and not name and wanted.trained_label:
            docs, name = list(docs), wanted.trained_label
            name = name if name == "ents" or any(name in doc.spans for doc in docs) else None
        for number, doc in enumerate(docs, 1):
            yield Place(source.name, f"document {number}"), _record(doc, name, wanted)
    except (ValueError, KeyError, TypeError, AssertionError) as error:
        raise ElmoError(f"{source.name} is not a DocBin, or is damaged ({str(error)[:80]}). Save it again.") from None


def token_edges(document: Document) -> list[tuple[int, int]]:
    """Where its words start and end, cut wherever a span starts or ends."""
    words = document.offsets() or [match.span() for match in re.finditer(r"\S+", document.text)]
    edges = sorted(
        {edge for pair in (*words, *((span.start, span.end) for span in ranges_of(document))) for edge in pair}
    )
    return [token.span() for start, end in pairwise(edges) for token in _TOKEN.finditer(document.text, start, end)]


def set_spans(doc: Any, ranges: Sequence[Range], key: str = SPAN_GROUP) -> None:
    """All join the span group, as whole tokens. The longest that overlap no entity, old or new, become entities."""
    spacy = require("spacy", "spacy")
    starts, ends, scores = [token.idx for token in doc], [token.idx + len(token) for token in doc], {}
    for start, end, label, confidence in ranges:
        scores[bisect.bisect_right(ends, start), bisect.bisect_left(starts, end), label] = confidence
    spans = {bounds: spacy.tokens.Span(doc, *bounds) for bounds in scores}
    if key not in doc.spans:
        doc.spans[key] = []
    group = doc.spans[key]
    present = {(span.start, span.end, span.label_) for span in group}
    added = [bounds for bounds in spans if bounds not in present]
    group.attrs["scores"] = [*group.attrs.get("scores", [1.0] * len(group)), *(scores[bounds] for bounds in added)]
    group.extend([spans[bounds] for bounds in added])
    taken = {token.i for entity in doc.ents for token in entity}
    free = (span for span in spans.values() if taken.isdisjoint(range(span.start, span.end)))
    doc.ents = [*doc.ents, *spacy.util.filter_spans(free)]


def _words_and_spaces(document: Document) -> tuple[list[str], list[bool]]:
    """As spaCy has them: one space belongs to the token before it, and any other gap is a token."""
    words, spaces, at, text = list[str](), list[bool](), 0, document.text
    for start, end in [*token_edges(document), (len(text), len(text))]:
        for word, has_space in ((text[at:start], False), (text[start:end], text[end : end + 1] == " ")):
            if word:
                words.append(word)
                spaces.append(has_space)
        at = end + (text[end : end + 1] == " ")
    return words, spaces


def write(documents: Iterable[Document], task: TaskInfo) -> Iterator[bytes]:
    spacy = require("spacy", "spacy")
    docs, vocab = spacy.tokens.DocBin(store_user_data=True), spacy.vocab.Vocab()
    for document in documents:
        doc = spacy.tokens.Doc(vocab, *_words_and_spaces(document))
        doc.user_data |= {key: as_value(value) for key, value in document.fields.items()}
        if isinstance(task.annotation, Classes):
            classes = task.annotation.classes(document)
            doc.cats = {label: float(label in classes) for label in (*document.probabilities, *classes)}
        else:
            set_spans(doc, ranges_of(document))
        docs.add(doc)
    yield docs.to_bytes()


FORMAT = Format(
    name="spacy",
    description="spaCy's DocBin",
    suffixes=(".spacy",),
    owns=lambda path: path.suffix == ".spacy",
    read_table=lambda source, wanted: table_of(source, _rows(source, wanted))._replace(offsets=EXACT),
    write=write,
    annotations=[RANGES, LABEL, LABELS],
    is_tool=True,
)
