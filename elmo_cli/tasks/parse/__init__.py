"""From raw text to a treebank: tokens, sentences, lemmas, morphology and dependency trees."""

from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.source import Wanted
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.parse import data, head, score
from elmo_cli.tasks.settings import Settings

KIND = Kind(
    name="parse",
    wanted=Wanted(TREES),
    defaults=Settings(depth=2, character_size=64, affix_size=32, epochs=14, batch_size=48),
    examples=data.examples,
    labels=data.labels,
    schema=data.schema,
    head=head.Parser,
    score=score.score,
    annotate=data.annotate,
    grows=True,
    fine_tunes=True,
)
