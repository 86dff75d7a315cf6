"""The constraints that heads put on a prediction, whatever their weights. Expected values are worked by hand."""

import numpy as np
import pytest
import torch

from elmo_cli.documents.annotations.answers import Answer
from elmo_cli.documents.annotations.frames import Frame
from elmo_cli.documents.document import Document, Span, from_words
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import qa, srl
from elmo_cli.tasks.coref.head import _pruned
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.settings import Settings

LINEAR = Settings(head="linear")


def test_an_answer_that_touches_its_neighbours_has_only_its_own_words():
    passage = Document(
        "a (b c).",
        ("a", "(", "b", "c", ")", "."),
        second=from_words(["?"]),
        annotations={"answers": [Answer("b c", 3)]},
    )
    (example,) = qa.KIND.examples([passage])
    assert example.gold[0].spans == [(2, 3)]


@pytest.mark.parametrize(("longest", "answer"), [(2, (0, 2, 0.7 * 0.2)), (3, (0, 3, 0.7 * 0.6))])
def test_an_answer_is_no_longer_than_the_limit(longest, answer):
    head = qa.KIND.head(4, {"longest": longest, "may_abstain": True}, LINEAR)
    starts, ends = [0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.2, 0.6]  # no answer, and then three words
    assert head._best(np.log([starts, ends])) == pytest.approx(answer)


@torch.no_grad()
def test_a_predicate_is_outside_its_arguments():
    head = srl.KIND.head(4, {"labels": ["A0"]}, LINEAR)
    head.output.weight.zero_()
    head.output.bias.copy_(torch.tensor([{"O": 0.0, "B-A0": 5, "I-A0": 9}[tag] for tag in head._tags]))
    example = Example([from_words("abcde")], [Frame(Span(2, 3, "V"), [])])
    (roles,) = head.predict(torch.zeros(5, 4), [example], Context(Backend()))
    assert roles.frames[0].arguments == [(0, 2, "A0"), (3, 5, "A0")]


@pytest.mark.parametrize(("kept", "chosen"), [((), [0, 3, 4, 5]), ([(1, 3)], [1, 2, 3, 4])])
def test_mentions_may_nest_and_touch_but_not_cross(kept, chosen):
    spans = np.array([(2, 5), (4, 6), (0, 3), (3, 4), (0, 7), (5, 7)])  # from the best score to the worst
    assert _pruned(spans, np.arange(6.0, 0, -1), 10, kept) == chosen
