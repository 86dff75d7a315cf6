"""Extractive answers: their words, their decoding and their score. Expected values are by hand or from torchmetrics."""

import random

import numpy as np
import pytest
from torchmetrics.functional.text import squad

from elmo_cli.documents.annotations.answers import ANSWERS, Answer
from elmo_cli.documents.document import Document, from_words
from elmo_cli.tasks import qa
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.qa.data import AnswersSchema
from elmo_cli.tasks.qa.score import agreement


def test_an_answer_that_touches_its_neighbours_has_only_its_own_words():
    passage = Document("a (b c).", ("a", "(", "b", "c", ")", "."), second=from_words(["?"]))
    (example,) = qa.KIND.examples([ANSWERS.put(passage, [Answer("b c", 3)])])
    assert example.gold[0].spans == [(2, 3)]


@pytest.mark.parametrize(
    ("longest", "starts", "ends", "expected"),
    [
        (2, [0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6], (0, 2, 0.7 * 0.2)),
        (3, [0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6], (0, 3, 0.7 * 0.6)),
        (3, [0.05, 0.05, 0.2, 0.7], [0.05, 0.6, 0.3, 0.05], (1, 2, 0.2 * 0.3)),
        (3, [0.5, 0.3, 0.1, 0.1], [0.4, 0.1, 0.1, 0.4], (0, 0, 0.5 * 0.4)),
    ],
    ids=["within the limit", "at the limit", "never backwards", "no answer"],
)
def test_the_answer_is_the_likeliest_span_that_is_allowed(longest, starts, ends, expected):
    """The probabilities are of no answer, and then of three words."""
    example = Example([Document("a b c", ("a", "b", "c"), second=from_words(["?"]))], ())
    schema = AnswersSchema(longest=longest, may_abstain=True)
    ((choice,),) = qa.KIND.decode([example], {"logs": np.log([[starts, ends]])}, schema, None)
    assert choice == pytest.approx(expected)


def test_answers_are_scored_as_torchmetrics_does():
    chance = random.Random(0)
    words = ["The", "the", "a", "An", "cat", "Cat's", "U.S.", "1,000", "dog", "dog", "(é)", "—", "and-the-cat"]
    for _ in range(300):
        answer, *golds = (" ".join([*chance.choices(words, k=chance.randint(0, 3)), "x"]) for _ in range(3))
        expected = squad({"prediction_text": answer, "id": "0"}, {"answers": {"text": golds}, "id": "0"})
        assert agreement(answer, golds) == pytest.approx((expected["exact_match"].item(), expected["f1"].item()))


def test_answers_by_hand():
    assert agreement("the big Cat!", ["a cat", "big dog"]) == pytest.approx((0, 200 / 3))
    assert agreement("", []) == (100, 100)
    assert agreement("cat", []) == agreement("", ["cat"]) == (0, 0)
