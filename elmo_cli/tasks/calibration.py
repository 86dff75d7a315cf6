"""Makes a confidence of 0.8 mean right four times in five, by a curve that is fitted on the dev examples.

A classifier's probabilities get a temperature (Guo et al. 2017), and other confidences Platt's sigmoid. Neither changes
a prediction.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Document, Range
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.likeliest import tail_of
from elmo_cli.tasks.outcomes import Pairs, outcomes_of

_PRIOR = 2.0  # the pull towards changing nothing, which decides where the dev examples are few
_BINS = 10

Curve = tuple[float, float]  # the slope and the offset of the log odds


def _log_odds(probabilities: Any) -> np.ndarray:
    clipped = np.clip(np.asarray(probabilities, np.float64), 1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))


def _tempered(probabilities: Mapping[str, float], slope: Any) -> np.ndarray:
    """(..., K + 1) for slopes (..., 1). The last is the sum over the labels that the prediction left out."""
    kept, (means, counts) = np.array(list(probabilities.values())), tail_of(probabilities)
    others = (counts * (means / kept.max()) ** slope).sum(-1, keepdims=True)
    powers = np.concatenate([(kept / kept.max()) ** slope, others], -1)
    return powers / powers.sum(-1, keepdims=True)


def _decisions(pairs: Pairs, annotation: Annotation[Any], schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """The confidence of each prediction, and whether it is right. With several labels, each has one for each label."""
    if annotation == LABELS:
        rows = ((sure, label in (a.labels or ())) for a, b in pairs for label, sure in b.probabilities.items())
    else:
        outcomes = (outcome for pair in pairs for outcome in outcomes_of(*pair, annotation, schema))
        rows = ((o.confidence, o.is_right) for o in outcomes if o.confidence is not None)
    confidences, are_right = np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 2).T
    return confidences, are_right


def _temperature(pairs: Pairs, schema: Schema) -> Curve:
    slopes, labels = np.geomspace(0.2, 5, 65), set(schema["labels"])
    losses = _PRIOR * np.log(slopes) ** 2
    for gold, found in pairs:
        if found.probabilities and gold.label in labels:
            column = list(found.probabilities).index(gold.label) if gold.label in found.probabilities else -1
            losses -= np.log(_tempered(found.probabilities, slopes[:, None])[:, column] + 1e-7)
    return round(float(slopes[losses.argmin()]), 3), 0


def _sigmoid(confidences: np.ndarray, are_right: np.ndarray) -> Curve:
    """Logistic regression by Newton's method, with steps of limited length."""
    x, curve = np.stack([_log_odds(confidences), np.ones(len(confidences))], 1), np.array([1.0, 0.0])
    for _ in range(50):
        chances = 0.5 + 0.5 * np.tanh(x @ curve / 2)
        gradient = x.T @ (chances - are_right) + _PRIOR * (curve - [1, 0])
        step = np.linalg.solve((x.T * (chances * (1 - chances))) @ x + _PRIOR * np.eye(2), gradient)
        curve -= step / max(abs(step).max() / 0.2, 1)
    return max(round(float(curve[0]), 3), 0.05), round(float(curve[1]), 3)


def fit_curve(pairs: Pairs, annotation: Annotation[Any], schema: Schema) -> Curve:
    return _temperature(pairs, schema) if annotation == LABEL else _sigmoid(*_decisions(pairs, annotation, schema))


def calibrated(document: Document, annotation: Annotation[Any], schema: Schema) -> Document:
    """A task from before calibration has no curve. Where tags mark spans, the curve is for the spans."""
    if "calibration" not in schema:
        return document
    slope, offset = schema["calibration"]

    def platt_scaled(confidences: Any) -> list[float]:
        return list((0.5 + 0.5 * np.tanh((slope * _log_odds(list(confidences)) + offset) / 2)).tolist())

    if known := document.probabilities:
        scaled = _tempered(known, slope)[:-1].tolist() if annotation == LABEL else platt_scaled(known.values())
        return replace(document, probabilities=dict(zip(known, scaled, strict=True)))
    if spans := document.spans:
        return replace(document, spans=dict(zip(spans, platt_scaled(spans.values()), strict=True)))
    if ranges := document.ranges:
        pairs = zip(ranges, platt_scaled(span.confidence for span in ranges), strict=True)
        return replace(document, ranges=[Range(*span[:3], sure) for span, sure in pairs])
    if annotation == FRAMES:
        return replace(
            document, frames=[f._replace(confidences=platt_scaled(f.confidences)) for f in document.frames or ()]
        )
    if annotation == TREES:
        return replace(
            document, trees=[t._replace(confidences=platt_scaled(t.confidences)) for t in document.trees or ()]
        )
    is_plain = (annotation == ANSWERS and document.words) or (annotation == TAGS and document.spans is None)
    return replace(document, confidences=platt_scaled(document.confidences)) if is_plain else document


def calibration_error(pairs: Pairs, annotation: Annotation[Any], schema: Schema) -> float | None:
    """The expected gap between confidence and accuracy, over ten bins of equal width. None without confidences."""
    confidences, are_right = _decisions(pairs, annotation, schema)
    if not len(confidences):
        return None
    bins = np.minimum((confidences * _BINS).astype(int), _BINS - 1)
    return float(abs(np.bincount(bins, confidences - are_right)).sum() / len(confidences))
