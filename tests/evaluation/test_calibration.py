"""Calibration, in simulation."""

import numpy as np
import pytest

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import Document
from elmo_cli.evaluation.calibration import calibration_error, fit_curve
from elmo_cli.tasks.calibration import calibrated
from elmo_cli.tasks.tag.data import TagSchema


@pytest.mark.parametrize("annotation", [LABEL, LABELS, TAGS])
def test_overconfident_predictions_are_calibrated_and_stay_the_same(annotation):
    generator, schema = np.random.default_rng(0), TagSchema(scheme=None, labels=["a", "b"])

    def document(label, **more):
        return Document("x", ("x",), annotations={"label": label, "labels": [label], "tags": [label]}, **more)

    def pair(true_chance):
        gold, sure = "ab"[generator.random() > true_chance], true_chance**3 / (true_chance**3 + (1 - true_chance) ** 3)
        both = {} if annotation == TAGS else {"a": sure, "b": 1 - sure}
        return (
            document(gold),
            document("a", probabilities=both, confidences=[sure]),
        )

    dev, test = ([pair(float(chance)) for chance in generator.uniform(0.5, 1, 2000)] for _ in range(2))
    schema.calibration = fit_curve(dev, annotation, schema)
    bent = [(gold, calibrated(found, annotation, schema)) for gold, found in test]
    assert schema.calibration[0] == pytest.approx(1 / 3, abs=0.06) and {LABEL.of(found) for _, found in bent} == {"a"}
    assert calibration_error(bent, annotation) < 0.04 < 0.1 < calibration_error(test, annotation)
