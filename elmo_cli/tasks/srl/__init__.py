"""Semantic roles: for each predicate of a sentence, the spans that are its arguments."""

from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.srl import data, head, score

KIND = Kind(
    name="srl",
    wanted=Wanted(FRAMES),
    defaults=Settings(hidden=96, depth=4, character_size=32, dropout=0.2, epochs=11),
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    head=head.RoleTagger,
    score=score.score,
    annotate=data.annotate,
)
