"""Each decision of a prediction beside the truth: what errors are listed from, and confidences calibrated on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Answer, Document, Span
from elmo_cli.documents.tags import spans_of
from elmo_cli.tasks.parse.data import column_of, learned_columns
from elmo_cli.tasks.qa.score import agreement


class Outcome(NamedTuple):
    gold: str | None  # None where something was predicted that is not there
    predicted: str | None  # None where something was missed
    confidence: float | None
    bounds: tuple[int, int] | None = None  # in the text, unless it is about the whole

    @property
    def is_right(self) -> bool:
        return self.gold == self.predicted


Items = Mapping[tuple[int, int, str], float | None]  # the confidence of each (start, end, label)


def _matched(gold: Items, found: Items) -> Iterator[Outcome]:
    """A span with the right bounds and the wrong label is one mistake."""
    missed: dict[tuple[int, int], list[str]] = {}
    for start, end, label in (item for item in gold if item not in found):
        missed.setdefault((start, end), []).append(label)
    for (start, end, label), confidence in found.items():
        others = missed.get((start, end))
        true = label if (start, end, label) in gold else others.pop() if others else None
        yield Outcome(true, label, confidence, (start, end))
    yield from (Outcome(label, None, None, bounds) for bounds, labels in missed.items() for label in labels)


def _in_characters(document: Document, spans: Mapping[Span, Any]) -> Items:
    offsets = document.offsets()
    return {(offsets[start][0], offsets[end - 1][1], label): sure for (start, end, label), sure in spans.items()}


def _label(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    yield Outcome(gold.label, found.label, found.probabilities.get(found.label or ""))


def _labels(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    true, chosen = gold.labels or (), found.labels or ()
    yield from (Outcome(label if label in true else None, label, found.probabilities[label]) for label in chosen)
    yield from (Outcome(label, None, 1 - found.probabilities.get(label, 0)) for label in true if label not in chosen)


def _value(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    yield Outcome(f"{gold.value:.6g}", None if found.value is None else f"{found.value:.6g}", None)


def _tags(gold: Document, found: Document, schema: Any) -> Iterator[Outcome]:
    if not schema.scheme:
        return map(Outcome, gold.tags or (), found.tags or (), found.confidences, gold.offsets())
    true = dict.fromkeys(spans_of(gold.tags or (), schema.scheme))
    return _matched(_in_characters(gold, true), _in_characters(gold, found.spans or {}))


def _ranges(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    return _matched(*({span[:3]: span.confidence for span in side.ranges or ()} for side in (gold, found)))


def _frames(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    def arguments(document: Document) -> Items:
        spans = {
            span._replace(label=f"{span.label} of {document.words[frame.predicate.start]}"): sure
            for frame in document.frames or ()
            for span, sure in zip(frame.arguments, frame.confidences or [1.0] * len(frame.arguments), strict=True)
        }
        return _in_characters(document, spans)

    return _matched(arguments(gold), arguments(found))


def _answers(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    (text, start), true = (found.answers or [Answer("")])[0], [answer.text for answer in gold.answers or ()]
    bounds = None if start is None else (start, start + len(text))
    yield Outcome(text if agreement(text, true)[0] else next(iter(true), ""), text, found.confidences[0], bounds)


def _clusters(gold: Document, found: Document, _schema: Any) -> Iterator[Outcome]:
    """A mention is named by the first of its cluster."""

    def mentions(document: Document) -> Items:
        named = (
            (cluster, " ".join(document.words[slice(*min(cluster))])) for cluster in document.clusters or () if cluster
        )
        return _in_characters(document, {Span(*mention, name): None for cluster, name in named for mention in cluster})

    return _matched(mentions(gold), mentions(found))


def _trees(gold: Document, found: Document, schema: Any) -> Iterator[Outcome]:
    """A word's relation, without its subtype, with its head; and its other columns, which have no confidences."""
    columns = [column for column in learned_columns(schema) if column not in ("head", "deprel")]
    for true, tree in zip(gold.trees or (), found.trees or (), strict=True):
        names, offsets = ["the sentence", *(f"{w.form} ({n})" for n, w in enumerate(true.words, 1))], gold.offsets()
        for a, b, sure, bounds in zip(true.words, tree.words, tree.confidences, offsets, strict=False):
            if a.head is not None:
                one, other = (f"{word.deprel.partition(':')[0]} of {names[word.head or 0]}" for word in (a, b))
                yield Outcome(one, other, sure, bounds)
        for column in columns:
            for cell, word, bounds in zip(column_of(true, column), tree.words, offsets, strict=True):
                if cell not in (None, getattr(word, column)):
                    yield Outcome(f"{column} {cell}", f"{column} {getattr(word, column)}", None, bounds)


_JUDGES: dict[Annotation[Any], Callable[[Document, Document, Any], Iterator[Outcome]]] = {
    LABEL: _label,
    LABELS: _labels,
    VALUE: _value,
    TAGS: _tags,
    RANGES: _ranges,
    FRAMES: _frames,
    ANSWERS: _answers,
    CLUSTERS: _clusters,
    TREES: _trees,
}

Pairs = Sequence[tuple[Document, Document]]  # each gold document with its prediction


def outcomes_of(gold: Document, found: Document, annotation: Annotation[Any], schema: Any) -> Iterator[Outcome]:
    return _JUDGES[annotation](gold, found, schema)
