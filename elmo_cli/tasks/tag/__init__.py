"""A label for each word: parts of speech, or named entities and other spans."""

from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.tag import data, head, score

KIND = Kind(
    name="tag",
    wanted=Wanted(TAGS),
    defaults=Settings(character_size=64),
    other_defaults={  # a residue's tag depends on many others
        "residues": Settings(
            hidden=128,
            depth=3,
            projection=96,
            word_size=32,
            character_size=8,
            dropout=0.2,
            word_dropout=0,
            batch_size=8,
            epochs=12,
        )
    },
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    head=head.Tagger,
    score=score.score,
    annotate=data.annotate,
    grows=True,
)
