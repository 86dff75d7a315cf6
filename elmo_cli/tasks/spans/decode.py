"""From each level's tags to ranges of characters, trimmed where a span starts or ends inside a word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.document import Document, Range
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.tags import spans_of
from elmo_cli.tasks.arrays import Arrays, starts_of, unprefixed
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Rescore
from elmo_cli.tasks.parts.tagging import decode_chain
from elmo_cli.tasks.spans.data import Ranges, SpansSchema


class Found(NamedTuple):
    ranges: Ranges
    confidences: Sequence[float]  # of each word's tags


def _size_in(word: str, kept: str, from_end: bool) -> int:
    """The code points of `word` that are `kept`, which is in composed Unicode."""
    parts = ((n, word[len(word) - n :] if from_end else word[:n]) for n in range(len(word), 0, -1))
    return next((n for n, part in parts if clean(part) == kept), len(word))


def _decode_level(
    examples: Sequence[Example[Ranges]], scores: Arrays, schema: SpansSchema, rescore: Rescore, level: int
) -> list[Found]:
    texts, lengths = [example.texts[0] for example in examples], text_lengths(examples)
    tagged = decode_chain(unprefixed(level, scores), lengths, schema)
    starts, words = starts_of(lengths), [word for text in texts for word in text.words]
    spans = [(number, span) for number, sentence in enumerate(tagged) for span in spans_of(sentence.tags)]

    def kept(side: int, rows: list[int]) -> list[int]:
        """How many code points of each of these words are in its span."""
        forms = [words[row] for row in rows]
        if side not in schema.trimmers or not rows:
            return list(map(len, forms))
        given = {"states": scores["states"][rows], "level": np.array(level), "side": np.array(side)}
        trimmer = schema.trimmers[side]
        parts = trimmer.decode(forms, rescore("trims", given | trimmer.features(forms))["scripts"])
        return [_size_in(form, part, from_end=side == 0) for form, part in zip(forms, parts, strict=True)]

    firsts = kept(0, [starts[number] + span.start for number, span in spans])
    lasts = kept(1, [starts[number] + span.end - 1 for number, span in spans])
    ranges, offsets = [list[Range]() for _ in texts], {number: texts[number].offsets() for number in dict(spans)}
    for (number, span), first, last in zip(spans, firsts, lasts, strict=True):
        start, end = offsets[number][span.start][1] - first, offsets[number][span.end - 1][0] + last
        start, end = (start, end) if start < end else offsets[number][span.start]
        ranges[number].append(Range(start, end, span.label, tagged[number].probability_of(span)))
    return [Found(found, sentence.probabilities.tolist()) for found, sentence in zip(ranges, tagged, strict=True)]


def _merged(*levels: Found) -> Found:
    """A range that two levels find is one, with the higher confidence."""
    distinct = {span[:3]: span for span in sorted(span for level in levels for span in level.ranges)}
    return Found(list(distinct.values()), np.min([level.confidences for level in levels], 0).tolist())


def decode(examples: Sequence[Example[Ranges]], scores: Arrays, schema: SpansSchema, rescore: Rescore) -> list[Found]:
    return list(map(_merged, *(_decode_level(examples, scores, schema, rescore, n) for n in range(schema.levels))))


def annotate(example: Example[Ranges], prediction: Found | None, schema: SpansSchema) -> list[Document]:
    ranges, confidences = prediction or Found([], [])
    return [RANGES.put(example.documents[0], ranges, confidences=confidences)]
