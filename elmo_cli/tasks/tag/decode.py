"""From the best chain of tags to tags and spans in the scheme of the training file."""

from collections.abc import Sequence

import numpy as np

from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document, Span
from elmo_cli.documents.tags import UNKNOWN, spans_of, tags_of
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Rescore
from elmo_cli.tasks.parts.tagging import Tagged, decode_chain
from elmo_cli.tasks.tag.data import Tags, TagSchema


def decode(examples: Sequence[Example[Tags]], scores: Arrays, schema: TagSchema, rescore: Rescore) -> list[Tagged]:
    return decode_chain(scores, text_lengths(examples), schema)


def predicted_spans(tagged: Tagged | None, gold: Tags, schema: TagSchema) -> list[Span]:
    """Without those on words whose `gold` is not known. In IO, two neighbours of one kind are one span."""
    tags = tagged.tags if tagged else []
    spans = spans_of(tags)
    spans = spans_of(tags_of(spans, len(tags), "IO"), "IO") if schema.scheme == "IO" else spans
    return [span for span in spans if UNKNOWN not in gold[span.start : span.end]]


def annotate(example: Example[Tags], prediction: Tagged | None, schema: TagSchema) -> list[Document]:
    tagged = prediction or Tagged([], np.zeros(0), np.zeros(0))
    tags, spans = tagged.tags, None
    if schema.scheme:
        spans = {span: tagged.probability_of(span) for span in predicted_spans(tagged, example.gold, schema)}
        tags = tags_of(spans, len(tags), schema.scheme, schema.joiner)
    return [TAGS.put(example.documents[0], tags, confidences=tagged.probabilities.tolist(), spans=spans)]
