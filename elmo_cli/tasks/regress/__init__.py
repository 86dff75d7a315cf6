"""A number for one text or for two: a rating, a similarity, a protein's fitness."""

from dataclasses import replace

from elmo_cli.documents.source import Wanted
from elmo_cli.tasks import classify, pair
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.regress import data, head, score

KIND = Kind(
    name="regress",
    wanted=Wanted("value"),
    defaults=replace(classify.KIND.defaults, dropout=0.2, word_dropout=0.3, epochs=8),
    defaults_for_pairs=replace(pair.KIND.defaults, epochs=6),
    examples=data.examples,
    schema=data.schema,
    baseline_schema=data.baseline_schema,
    head=head.Regressor,
    score=score.score,
    annotate=data.annotate,
)
