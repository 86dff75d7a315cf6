"""Coreference: the groups of mentions that refer to one thing."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import msgspec

from elmo_cli.documents.annotations.base import Annotation, Outcome, Reader, Wanted
from elmo_cli.documents.annotations.marks import edited_copy, is_corrected
from elmo_cli.documents.annotations.spans import Items, disagrees, excerpt, in_characters, matched
from elmo_cli.documents.cells import as_value, structured, value_in
from elmo_cli.documents.document import Document, Record, Span, Tally, Value
from elmo_cli.documents.tables.table import Table
from elmo_cli.documents.tables.word_lists import choose_word_list

Mention = tuple[int, int]  # its first word, and one past its last
Clusters = Sequence[Sequence[Mention]]


def _clusters_in(cell: Value, document: Document) -> Clusters:
    """In a file, a mention is its first and its last word, counted from 0 over the whole document."""
    try:
        given = msgspec.convert(structured(cell), list[list[tuple[int, int]]])
        if not all(0 <= first <= last < len(document.words) for cluster in given for first, last in cluster):
            raise ValueError
    except (msgspec.ValidationError, ValueError):
        problem = f'"clusters" must be lists of [first word, last word], from 0 to {len(document.words) - 1}. Mend it.'
        raise document.place.error(problem) from None
    return [[(first, last + 1) for first, last in cluster] for cluster in given]


def _is_stale(shown: Value, clusters: Clusters, document: Document) -> bool:
    """Whether the readable copy that a prediction has of its clusters differs from them."""
    if not isinstance(shown, list) or not all(isinstance(mentions, list) for mentions in shown):
        return False
    spans = [Span(*mention, "") for cluster in clusters for mention in cluster]
    mentions = [mention for cluster in shown for mention in cluster]
    return list(map(len, shown)) != list(map(len, clusters)) or disagrees(mentions, document, spans)


class _Clusters(Annotation[Clusters]):
    has_offsets = True
    needs_words = True
    may_be_empty = True
    raw_text_unit = "file"

    def _read(self, document: Document, record: Record, _tally: Tally) -> Document:
        if (cell := value_in(record, "clusters")) is None:
            return document
        document = self.put(document, clusters := _clusters_in(cell, document))
        if _is_stale(structured(record.get("mentions")), clusters, document) and not is_corrected(document, self):
            raise edited_copy(document, "mentions", "clusters")
        return document

    def reader(self, table: Table, wanted: Wanted) -> Reader:
        layout, training = table.source.layout, wanted.training_columns
        chosen = choose_word_list(table.sample, layout, training, wanted.labelled, names=["sentences"])
        return Reader(chosen, self._read if wanted.labelled else None)

    def record(self, document: Document) -> Record:
        offsets, clusters, name = (
            document.offsets(),
            self.of(document) or [],
            value_in(document.fields, "doc_key", "id"),
        )
        bounds = pairwise(accumulate(document.sentence_lengths(), initial=0))
        return {
            **({} if name is None else {"doc_key": as_value(name)}),
            "text": document.text,
            "sentences": [list(document.words[start:end]) for start, end in bounds],
            "clusters": [[[start, end - 1] for start, end in cluster] for cluster in clusters],
            "mentions": [[excerpt(document, offsets, *mention) for mention in cluster] for cluster in clusters],
        }

    def decisions(self, document: Document) -> Iterable[object]:
        return sorted(tuple(sorted(cluster)) for cluster in self.of(document) or ())

    def _mentions(self, document: Document) -> Items:
        """Each is named by the first of its cluster."""
        spans: list[Span] = []
        for cluster in filter(None, self.of(document) or ()):
            name = " ".join(document.words[slice(*min(cluster))])
            spans += (Span(*mention, name) for mention in cluster)
        return in_characters(document, dict.fromkeys(spans))

    def outcomes(self, gold: Document, found: Document) -> Iterator[Outcome]:
        return matched(self._mentions(gold), self._mentions(found))


CLUSTERS = _Clusters("clusters", "clusters")
