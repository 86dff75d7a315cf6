"""Labelled ranges of characters, which may nest or overlap, in documents of any length."""

from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.tasks import recipes
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.settings import FOR_EACH_WORD
from elmo_cli.tasks.spans import data, decode, score
from elmo_cli.tasks.spans.data import Ranges, SpansSchema


class Spans(Kind[SpansSchema, Ranges, decode.Found]):
    purpose = "labelled spans of each text"
    can_be_exported = True
    annotation = RANGES
    schema_type = SpansSchema
    defaults = FOR_EACH_WORD

    examples = staticmethod(data.examples)
    labels = staticmethod(data.labels)
    schema = staticmethod(data.schema)
    with_tables = staticmethod(data.with_common_trims)
    targets = staticmethod(data.targets)
    annotate = staticmethod(decode.annotate)
    decode = staticmethod(decode.decode)
    score = staticmethod(score.score)

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return recipes.head(job) + recipes.self_training(job) + recipes.larger_head(job)

    def marks_spans(self, schema: SpansSchema) -> bool:
        return True


KIND = Spans()
