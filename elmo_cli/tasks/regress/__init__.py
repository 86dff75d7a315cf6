"""A number for one text or for two: a rating, a similarity, a protein's fitness."""

from dataclasses import replace

from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks import classify, pair
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.regress import data, head, score
from elmo_cli.tasks.settings import Settings

KIND = Kind(
    name="regress",
    wanted=Wanted(VALUE),
    defaults=replace(classify.KIND.defaults, dropout=0.2, word_dropout=0.3, epochs=8),
    other_defaults={
        "pairs": replace(pair.KIND.defaults, epochs=6),
        "consensus": Settings(hidden=256, projection=64, dropout=0.1, word_dropout=0.1, epochs=40, patience=8),
    },
    examples=data.examples,
    schema=data.schema,
    baseline_schema=data.baseline_schema,
    head=head.Regressor,
    score=score.score,
    annotate=data.annotate,
    check_inputs=data.check_inputs,
)
