"""What the annotations that mark spans have in common: showing a span, and matching predicted spans with true ones."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from elmo_cli.documents.annotations.base import Annotation, Outcome, rounded
from elmo_cli.documents.annotations.marks import plain_label
from elmo_cli.documents.document import Document, Range, Record, Span, Value

T = TypeVar("T")
Items = Mapping[tuple[int, int, str], float | None]  # the confidence of each (start, end, label), in code points

# How often empty texts may hold a known name, as a share of how often the others do. Finished corpora stay under 0.1.
_MOST_SLIPS = 0.2
_WORD = re.compile(r"\w+")


def excerpt(document: Document, offsets: Sequence[tuple[int, int]], first: int, past: int) -> Record:
    start, end = offsets[first][0], offsets[past - 1][1]
    return {"text": document.text[start:end], "start": start, "end": end, "start_word": first, "end_word": past}


def span_records(document: Document, offsets: Sequence[tuple[int, int]], spans: Mapping[Span, float]) -> list[Record]:
    return [
        {"label": label, **excerpt(document, offsets, start, end), "confidence": rounded(confidence)}
        for (start, end, label), confidence in spans.items()
    ]


def disagrees(shown: Value, document: Document, spans: Sequence[Span]) -> bool:
    """Whether the readable copy of `spans`, which a prediction has beside them, was edited."""
    if not isinstance(shown, list) or not all(isinstance(item, dict) for item in shown):
        return False
    offsets = document.offsets()
    expected = [excerpt(document, offsets, start, end) | {"label": label} for start, end, label in spans]
    return len(shown) != len(spans) or any(
        item.get(key, value) != value
        for item, other in zip(shown, expected, strict=True)
        for key, value in other.items()
    )


def in_characters(document: Document, spans: Mapping[Span, Any]) -> Items:
    offsets = document.offsets()
    return {(offsets[span.start][0], offsets[span.end - 1][1], span.label): value for span, value in spans.items()}


def matched(gold: Items, found: Items) -> Iterator[Outcome]:
    """A span with the right bounds and the wrong label is one mistake."""
    missed: dict[tuple[int, int], list[str]] = {}
    for start, end, label in (item for item in gold if item not in found):
        missed.setdefault((start, end), []).append(label)
    for (start, end, label), confidence in found.items():
        others = missed.get((start, end))
        true = label if (start, end, label) in gold else others.pop() if others else None
        yield Outcome(true, label, confidence, (start, end))
    yield from (Outcome(label, None, None, bounds) for bounds, labels in missed.items() for label in labels)


class Spans(Annotation[T]):
    """Labelled spans of a text, whether they are given by offsets or by tags."""

    has_offsets = True
    may_be_empty = True
    comes_in_bursts = True
    raw_text_unit = "paragraph"

    @property
    def family(self) -> str:
        return "spans"

    def ranges(self, document: Document) -> Sequence[Range]:
        raise NotImplementedError

    def covered(self, document: Document) -> Iterator[tuple[str, str]]:
        """Each span's text and label, in order."""
        return ((document.text[start:end], label) for start, end, label, _ in sorted(self.ranges(document)))

    def decisions(self, document: Document) -> Iterator[object]:
        """By their text, since formats count offsets in different ways."""
        return (("".join(text.split()), plain_label(label)) for text, label in self.covered(document))

    def word_confidences(self, document: Document) -> list[tuple[str, float]]:
        is_by_word = len(document.confidences) == len(document.words)
        return list(zip(document.words, document.confidences, strict=True)) if is_by_word else []

    def signs_of_neglect(
        self, labelled: list[Document], empty: list[Document], least: int
    ) -> tuple[Document, str] | None:
        """Empty texts with a word that is always in a span elsewhere, if there are too many for slips."""
        inside, anywhere = Counter[str](), Counter[str]()
        for document in labelled:
            for start, end, *_ in self.ranges(document):
                inside.update(_WORD.findall(document.text[start:end]))
            anywhere.update(_WORD.findall(document.text))
        names = {word for word, count in inside.items() if count >= max(anywhere[word], 2)}
        found, missed = ([d for d in side if not names.isdisjoint(_WORD.findall(d.text))] for side in (labelled, empty))
        if len(missed) < least or len(missed) / len(empty) <= _MOST_SLIPS * len(found) / len(labelled):
            return None
        sign = f"{len(missed):,} texts like this one have nothing labelled, but hold words that are labelled elsewhere"
        return missed[0], sign
