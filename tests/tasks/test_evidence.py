"""Metrics beside scikit-learn's and SciPy's; intervals, the paired test and calibration in simulation."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score, root_mean_squared_error

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document, Place
from elmo_cli.evaluation import bootstrap
from elmo_cli.tasks import calibration, metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.multilabel import score as multilabel
from elmo_cli.tasks.parts.likeliest import at_least
from elmo_cli.tasks.regress import score as regress


def examples_of(golds):
    return [Example([Document("x")], gold) for gold in golds]


def test_several_labels_are_scored_as_by_scikit_learn_and_get_better_thresholds():
    generator, names = np.random.default_rng(0), ["a", "b", "c"]
    gold = generator.random((300, 3)) < [0.5, 0.2, 0.1]
    chances = (gold * 0.3 + generator.random(gold.shape) * 0.4) * [1, 1, 0.4]
    examples, schema = (
        examples_of(np.array(names)[row].tolist() for row in gold),
        {"labels": names, "thresholds": [0.3] * 3},
    )
    found = list(map(at_least, chances))
    score, chosen = multilabel.score(examples, found, schema), chances >= 0.3
    assert score.score == pytest.approx(100 * f1_score(gold, chosen, average="micro"))
    assert score.others["macro_f1"] == pytest.approx(100 * f1_score(gold, chosen, average="macro"))
    weights = generator.integers(3, size=300)
    assert score.of_sample(weights) == pytest.approx(
        100 * f1_score(gold, chosen, average="micro", sample_weight=weights)
    )
    tuned = multilabel.with_thresholds(examples, found, schema)
    assert multilabel.score(examples, found, tuned).others["macro_f1"] > score.others["macro_f1"] + 5


def test_numbers_are_scored_as_by_scipy_with_ties_and_repeats():
    generator = np.random.default_rng(0)
    gold = generator.integers(5, size=80).astype(float)
    found, repeats = (gold + generator.normal(size=80)).round(), generator.integers(3, size=80)
    score = regress.score(examples_of(gold), list(found[:, None]), {"mean": 0})
    expected = (
        100 * stats.spearmanr(gold, found)[0],
        100 * stats.pearsonr(gold, found)[0],
        root_mean_squared_error(gold, found),
    )
    assert (score.score, score.others["pearson"], score.others["rmse"]) == pytest.approx(expected)
    assert score.of_sample(repeats) == pytest.approx(
        100 * stats.spearmanr(gold.repeat(repeats), found.repeat(repeats))[0]
    )
    assert regress.score(examples_of(gold), [np.array([0.1])] * 80, {"mean": 0}).score == 0


def test_the_interval_covers_the_truth_and_the_paired_test_keeps_its_level(monkeypatch):
    """Documents differ in difficulty, so their sentences are not independent. The true accuracy is 70."""
    examples = [Example([Document("x", group=str(n // 5), place=Place("f", str(n)))], "") for n in range(500)]
    units, generator, covered, rejected = bootstrap.units_of(examples), np.random.default_rng(0), 0, 0
    samples = np.array([weights for (weights,) in bootstrap._weights(units)])
    assert (samples[:, ::5] == samples[:, 4::5]).all()
    monkeypatch.setattr(bootstrap, "_weights", lambda *sides: ([weights] * len(sides) for weights in samples))  # once

    def system():
        right = generator.random(500) < generator.beta(1.4, 0.6, 100).repeat(5)
        scores = iter(samples @ right / 5)
        return metrics.Score("accuracy", 100 * right.mean(), {}, {}, of_sample=lambda _weights: next(scores))

    for _ in range(1000):
        low, high = bootstrap.interval(system(), units)
        covered += low <= 70 <= high
        rejected += bootstrap.paired_test(system(), system(), units, units)["p_value"] < 0.05
    assert 930 <= covered <= 970 and 30 <= rejected <= 70


@pytest.mark.parametrize("annotation", [LABEL, LABELS, TAGS])
def test_overconfident_predictions_are_calibrated_and_stay_the_same(annotation):
    generator, schema = np.random.default_rng(0), {"scheme": None, "labels": ["a", "b"]}

    def pair(true_chance):
        gold, sure = "ab"[generator.random() > true_chance], true_chance**3 / (true_chance**3 + (1 - true_chance) ** 3)
        both = {} if annotation == TAGS else {"a": sure, "b": 1 - sure}
        return (
            Document("x", ("x",), annotations={"label": gold, "labels": [gold], "tags": [gold]}),
            Document(
                "x",
                ("x",),
                probabilities=both,
                confidences=[sure],
                annotations={"label": "a", "labels": ["a"], "tags": ["a"]},
            ),
        )

    dev, test = ([pair(float(chance)) for chance in generator.uniform(0.5, 1, 2000)] for _ in range(2))
    schema["calibration"] = calibration.fit_curve(dev, annotation, schema)
    bent = [(gold, calibration.calibrated(found, annotation, schema)) for gold, found in test]
    assert schema["calibration"][0] == pytest.approx(1 / 3, abs=0.06) and {LABEL.of(found) for _, found in bent} == {
        "a"
    }
    assert (
        calibration.calibration_error(bent, annotation, schema)
        < 0.04
        < 0.1
        < calibration.calibration_error(test, annotation, schema)
    )


def test_folds_of_one_example_have_the_interval_of_the_whole():
    scores = [metrics.accuracy(["a"], ["a" if n < 16 else "b"]) for n in range(20)]
    assert bootstrap.interval_of_mean(scores, [[n] for n in range(20)]) == pytest.approx(
        5 * stats.binom.ppf([0.025, 0.975], 20, 0.8), abs=5
    )
