"""Spans as tags, in each scheme."""

import itertools
import random

import pytest

from elmo_cli.documents.document import Span
from elmo_cli.documents.tags import scheme_of, spans_of, tags_of


@pytest.mark.parametrize(
    "tags", ["I-MISC B-MISC I-MISC", "B-MISC B-MISC I-MISC", "S-MISC B-MISC E-MISC", "U-MISC B-MISC L-MISC"]
)
def test_every_scheme_gives_the_same_spans(tags):
    assert spans_of(tags.split()) == [(0, 1, "MISC"), (1, 3, "MISC")]
    assert spans_of(["I-PER", "I-LOC"]) == [(0, 1, "PER"), (1, 2, "LOC")]


@pytest.mark.parametrize("scheme", ["IOB1", "BIO", "BIOES", "BILOU", "BMES"])
def test_schemes_round_trip_and_are_recognised(scheme):
    chance, written = random.Random(0), []
    for _ in range(100):
        edges = sorted({0, *chance.sample(range(13), 6), 12})
        spans = [Span(a, b, chance.choice("XY")) for a, b in itertools.pairwise(edges) if chance.random() < 0.7]
        written.append(tags_of(spans, 12, scheme))
        assert spans_of(written[-1]) == spans
    assert scheme_of(written) == scheme
