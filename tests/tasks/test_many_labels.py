"""With very many labels a prediction keeps only the likeliest, and scores and confidences are what all would give."""

import numpy as np
import pytest
from helpers.text import NOUNS
from scipy.special import softmax
from sklearn.metrics import f1_score

from elmo_cli import Task
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.document import Document
from elmo_cli.evaluation.calibration import fit_curve
from elmo_cli.tasks import classify, multilabel
from elmo_cli.tasks.calibration import calibrated
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.multilabel.data import LabelsSchema
from elmo_cli.tasks.parts.likeliest import Likeliest, with_tail
from elmo_cli.tasks.parts.whole_text import TextSchema

LABELS = [f"code-{number:04}" for number in range(2000)]
SCHEMA = TextSchema(labels=LABELS)


def predicted(probabilities, gold=""):
    return classify.KIND.annotate(Example([Document("x")], gold), with_tail(probabilities), SCHEMA)[0]


@pytest.mark.parametrize("slope", [0.2, 0.6, 1, 3])
@pytest.mark.parametrize("spread", [0, 0.3, 3, 30])
def test_the_kept_probabilities_are_those_of_the_whole_softmax_at_any_temperature(slope, spread):
    logits = np.random.default_rng(0).normal(0, spread, len(LABELS))
    found = calibrated(predicted(softmax(logits).astype(np.float32)), LABEL, TextSchema(calibration=(slope, 0)))
    expected = dict(zip(LABELS, softmax(slope * logits), strict=True))
    assert len(found.probabilities) == 100 and expected[LABEL.of(found)] == max(expected.values())
    assert sorted(found.probabilities.values()) == pytest.approx(sorted(expected.values())[-100:], rel=0.01, abs=1e-7)


def test_the_temperature_is_found_though_the_true_label_is_often_not_kept():
    generator, pairs = np.random.default_rng(0), []
    for logits in generator.normal(0, 1.5, (500, len(LABELS))):
        gold = LABELS[generator.choice(len(LABELS), p=softmax(logits))]
        pairs.append((Document("x", annotations={"label": gold}), predicted(softmax(2 * logits))))
    assert sum(LABEL.of(gold) not in found.probabilities for gold, found in pairs) > 200
    assert fit_curve(pairs, LABEL, SCHEMA)[0] == pytest.approx(0.5, abs=0.05)


def test_a_text_with_over_a_hundred_labels_is_given_them_all_and_thresholds_are_unchanged():
    generator, kind = np.random.default_rng(0), multilabel.KIND
    gold = generator.random((20, len(LABELS))) < 0.15
    chances = generator.random(gold.shape) * np.where(gold | (generator.random(gold.shape) < 0.05), 1, 0.02)
    examples = [Example([Document("x")], [LABELS[index] for index in np.flatnonzero(row)]) for row in gold]
    schema = LabelsSchema(labels=LABELS, shares=[0.1] * 2000, thresholds=[0.3] * 2000)
    kept = kind.decode(examples, {"probabilities": chances}, schema, None)
    assert all(100 < len(found.ids) < 500 for found in kept)
    expected = 100 * f1_score(gold, chances >= 0.3, average="micro")
    assert kind.score(examples, kept, schema).score == pytest.approx(expected)
    whole = [Likeliest(np.arange(len(LABELS)), row) for row in chances]
    assert kind.tuned(examples, kept, schema) == kind.tuned(examples, whole, schema)


@pytest.mark.parametrize(("task", "key"), [("classify", "label"), ("multilabel", "labels")])
def test_a_fitted_task_lists_a_hundred_labels(model, tmp_path, task, key):
    labels = [label if task == "classify" else [label] for label in LABELS[:120] * 3]
    rows = [{"text": f"{NOUNS[n % 10]} {NOUNS[n // 10 % 10]} {NOUNS[n // 100]}", key: a} for n, a in enumerate(labels)]
    fitted = Task.fit(model, rows, task=task, out=tmp_path / "task", head="linear", epochs=1, threads=1)
    assert len(fitted.predict(["a cat"])[0]["probabilities"]) == 100
