"""Labelled ranges of characters, which may nest or overlap, in documents of any length."""

from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks import tag
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.spans import data, head, score

KIND = Kind(
    name="spans",
    wanted=Wanted(RANGES),
    defaults=tag.KIND.defaults,
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    head=head.SpanTagger,
    score=score.score,
    annotate=data.annotate,
    grows=True,
)
