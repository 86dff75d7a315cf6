"""Any number of labels for a whole text: codes, topics, emotions."""

from dataclasses import replace

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks import classify
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.multilabel import data, head, score

KIND = Kind(
    name="multilabel",
    wanted=Wanted(LABELS),
    defaults=replace(classify.KIND.defaults, hidden=96, dropout=0.3, epochs=7),
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    baseline_schema=data.baseline_schema,
    head=head.MultiLabeller,
    score=score.score,
    tuned=score.with_thresholds,
    annotate=data.annotate,
)
