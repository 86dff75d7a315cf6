"""Exact match and F1 of words, as SQuAD's own scorer computes them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from elmo_cli.documents.annotations.answers import ANSWERS, normal_words
from elmo_cli.tasks import metrics
from elmo_cli.tasks.arrays import cut
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.qa.data import AnswersSchema, Golds
from elmo_cli.tasks.qa.decode import Choice, annotate


def agreement(answer: str, golds: Sequence[str]) -> tuple[float, float]:
    """The best exact match and F1 over `golds`, which is empty for an unanswerable question."""
    predicted, others = normal_words(answer), [words for gold in golds if (words := normal_words(gold))] or [[]]

    def f1(other: list[str]) -> float:
        shared = (Counter(predicted) & Counter(other)).total()
        return 2 * shared / (len(predicted) + len(other)) if predicted and other else float(predicted == other)

    return 100.0 if predicted in others else 0.0, 100 * max(map(f1, others))


def score(
    examples: Sequence[Example[Golds]], predictions: Sequence[list[Choice] | None], schema: AnswersSchema
) -> metrics.Score:
    each = [
        agreement("".join(answer.text for answer in ANSWERS.of(document) or ()), gold.texts)
        for example, choices in zip(examples, predictions, strict=True)
        for document, gold in zip(annotate(example, choices, schema), example.gold, strict=True)
    ]
    exact, f1 = np.mean(each, 0).tolist()
    sizes = [len(example.gold) for example in examples]
    of_sample = metrics.ratio([sum(f1 for _, f1 in part) / 100 for part in cut(each, sizes)], sizes)
    return metrics.Score("f1", f1, {"exact_match": exact, "f1": f1, "questions": len(each)}, {}, of_sample=of_sample)
