"""Semantic roles: what decoding allows, and their score."""

import random
from functools import partial

import numpy as np
import pytest
import seqeval.metrics
import torch

from elmo_cli.documents.annotations.frames import Frame
from elmo_cli.documents.document import Span, from_words
from elmo_cli.documents.tags import spans_of
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import srl
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.layers import Context, as_arrays, rescore
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.srl.data import RolesSchema
from elmo_cli.tasks.srl.decode import Roles
from elmo_cli.tasks.srl.head import RoleTagger


@torch.no_grad()
def test_a_predicate_is_outside_its_arguments():
    schema, backend = RolesSchema(labels=["A0"]), Backend()
    head = RoleTagger(4, schema, Settings(head="linear"))
    head.output.weight.zero_()
    head.output.bias.copy_(torch.tensor([{"O": 0.0, "B-A0": 5, "I-A0": 9}[tag] for tag in schema.tags]))
    example = Example([from_words("abcde")], [Frame(Span(2, 3, "V"), [])])
    scores = as_arrays(head(torch.zeros(5, 4), {"lengths": np.array([5])}, Context(backend)))
    (roles,) = srl.KIND.decode([example], scores, schema, partial(rescore, head, backend))
    assert roles.frames[0].arguments == [(0, 2, "A0"), (3, 5, "A0")]


def roles_score(gold, found):
    def frames(arguments):
        return [Frame(Span(0, 1, "V"), [Span(*argument) for argument in arguments])]

    return srl.KIND.score([Example([], frames(g)) for g in gold], [Roles(frames(f), [0]) for f in found], RolesSchema())


def test_roles_by_hand():
    """A continued argument counts once and must be right in all its parts; the verb's parts do not count."""
    gold = [(1, 2, "A1"), (2, 3, "C-V"), (3, 4, "A0"), (4, 6, "C-A1"), (6, 7, "R-A0")]
    score = roles_score([gold], [[(1, 2, "A1"), (3, 4, "A0"), (6, 7, "R-A0"), (7, 8, "A2")]])
    assert (score.others["precision"], score.others["recall"]) == pytest.approx((50, 200 / 3))
    assert roles_score([gold], [gold]).score == 100 and score.others["predicate_f1"] == 100


def test_roles_without_continuations_are_scored_as_seqeval_does():
    chance = random.Random(0)
    tags = ["O", "B-A0", "I-A0", "B-A1", "I-A1", "B-R-A0"]
    gold, found = ([["O", *chance.choices(tags, k=6)] for _ in range(300)] for _ in range(2))
    score = roles_score(map(spans_of, gold), map(spans_of, found))
    assert score.score == pytest.approx(100 * seqeval.metrics.f1_score(gold, found))
