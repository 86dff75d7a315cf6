"""Variants of one sequence, which are read as their mutations, and a tag for each residue."""

import itertools
import random

import pytest

from elmo_cli import Task
from elmo_cli.documents.document import from_words
from elmo_cli.tasks.regress.mutations import consensus_of, mutations

WILD = "MQYKLILNGKTLKGETTTEAVDAATAEKVF"


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        (WILD, []),
        ("W" + WILD[1:-1] + "A", [(0, "W", 0), (29, "A", 29)]),
        (WILD[:2] + WILD[3:-1] + "A", [(2, "-", 1), (29, "A", 28)]),
        (WILD[:3] + "WC" + WILD[3:], [(2, "w", 3), (2, "c", 4)]),
        (WILD[1:], [(0, "-", 0)]),
        ("MW", [(1, "W", 1), *((site, "-", 1) for site in range(2, 30))]),
    ],
)
def test_substitutions_insertions_and_deletions_have_their_sites(variant, expected):
    assert list(mutations(WILD, variant)) == expected


def test_only_sequences_that_are_alike_have_a_consensus():
    chance = random.Random(0)
    variants = [WILD[:n] + "W" + WILD[n + 1 :] for n in range(30)] + [WILD[1:], "ACD"]
    others = [chance.sample(WILD, 30) for _ in range(30)], [WILD, WILD[::-1]] * 200, [["I", "ran"]] * 9
    found = [consensus_of(list(map(from_words, texts))) for texts in (variants, [WILD.lower() + "*"], *others)]
    assert found == [WILD, WILD, None, None, None]


def test_the_same_residue_has_another_effect_at_each_site_in_combinations_never_seen(model, tmp_path, caplog):
    effects = {3: 2, 9: -1, 14: 0.5, 15: -2, 20: 1, 24: 3, 27: -3, 28: 0}

    def rows(*counts):
        return [
            {
                "sequence": "".join("W" if n in sites else residue for n, residue in enumerate(WILD)),
                "value": sum(map(effects.get, sites)),
            }
            for count in counts
            for sites in itertools.combinations(effects, count)
        ]

    train = [{"sequence": WILD.lower(), "value": 0}, *rows(1, 2)]
    Task.fit(model, train, task="regress", out=tmp_path / "t", epochs=25, hidden=32, document_context=True)
    task = Task.load(tmp_path / "t")
    assert task.evaluate(rows(3))["pearson"] > 95
    assert not task.fitted.network.head.scorer.mutations[0].any()  # the row of all that were never seen
    odd = task.predict([WILD.lower(), WILD, "", "é 中", WILD * 3])
    assert odd[1]["value"] == pytest.approx(0, abs=0.7) and [own["value"] is None for own in odd] == [0, 0, 1, 0, 0]
    assert "predictions are guesses: 2." in caplog.text
