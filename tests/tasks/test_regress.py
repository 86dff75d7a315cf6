"""A number for a text, for a pair, or for variants of one sequence, which are read as their mutations."""

import itertools
import random

import numpy as np
import pytest
from helpers.labelled import SMALL, as_csv, clauses
from scipy import stats
from sklearn.metrics import root_mean_squared_error

from elmo_cli import Task
from elmo_cli.documents.document import Document, from_words
from elmo_cli.tasks import regress
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.regress.data import ValueSchema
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
    assert odd[1]["value"] == pytest.approx(0, abs=0.7) and [row["value"] is None for row in odd] == [0, 0, 1, 0, 0]
    assert "predictions are guesses: 2." in caplog.text


def test_numbers_are_scored_as_by_scipy_with_ties_and_repeats():
    generator = np.random.default_rng(0)
    gold = generator.integers(5, size=80).astype(float)
    found, repeats = (gold + generator.normal(size=80)).round(), generator.integers(3, size=80)
    examples, schema = [Example([Document("x")], value) for value in gold], ValueSchema(mean=0, spread=1)
    score = regress.KIND.score(examples, found.tolist(), schema)
    expected = (
        100 * stats.spearmanr(gold, found)[0],
        100 * stats.pearsonr(gold, found)[0],
        root_mean_squared_error(gold, found),
    )
    assert (score.score, score.others["pearson"], score.others["rmse"]) == pytest.approx(expected)
    assert score.of_sample(repeats) == pytest.approx(
        100 * stats.spearmanr(gold.repeat(repeats), found.repeat(repeats))[0]
    )
    assert regress.KIND.score(examples, [0.1] * 80, schema).score == 0


def test_a_number_is_learned_for_a_pair(elmo, write, tmp_path):
    rows = [
        (f"The {a} {verb}", f"The {a if n % 2 else b} rests", str(1000 + n % 2))
        for n, (a, verb, b) in enumerate(clauses(80, 0))
    ]
    path = write("pairs.csv", as_csv(rows, "sentence_A,sentence_B,similarity"))
    assert (
        elmo(
            "fit",
            "none",
            path,
            "--task",
            "regress",
            "--baseline",
            "-o",
            tmp_path / "t",
            "--epochs",
            8,
            *SMALL,
            "--json",
        ).json["rmse"]
        < 0.2
    )
    same, other = Task.load(tmp_path / "t").predict(
        [("The cat sees", "The cat rests"), ("The cat sees", "The dog rests")]
    )
    assert (same["value"], other["value"]) == pytest.approx((1001, 1000), abs=0.3)
    chosen = Task.load(tmp_path / "t").suggest([("The cat sees", "The cat rests"), "New words\tMore"], count=1)
    assert [(row["text_a"], row["text_b"]) for row in chosen["predictions"]] == [("New words", "More")]
    taught = Task.fit(
        "none", path, task="regress", baseline=True, out=tmp_path / "u", epochs=0.1, unlabelled=[("A cat", "A dog")]
    )
    assert taught.predict([("A cat", "A dog")])[0]["value"] == pytest.approx(1000.5, abs=1)


def test_sequences_get_their_values_from_a_table_by_id(elmo, write, tmp_path):
    chance = random.Random(0)
    sequences = ["".join(chance.sample("W" * (n % 6) + "ACDE" * 6, 24 + n % 6)) for n in range(70)]
    fasta = write("a.fasta", "".join(f">s{n} note\n{sequence}\n" for n, sequence in enumerate(sequences)))
    table = write("a.csv", "name,fitness\n" + "".join(f"s{n},{n % 6}\n" for n in reversed(range(1, 70))))
    run = elmo(
        "fit",
        "none",
        fasta,
        table,
        "--task",
        "regress",
        "--baseline",
        "-o",
        tmp_path / "t",
        "--epochs",
        10,
        *SMALL,
        "--json",
    )
    assert "examples with no label, left out: 1" in run.err and run.json["score"] > 80
    assert elmo("eval", tmp_path / "t", fasta, table, "--json").json["pearson"] > 80
    assert elmo("predict", tmp_path / "t", fasta, "--json").json["predictions"][5]["id"] == "s5"
