"""A tag for each word, in a chain: its schema, its targets, and decoding. Spans are learned in BIOES."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.document import Document, Span
from elmo_cli.documents.tags import OUTSIDE, UNKNOWN, Scheme, legal_links, span_starts, tag_set
from elmo_cli.kernels import paths
from elmo_cli.tasks.arrays import Arrays, cut
from elmo_cli.tasks.kind import Schema

MAX_SPAN_LABELS = 500
MAX_CRF_LABELS = 64  # kinds of span; a CRF's work grows with the square of their number

_MAX_ARTICLE_WORDS = 5000


class ChainSchema(Schema, kw_only=True):
    scheme: Scheme | None  # of the training file; None for plain tags
    crf: bool = True  # whether transitions between span tags are learned

    def __post_init__(self) -> None:
        if self.scheme and len(self.labels) > MAX_SPAN_LABELS:
            raise ValueError("it has too many kinds of span")

    @cached_property
    def tags(self) -> list[str]:
        return tag_set(self.labels, "BIOES") if self.scheme else self.labels

    @cached_property
    def tag_ids(self) -> dict[str, int]:
        return {tag: index for index, tag in enumerate(self.tags)}

    def legal_links(self) -> np.ndarray:
        return legal_links(self.tags)


class Tagged(NamedTuple):
    tags: list[str]
    probabilities: np.ndarray  # (words,): the marginal probability of each tag
    follows: np.ndarray  # (words,): the probability of each tag, given the previous tag

    def probability_of(self, span: Span) -> float:
        return float(self.probabilities[span.start] * self.follows[span.start + 1 : span.end].prod())


def with_articles(sentences: Iterable[Document]) -> Iterator[tuple[Document, Sequence[Document]]]:
    """Each with the sentences of its article, or none if it stands alone. A long article comes in parts."""
    article, words = list[Document](), 0
    for sentence in sentences:
        if article and (not sentence.group or sentence.group != article[0].group or words >= _MAX_ARTICLE_WORDS):
            yield from ((member, article if article[1:] else ()) for member in article)
            article, words = [], 0
        article.append(sentence)
        words += len(sentence.words) + 1
    yield from ((member, article if article[1:] else ()) for member in article)


def _allowed(tags: Sequence[str], schema: ChainSchema) -> np.ndarray:
    """(words, K): what each word's tag may be. A span may run on into a word whose tag is not known."""
    allowed = np.zeros((len(tags), len(schema.tags)), bool)
    for index, tag in enumerate(tags):
        if tag == UNKNOWN:
            allowed[index] = True
        elif schema.scheme and tag != OUTSIDE and UNKNOWN in tags[max(index - 1, 0) : index + 2]:
            allowed[index, [schema.tag_ids[prefix + tag[1:]] for prefix in "BIES"]] = True
        else:
            allowed[index, schema.tag_ids[tag]] = True
    return allowed


def chain_targets(sentences: Sequence[Sequence[str]], schema: ChainSchema) -> Arrays:
    """The id of each word's tag; or, if some are not known, the tags that are `allowed` for each."""
    if any(UNKNOWN in tags for tags in sentences):
        return {"allowed": np.concatenate([_allowed(tags, schema) for tags in sentences])}
    return {"tags": np.array([schema.tag_ids[tag] for tags in sentences for tag in tags])}


def decode_chain(scores: Arrays, lengths: np.ndarray, schema: ChainSchema) -> list[Tagged]:
    if "links" in scores:
        path, probabilities, follows = paths.decode(scores["logits"], scores["links"], lengths, scores["threshold"])
    else:
        if schema.scheme:
            path = paths.best_legal_paths(scores["logits"], *span_starts(schema.tags), lengths)
        else:
            path = scores["probabilities"].argmax(1)
        probabilities = follows = scores["probabilities"][np.arange(len(path)), path]
    columns = [schema.tags[index] for index in path], probabilities, follows
    return [Tagged(*row) for row in zip(*(cut(column, lengths) for column in columns), strict=True)]
