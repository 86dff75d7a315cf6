"""An example is a passage with a few of its questions, and the target is their answers."""

import bisect
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.arrays import Arrays, cut, starts_of
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.parts.matching import MATCHES, word_codes
from elmo_cli.tasks.settings import Settings

_QUESTIONS_PER_EXAMPLE = 5  # they share one encoding of their passage
_WINDOWS = (2, 5, 12)  # words on each side, over which matches with the question are summed
CLUES = MATCHES + 4 + 2 * len(_WINDOWS)


class AnswersSchema(Schema, kw_only=True):
    longest: Annotated[int, Meta(gt=0, le=1_000_000)]  # answer, in words
    may_abstain: bool  # whether a question can have no answer


class Answers(NamedTuple):
    """The gold answers to one question; empty if it is unanswerable."""

    texts: list[str]
    spans: list[tuple[int, int]]  # the first and last word of each answer that is found in the passage


Golds = Sequence[Answers]  # one for each question


def _located(passage: Document, tally: Tally) -> Answers:
    starts, ends = zip(*passage.offsets(), strict=True) if passage.words else ((), ())
    given, spans = [answer for answer in ANSWERS.of(passage) or () if answer.text.strip()], []
    for text, start in given:
        if start is None or start < 0 or not passage.text.startswith(text, start):
            found = [match.start() for match in re.finditer(re.escape(text), passage.text)]
            if not found:
                tally.add("answers that are not in their passage, scored but not learned from", passage.place)
                continue
            if start is not None or found[1:]:
                tally.add(
                    "answers that are not at their answer_start, taken from the nearest place that has them",
                    passage.place,
                )
            start = found[int(np.abs(np.array(found) - min(start or 0, len(passage.text))).argmin())]
        spans.append((bisect.bisect_right(ends, start), bisect.bisect_left(starts, start + len(text)) - 1))
    return Answers([answer.text for answer in given], sorted(set(spans)))


def examples(documents: Iterable[Document]) -> Iterator[Example[Golds]]:
    def shared(document: Document) -> tuple[tuple[str, ...], str, bool, bool]:
        has_question = bool(document.second and document.second.words)
        return document.words, document.text, ANSWERS.of(document) is not None, has_question

    with Tally() as tally:
        for (words, _, is_labelled, has_question), group in groupby(documents, shared):
            while questions := list(islice(group, _QUESTIONS_PER_EXAMPLE if words and has_question else 1)):
                yield Example(questions, [_located(question, tally) for question in questions], is_labelled)


def schema(examples: Sequence[Example[Golds]], name: str, layout: Layout) -> AnswersSchema:
    """The longest answer that can be predicted is the 99th percentile of the training answers, or 15 words."""
    answers = [answers for example in examples for answers in example.gold]
    lengths = [last - first + 1 for gold in answers for first, last in gold.spans]
    if not lengths:
        raise ElmoError(f"{name} has no answer that is in its passage, so there is nothing to learn. Check the file.")
    return AnswersSchema(
        longest=max(int(np.percentile(lengths, 99)), 15), may_abstain=any(not gold.texts for gold in answers)
    )


def _clues(passage: Document, codes: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Overlap with the question, around each word: (questions, words, CLUES) from (questions, words, MATCHES).

    A match is weighted by the inverse of the word's count in the passage.
    """
    _, kinds, counts = np.unique(codes[:, -1], return_inverse=True, return_counts=True)
    rarity, length = 1 / counts[kinds], len(kinds)
    weight = matches[:, :, -1] * rarity * np.array([word[:1].isalnum() for word in passage.words])
    weight /= weight.sum(1, keepdims=True) + 1
    sums, positions = np.pad(weight.cumsum(1), ((0, 0), (1, 0))), np.arange(length)
    sentences = np.array(passage.sentence_lengths())
    overlap = np.repeat(np.add.reduceat(weight, starts_of(sentences), 1), sentences, 1)
    before = (sums[:, positions] - sums[:, np.maximum(positions - reach, 0)] for reach in _WINDOWS)
    after = (sums[:, np.minimum(positions + 1 + reach, length)] - sums[:, positions + 1] for reach in _WINDOWS)
    best = overlap / (overlap.max(1, keepdims=True) + 1e-6)
    clues = [np.broadcast_to(rarity, weight.shape), best, *(3 * clue for clue in (weight, overlap, *before, *after))]
    return np.concatenate([matches, np.stack(clues, 2)], 2).astype(np.float32)


def features(examples: Sequence[Example[Golds]], schema: AnswersSchema, settings: Settings) -> Arrays:
    """The number of each passage's `questions`, and `clues` for each word of the passage, once for each question."""
    lengths, codes = text_lengths(examples), word_codes([text for example in examples for text in example.texts])
    by_text, clues = iter(cut(codes, lengths)), []
    for example in examples:
        passage, *questions = islice(by_text, len(example.texts))
        # Offsets keep the kinds of match apart, so that one search finds them all.
        kinds = np.arange(MATCHES) * len(codes)
        matches = np.array([np.isin(passage + kinds, question + kinds) for question in questions], np.float32)
        clues.append(_clues(example.texts[0], passage, matches).reshape(-1, CLUES))
    counts = np.array([len(example.texts) - 1 for example in examples])
    return {"lengths": lengths, "codes": codes, "questions": counts, "clues": np.concatenate(clues)}


def targets(examples: Sequence[Example[Golds]], schema: AnswersSchema) -> Arrays:
    """The `counts` of each question's gold answers, and the `ends` of each, counted from 1. No answer is at 0."""
    golds = [answers.spans if answers.texts else [(-1, -1)] for example in examples for answers in example.gold]
    return {
        "counts": np.array(list(map(len, golds))),
        "ends": np.array([span for spans in golds for span in spans]) + 1,
    }
