"""Repeated texts become one example."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.marks import decisions_of
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.gold import is_untouched
from elmo_cli.documents.reading.visible import clean

Unit = list[Document]  # a text by itself, or the sentences of a document


def _key(document: Document, annotation: Annotation[Any]) -> Hashable:
    """What copies have in common."""
    texts = (
        " ".join(map(clean, text.words) if text.words else clean(text.text).split())
        for text in (document, document.second)
        if text
    )
    return *texts, annotation.subject(document)


def _units(documents: list[Document], annotation: Annotation[Any]) -> Iterator[Unit]:
    """A sentence that recurs within documents, as a heading does, is part of each."""
    for group, run in groupby(documents, lambda document: document.group if annotation.groups_are_texts else ""):
        members = list(run)
        yield from [members] if group else ([document] for document in members)


def _settled(copies: list[Unit], annotation: Annotation[Any], tally: Tally) -> Unit:
    """The copy that agrees most with the others, or the first such. One that nobody seems to have opened has no say."""
    voters = [unit for unit in copies if not all(is_untouched(d, annotation) for d in unit)] or copies
    votes = [{(n, item) for n, d in enumerate(unit) for item in decisions_of(d, annotation)} for unit in voters]
    counts = Counter(item for vote in votes for item in vote)
    if all(count == len(votes) for count in counts.values()):
        return voters[0]
    median = annotation.median([annotation.of(unit[0]) for unit in voters])
    rule = "given the labels that most agree on, or the first" if median is None else "given their median"
    tally.add(f"texts whose copies are labelled differently, {rule}", voters[0][0].place)
    if median is not None:
        return [annotation.put(voters[0][0], median)]
    support = [sum(2 * counts[item] - len(votes) for item in vote) for vote in votes]
    return voters[support.index(max(support))]


def merged(documents: list[Document], annotation: Annotation[Any], tally: Tally) -> list[Document]:
    """One for each distinct text, where its first copy stood."""
    by_text: dict[Hashable, list[Unit]] = {}
    for unit in _units(documents, annotation):
        key = tuple(_key(document, annotation) for document in unit) if unit[0].text.strip() else id(unit[0])
        by_text.setdefault(key, []).append(unit)
    kept: list[Document] = []
    for first, *others in by_text.values():
        tally.add("repeated texts, each counted once", *(unit[0].place for unit in others))
        kept += _settled([first, *others], annotation, tally) if others else first
    return kept
