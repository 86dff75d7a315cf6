"""An example is a passage with a few of its questions, and the target is their answers."""

import bisect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.document import Answer, Document, Tally
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema

_QUESTIONS_PER_EXAMPLE = 5  # they share one encoding of their passage


class Answers(NamedTuple):
    """The gold answers to one question; empty if it is unanswerable."""

    texts: list[str]
    spans: list[tuple[int, int]]  # the first and last word of each answer that is found in the passage


class Choice(NamedTuple):
    """A predicted answer, in words."""

    start: int
    end: int  # one past its last word; equal to `start` for no answer
    confidence: float


Golds = Sequence[Answers]  # one for each question


def _located(passage: Document, tally: Tally) -> Answers:
    starts, ends = zip(*passage.offsets(), strict=True) if passage.words else ((), ())
    given, spans = [answer for answer in passage.answers or () if answer.text.strip()], []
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
        return document.words, document.text, document.answers is not None, has_question

    with Tally() as tally:
        for (words, _, is_labelled, has_question), group in groupby(documents, shared):
            while questions := list(islice(group, _QUESTIONS_PER_EXAMPLE if words and has_question else 1)):
                yield Example(questions, [_located(question, tally) for question in questions], is_labelled)


def schema(examples: Sequence[Example[Golds]], name: str, _layout: Layout) -> Schema:
    """The longest answer that can be predicted is the 99th percentile of the training answers, or 15 words."""
    answers = [answers for example in examples for answers in example.gold]
    lengths = [last - first + 1 for gold in answers for first, last in gold.spans]
    if not lengths:
        raise ElmoError(f"{name} has no answer that is in its passage, so there is nothing to learn. Check the file.")
    return {"longest": max(int(np.percentile(lengths, 99)), 15), "may_abstain": any(not gold.texts for gold in answers)}


def annotate(example: Example[Golds], choices: list[Choice] | None, _schema: Schema) -> list[Document]:
    text, offsets, documents = example.documents[0].text, example.documents[0].offsets(), []
    for document, (start, end, confidence) in zip(example.documents, choices or [Choice(0, 0, 0.0)], strict=True):
        answers = [Answer(text[offsets[start][0] : offsets[end - 1][1]], offsets[start][0])] if end > start else []
        documents.append(replace(document, answers=answers, confidences=[confidence]))
    return documents
