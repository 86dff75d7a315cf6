"""Spans as tags, in each scheme."""

import random
from itertools import pairwise

import pytest

from elmo_cli.documents.document import Span
from elmo_cli.documents.tags import scheme_of, spans_of, tags_of


@pytest.mark.parametrize(
    "tags", ["I-MISC B-MISC I-MISC", "B-MISC B-MISC I-MISC", "S-MISC B-MISC E-MISC", "U-MISC B-MISC L-MISC"]
)
def test_every_scheme_gives_the_same_spans(tags):
    assert spans_of(tags.split()) == [(0, 1, "MISC"), (1, 3, "MISC")]
    assert spans_of(["I-PER", "I-LOC"]) == [(0, 1, "PER"), (1, 2, "LOC")]


@pytest.mark.parametrize("joiner", "-_")
@pytest.mark.parametrize("scheme", ["IOB1", "BIO", "BIOES", "BILOU", "BMES"])
def test_tag_schemes_give_any_spans_back(scheme, joiner):
    chance, sequences = random.Random(0), []
    for _ in range(300):
        cuts = sorted({0, 9, *chance.sample(range(9), chance.randint(0, 8))})
        spans = [Span(a, b, chance.choice(["X", "B-Y"])) for a, b in pairwise(cuts) if chance.random() < 0.7]
        sequences.append(tags_of(spans, 9, scheme, joiner))
        assert spans_of(sequences[-1]) == spans
    assert scheme_of(sequences, joiner) == scheme
