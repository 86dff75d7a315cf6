"""Coreference: the mentions in a document, in a cluster for each thing that they refer to."""

from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.coref import data, head, score
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.settings import Settings

KIND = Kind(
    name="coref",
    wanted=Wanted(CLUSTERS),
    defaults=Settings(hidden=96, depth=1, character_size=48, dropout=0.3, batch_size=2, epochs=24, patience=6),
    examples=data.examples,
    schema=data.schema,
    head=head.Linker,
    score=score.score,
    annotate=data.annotate,
)
