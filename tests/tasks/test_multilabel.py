"""Several labels for a text."""

import numpy as np
import pytest
from helpers.labelled import SMALL, as_jsonl, clauses
from helpers.text import NOUNS
from sklearn.metrics import f1_score

from elmo_cli import Task
from elmo_cli.documents.document import Document
from elmo_cli.tasks import multilabel
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.multilabel.data import LabelsSchema
from elmo_cli.tasks.parts.likeliest import at_least


def test_several_labels_are_scored_as_by_scikit_learn_and_get_better_thresholds():
    generator, names = np.random.default_rng(0), ["a", "b", "c"]
    gold = generator.random((300, 3)) < [0.5, 0.2, 0.1]
    chances = (gold * 0.3 + generator.random(gold.shape) * 0.4) * [1, 1, 0.4]
    examples = [Example([Document("x")], np.array(names)[row].tolist()) for row in gold]
    schema = LabelsSchema(labels=names, shares=[0.5, 0.2, 0.1], thresholds=[0.3] * 3)
    found = list(map(at_least, chances))
    score, chosen = multilabel.KIND.score(examples, found, schema), chances >= 0.3
    assert score.score == pytest.approx(100 * f1_score(gold, chosen, average="micro"))
    assert score.others["macro_f1"] == pytest.approx(100 * f1_score(gold, chosen, average="macro"))
    weights = generator.integers(3, size=300)
    assert score.of_sample(weights) == pytest.approx(
        100 * f1_score(gold, chosen, average="micro", sample_weight=weights)
    )
    tuned = multilabel.KIND.tuned(examples, found, schema)
    assert multilabel.KIND.score(examples, found, tuned).others["macro_f1"] > score.others["macro_f1"] + 5


def test_several_labels_are_learned_and_two_tasks_compared(elmo, model, write, tmp_path):
    def rows(seed):
        return as_jsonl(
            {"text": f"The {a} {verb} a {b}", "labels": sorted({a, b} & {*NOUNS[:3]})}
            for a, verb, b in clauses(150, seed)
        )

    flags = [write("train.jsonl", rows(0)), "--task", "multilabel", *SMALL, "--json", "-o"]
    summary = elmo("fit", model, *flags, tmp_path / "good", "--epochs", 10).json
    assert summary["metric"] == "micro_f1" and summary["macro_f1"] > 90
    assert elmo("fit", model, *flags, tmp_path / "poor", "--epochs", 0.1).code == 0
    both, none = Task.load(tmp_path / "good").predict(["The dog sees a cat", "The bank sees a river"])
    assert (both["labels"], none["labels"], [*none["probabilities"]]) == (["cat", "dog"], [], ["bird", "cat", "dog"])

    test = write("test.jsonl", rows(1))
    result = elmo("eval", tmp_path / "good", test, "--against", tmp_path / "poor", "--json").json
    assert result["difference"] == pytest.approx(result["score"] - Task.load(tmp_path / "poor").evaluate(test)["score"])
    assert result["p_value"] < 0.01 < result["difference_interval"][0] < result["difference"]
    assert "p = 1.000" in elmo("eval", tmp_path / "good", test, "--against", tmp_path / "good").out
    assert elmo("predict", tmp_path / "good", test, "--out-format", "brat", "-o", tmp_path / "b").refused(
        "has no place"
    )
