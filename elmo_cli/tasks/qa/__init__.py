"""Extractive question answering: the span of a passage that answers a question, or that there is none."""

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.qa import data, head, score
from elmo_cli.tasks.settings import Settings

KIND = Kind(
    name="qa",
    wanted=Wanted(ANSWERS, texts=2),
    defaults=Settings(
        hidden=48, depth=3, projection=96, word_size=32, character_size=24, dropout=0.25, batch_size=6, epochs=9
    ),
    examples=data.examples,
    schema=data.schema,
    head=head.Reader,
    score=score.score,
    annotate=data.annotate,
)
