"""The scores that tasks share, against scikit-learn's."""

import random

import numpy as np
import pytest
import sklearn.metrics

from elmo_cli.tasks import metrics


def test_accuracy_and_macro_f1_equal_scikit_learn():
    chance = random.Random(0)
    gold, found = chance.choices("abcd", [9, 5, 2, 1], k=200), chance.choices("abce", k=200)
    score = metrics.accuracy(gold, found)
    assert score.score == pytest.approx(100 * sklearn.metrics.accuracy_score(gold, found))
    assert score.others["macro_f1"] == pytest.approx(100 * sklearn.metrics.f1_score(gold, found, average="macro"))
    expected = np.array(sklearn.metrics.precision_recall_fscore_support(gold, found, zero_division=0)).T * [
        100,
        100,
        100,
        1,
    ]
    np.testing.assert_allclose([list(row.values()) for row in score.labels.values()], expected)
