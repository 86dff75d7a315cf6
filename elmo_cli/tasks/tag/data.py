"""The target is a tag for each word. Whether the tags mark spans is decided from the whole tag set."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.document import Document, Span, Tally
from elmo_cli.documents.sequences import are_residues
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tags import OUTSIDE, UNKNOWN, are_span_tags, is_span_tag, scheme_of, spans_of, tags_of
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import MAX_SPAN_LABELS, Schema, label_set

MAX_CRF_LABELS = 64  # span labels; a CRF's work grows with the square of their number
_MAX_ARTICLE_WORDS = 5000

Tags = Sequence[str]


class Tagged(NamedTuple):
    tags: list[str]  # in BIOES, if they mark spans
    probabilities: np.ndarray  # (words,): the marginal probability of each tag
    follows: np.ndarray  # (words,): the probability of each tag, given the previous tag

    def probability_of(self, span: Span) -> float:
        return float(self.probabilities[span.start] * self.follows[span.start + 1 : span.end].prod())


def articles(sentences: Iterable[Document]) -> Iterator[list[Document]]:
    """A sentence without a group stands alone, and a long document comes in parts."""
    article, words = list[Document](), 0
    for sentence in sentences:
        if article and (not sentence.group or sentence.group != article[0].group or words >= _MAX_ARTICLE_WORDS):
            yield article
            article, words = [], 0
        article.append(sentence)
        words += len(sentence.words) + 1
    if article:
        yield article


def examples(documents: Iterable[Document]) -> Iterator[Example[Tags]]:
    for article in articles(documents):
        shared = article if len(article) > 1 else ()
        yield from (Example([sentence], sentence.tags or (), sentence.tags is not None, shared) for sentence in article)


def labels(example: Example[Tags], schema: Schema) -> Iterable[str]:
    if schema["scheme"]:
        return [span.label for span in spans_of(example.gold, schema["scheme"])]
    return [tag for tag in example.gold if tag != UNKNOWN]


def _marks_spans(examples: Sequence[Example[Tags]], counts: Counter[str], name: str) -> bool:
    """Tags mark spans if they have prefixes such as B-, or if O is the commonest and not all are single letters."""
    prefixed = [tag for tag in counts if re.match("[BI][-_].", tag)]
    if strays := [tag for tag in sorted(counts) if not is_span_tag(tag)] * bool(prefixed):
        place = next(example.place for example in examples if strays[0] in example.gold)
        problem = f"the tag {strays[0]!r} is not O and has no prefix such as B-."
        if len(strays) <= max(len(prefixed), 3):
            raise place.error(f"{problem} Correct it, or add --tags plain to score each word by itself.")
        log.warning(f"{place}: {problem} So no tag is read as part of a span, and the score is accuracy.")
        return False
    if prefixed or (OUTSIDE in counts and all(map(is_span_tag, counts)) and ("B" in counts or are_span_tags(counts))):
        return True
    commonest, count = counts.most_common(1)[0]
    are_ids = all(map(str.isdecimal, counts)) and len(counts) > 2 and commonest == "0" and count > counts.total() / 2
    odd = [tag for tag in counts if re.fullmatch("[bi][-_].+|.+[-_][BI]", tag)] * (commonest in "Oo0")
    if odd or are_ids:
        raise ElmoError(
            f"The tags of {name}, such as {(odd or sorted(counts))[-1]!r}, seem to mark spans, which accuracy would "
            "flatter. Write them as B-PER, I-PER and O; or add --tags plain to score each word by itself."
        )
    if commonest == OUTSIDE and max(map(len, counts)) > 1:
        log.warning(f"{name}: each run of one tag other than O is read as a span. --tags plain scores single words.")
        return True
    if OUTSIDE in counts or all(map(is_span_tag, counts)):
        log.warning(f"The tags of {name} are read as plain tags and scored by accuracy. --tags spans reads spans.")
    return False


def schema(examples: Sequence[Example[Tags]], name: str, layout: Layout) -> Schema:
    counts = Counter(tag for example in examples for tag in example.gold if tag != UNKNOWN)
    tags = label_set(counts, name)
    faults = {"": "a word has no tag. Give it one, such as O"}
    if layout.tags != "plain":
        stacked = (tag for tag in tags if re.fullmatch(r"(O|[BIESLU]-.+)[|+;]([BIESLU]-.+|O)", tag))
        faults |= {
            tag: f"the tag {tag!r} has several layers of spans, and a tagger learns one. Keep one" for tag in stacked
        }
    for tag in (tag for tag in faults if tag in counts):
        raise next(example.place for example in examples if tag in example.gold).error(f"{faults[tag]}.")
    if layout.tags == "plain" or (layout.tags == "auto" and not _marks_spans(examples, counts, name)):
        plain: Schema = {"scheme": None, "labels": tags}
        return {**plain, "residues": True} if are_residues(example.texts[0] for example in examples) else plain
    joiner = max("-_", key=[tag[1:2] for tag in tags].count)
    has_prefixes = all(map(is_span_tag, tags)) and (are_span_tags(tags) or "B" in tags)
    golds = [[OUTSIDE if tag == UNKNOWN else tag for tag in example.gold] for example in examples]
    scheme = scheme_of(golds, joiner) if has_prefixes else "IO"
    spans = [spans_of(example.gold, scheme) for example in examples]
    with Tally() as tally:
        odd = (
            e
            for e, found in zip(examples, spans, strict=True)
            if UNKNOWN not in e.gold and tags_of(found, e.size, scheme, joiner) != list(e.gold)
        )
        tally.add(f"sentences that stray from {scheme}, read by the CoNLL rules", *(e.place for e in odd))
    kinds = label_set((span.label for found in spans for span in found), name, 1, MAX_SPAN_LABELS)
    return {"scheme": scheme, "joiner": joiner, "labels": kinds, "crf": len(kinds) <= MAX_CRF_LABELS}


def predicted_spans(tagged: Tagged | None, gold: Tags, schema: Schema) -> list[Span]:
    """Without those on words whose `gold` is not known. In IO, two neighbours of one kind are one span."""
    spans = spans_of(tags := tagged.tags if tagged else [])
    spans = spans_of(tags_of(spans, len(tags), "IO"), "IO") if schema["scheme"] == "IO" else spans
    return [span for span in spans if UNKNOWN not in gold[span.start : span.end]]


def annotate(example: Example[Tags], tagged: Tagged | None, schema: Schema) -> list[Document]:
    tags, probabilities, _ = tagged = tagged or Tagged([], np.zeros(0), np.zeros(0))
    document = replace(example.documents[0], tags=tags, confidences=probabilities.tolist())
    if not (scheme := schema["scheme"]):
        return [document]
    spans = {span: tagged.probability_of(span) for span in predicted_spans(tagged, example.gold, schema)}
    return [replace(document, tags=tags_of(spans, len(tags), scheme, schema["joiner"]), spans=spans)]
