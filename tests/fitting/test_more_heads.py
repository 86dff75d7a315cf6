"""What a classifier does with minutes to spare and no raw text."""

import numpy as np
import pytest
from helpers import labelled

from elmo_cli import Task
from elmo_cli.errors import Interrupted

SMALL = {"hidden": 8, "projection": 16, "word_size": 8}


@pytest.fixture
def fit(model, write, tmp_path):
    train, vectors = write("a.csv", labelled.as_csv(labelled.classified(12))), write("v", f"the{' 1' * 8}\n")
    usual = SMALL | {"task": "classify", "epochs": 2, "vectors": vectors}
    return lambda name, **options: Task.fit(model, train, out=tmp_path / name, **usual | options)


def probabilities(task):
    return [list(record["probabilities"].values()) for record in task.predict(["the cat rests", "a dog"])]


def test_the_probabilities_are_the_mean_of_five_seeds_and_a_resumed_fit_has_the_same(fit, watcher, monkeypatch):
    monkeypatch.setattr(
        "elmo_cli.tasks.pipeline.calibrated", lambda document, *_: document
    )  # each fit has a curve of its own
    monkeypatch.setattr("elmo_cli.fitting.fit.with_best_share", lambda task, *_: task.schema)  # and a share
    alone = [probabilities(fit(str(seed), seed=seed)) for seed in range(0, 5000, 1000)]
    assert np.ptp(alone, 0).min() > 0.01
    averaged = probabilities(fit("whole", minutes=60))
    np.testing.assert_allclose(averaged, np.mean(alone, 0), atol=1e-4)
    watcher.stop("Head 3")
    with pytest.raises(Interrupted):
        fit("broken", minutes=60)
    assert probabilities(fit("broken", minutes=60, resume=True)) == averaged


def test_several_heads_and_folds_resume_in_a_fold(fit, watcher):
    options = {"minutes": 60, "folds": 2, "epochs": 1, "batch_size": 2}
    whole = fit("whole", **options)
    watcher.stop("Fold 2", 1)
    with pytest.raises(Interrupted):
        fit("broken", **options)
    resumed = fit("broken", resume=True, **options)
    assert probabilities(resumed) == probabilities(whole) and resumed.summary["folds"] == whole.summary["folds"]


def test_there_are_only_as_many_heads_as_there_is_time_for(fit, watcher):
    watcher.step_seconds = 1.25  # so a head takes 25 seconds
    assert len(fit("task", minutes=1, epochs=10).fitted.networks) == 2 and not watcher.has_said("Head 3")
