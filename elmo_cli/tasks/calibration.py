"""Makes a confidence of 0.8 mean right four times in five, by a curve that is fitted on the dev examples.

A classifier's probabilities get a temperature (Guo et al. 2017), and other confidences Platt's sigmoid. Neither changes
a prediction.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Document, Range
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.parts.likeliest import tail_of


def log_odds(probabilities: Any) -> np.ndarray:
    clipped = np.clip(np.asarray(probabilities, np.float64), 1e-7, 1 - 1e-7)
    return np.log(clipped / (1 - clipped))


def tempered(probabilities: Mapping[str, float], slope: Any) -> np.ndarray:
    """(..., K + 1) for slopes (..., 1). The last is the sum over the labels that the prediction left out."""
    kept, (means, counts) = np.array(list(probabilities.values())), tail_of(probabilities)
    others = (counts * (means / kept.max()) ** slope).sum(-1, keepdims=True)
    powers = np.concatenate([(kept / kept.max()) ** slope, others], -1)
    return powers / powers.sum(-1, keepdims=True)


def calibrated(document: Document, annotation: Annotation[Any], schema: Schema) -> Document:
    """A task from before calibration has no curve. Where tags mark spans, the curve is for the spans."""
    if not schema.calibration:
        return document
    slope, offset = schema.calibration

    def platt_scaled(confidences: Any) -> list[float]:
        return list((0.5 + 0.5 * np.tanh((slope * log_odds(list(confidences)) + offset) / 2)).tolist())

    if known := document.probabilities:
        scaled = tempered(known, slope)[:-1].tolist() if annotation == LABEL else platt_scaled(known.values())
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
