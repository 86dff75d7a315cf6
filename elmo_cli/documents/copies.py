"""Repeated texts become one example."""

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import groupby
from typing import Any

from elmo_cli.documents.annotations.base import LEAST_DOUBTED, Annotation
from elmo_cli.documents.annotations.marks import decisions_of, has_mark, is_corrected
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.gold import is_untouched
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.tags import UNKNOWN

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


def _voters(copies: list[Unit], annotation: Annotation[Any]) -> list[Unit]:
    """A copy that nobody seems to have opened, an unchanged prediction or a partial one yields to any better."""

    def weakness(unit: Unit) -> tuple[bool, bool, bool]:
        return (
            all(is_untouched(document, annotation) for document in unit),
            all(has_mark(document) and not is_corrected(document, annotation) for document in unit),
            any(UNKNOWN in annotation.labels_in(annotation.of(document)) for document in unit),
        )

    least = min(map(weakness, copies))
    return [unit for unit in copies if weakness(unit) == least]


def _settled(copies: list[Unit], annotation: Annotation[Any], is_one_a_row: bool, tally: Tally) -> tuple[Unit, bool]:
    """The copy that agrees most with the others, or the first such; and whether another kind of copy tied with it."""
    voters = _voters(copies, annotation)
    votes = [
        frozenset((n, item) for n, d in enumerate(unit) for item in decisions_of(d, annotation)) for unit in voters
    ]
    first, values = voters[0][0], [annotation.of(unit[0]) for unit in voters]
    if len(set(votes)) == 1:
        return voters[0], False
    is_one_file = all(unit[0].place.file == first.place.file and not unit[1:] for unit in voters)
    if united := annotation.united(values, is_one_a_row and is_one_file):
        return [annotation.put(first, united)], False
    if (median := annotation.median(values)) is not None:
        tally.add("texts whose copies are labelled differently, given their median", first.place)
        return [annotation.put(first, median)], False
    tally.add(
        "texts whose copies are labelled differently, given the labels that most agree on, or the first", first.place
    )
    counts = Counter(item for vote in votes for item in vote)
    support = {vote: sum(2 * counts[item] - len(votes) for item in vote) for vote in votes}
    best = max(support, key=support.__getitem__)
    return voters[votes.index(best)], is_one_file and list(support.values()).count(support[best]) > 1


def merged(documents: list[Document], annotation: Annotation[Any], doubtful: str, tally: Tally) -> list[Document]:
    """One for each distinct text, where its first copy stood."""
    by_text: dict[Hashable, list[Unit]] = {}
    for unit in _units(documents, annotation):
        key = tuple(_key(document, annotation) for document in unit) if unit[0].text.strip() else id(unit[0])
        by_text.setdefault(key, []).append(unit)
    is_one_a_row = all(len(decisions_of(document, annotation)) <= 1 for document in documents)
    kept, tied = list[Document](), list[Document]()
    for first, *others in by_text.values():
        tally.add("repeated texts, each counted once", *(unit[0].place for unit in others))
        unit, is_tie = _settled([first, *others], annotation, is_one_a_row, tally) if others else (first, False)
        kept += unit
        tied += unit[:1] if is_tie else []
    if doubtful != "keep" and len(tied) > max(len(by_text) / 2, LEAST_DOUBTED):
        raise tied[0].place.error(
            f"this text and {len(tied) - 1:,} others come again with other labels, so the text alone does not decide "
            "them.\n  If another column tells the rows apart, add it with a second --text-column.\n"
            "  If a text can have several labels, add --task multilabel.\n"
            "  If the annotators disagreed, add --doubtful keep to take the first one's."
        )
    return kept
