"""A label for a whole text: sentiment, topic."""

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.classify import data, head, score
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.settings import Settings

KIND = Kind(
    name="classify",
    wanted=Wanted(LABEL),
    defaults=Settings(hidden=64, projection=128, dropout=0.5, word_dropout=0.5, epochs=4),
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    baseline_schema=data.baseline_schema,
    head=head.Classifier,
    score=score.score,
    annotate=data.annotate,
)
