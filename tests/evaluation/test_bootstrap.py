"""Intervals and the paired test, in simulation."""

import numpy as np
import pytest
from scipy import stats

from elmo_cli.documents.document import Document, Place
from elmo_cli.evaluation import bootstrap
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example


def test_the_interval_covers_the_truth_and_the_paired_test_keeps_its_level(monkeypatch):
    """Documents differ in difficulty, so their sentences are not independent. The true accuracy is 70."""
    examples = [Example([Document("x", group=str(n // 5), place=Place("f", str(n)))], "") for n in range(500)]
    units, generator, covered, rejected = bootstrap.units_of(examples), np.random.default_rng(0), 0, 0
    samples = np.array([weights for (weights,) in bootstrap.resamples(units)])
    assert (samples[:, ::5] == samples[:, 4::5]).all()
    monkeypatch.setattr(bootstrap, "resamples", lambda *sides: ([weights] * len(sides) for weights in samples))  # once

    def system():
        right = generator.random(500) < generator.beta(1.4, 0.6, 100).repeat(5)
        scores = iter(np.einsum("sn,n->s", samples, right / 5).tolist())  # @ would start threads
        return metrics.Score("accuracy", 100 * right.mean(), {}, {}, of_sample=lambda _weights: next(scores))

    for _ in range(1000):
        low, high = bootstrap.interval(system(), units)
        covered += low <= 70 <= high
        rejected += bootstrap.paired_test(system(), system(), units, units)["p_value"] < 0.05
    assert 930 <= covered <= 970 and 30 <= rejected <= 70


def test_folds_of_one_example_have_the_interval_of_the_whole():
    scores = [metrics.accuracy(["a"], ["a" if n < 16 else "b"]) for n in range(20)]
    assert bootstrap.interval_of_mean(scores, [[n] for n in range(20)]) == pytest.approx(
        5 * stats.binom.ppf([0.025, 0.975], 20, 0.8), abs=5
    )


@pytest.mark.parametrize(("right", "count"), [(29, 30), (30, 30), (100, 100), (0, 12)])
def test_an_accuracy_from_few_examples_has_at_least_wilsons_interval(right, count):
    score = metrics.accuracy(["a"] * count, ["a"] * right + ["b"] * (count - right))
    wilson = stats.binomtest(right, count).proportion_ci(method="wilson")
    expected = [100 * wilson.low, 100 if right else 100 * wilson.high]
    assert bootstrap.interval(score, range(count)) == pytest.approx(expected, abs=0.01)
