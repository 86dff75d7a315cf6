"""The likeliest span of the passage for each question, or no answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.annotations.answers import ANSWERS, Answer
from elmo_cli.documents.document import Document
from elmo_cli.tasks.arrays import NEVER, Arrays, cut
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Rescore
from elmo_cli.tasks.qa.data import AnswersSchema, Golds


class Choice(NamedTuple):
    """A predicted answer, in words."""

    start: int
    end: int  # one past its last word; equal to `start` for no answer
    confidence: float


def _best(logs: np.ndarray, longest: int) -> Choice:
    """The likeliest span, or no answer, from one question's log probabilities (2, 1 + words)."""
    longest = min(longest, logs.shape[1] - 1)
    ends = np.lib.stride_tricks.sliding_window_view(
        np.pad(logs[1, 1:], (0, longest - 1), constant_values=NEVER), longest
    )
    spans = logs[0, 1:, None] + ends
    first, more = divmod(int(spans.argmax()), longest)
    if (none := logs[:, 0].sum()) > spans[first, more]:
        return Choice(0, 0, float(np.exp(none)))
    return Choice(first, first + more + 1, float(np.exp(spans[first, more])))


def decode(
    examples: Sequence[Example[Golds]], scores: Arrays, schema: AnswersSchema, rescore: Rescore
) -> list[list[Choice]]:
    by_passage = cut(scores["logs"], (len(example.texts) - 1 for example in examples))
    return [
        [_best(logs[:, : len(example.texts[0].words) + 1], schema.longest) for logs in questions]
        for example, questions in zip(examples, by_passage, strict=True)
    ]


def annotate(example: Example[Golds], prediction: list[Choice] | None, schema: AnswersSchema) -> list[Document]:
    text, offsets, documents = example.documents[0].text, example.documents[0].offsets(), []
    for document, (start, end, confidence) in zip(example.documents, prediction or [Choice(0, 0, 0.0)], strict=True):
        answers = [Answer(text[offsets[start][0] : offsets[end - 1][1]], offsets[start][0])] if end > start else []
        documents.append(ANSWERS.put(document, answers, confidences=[confidence]))
    return documents
