"""A number for one text or for two: a rating, a similarity, a protein's fitness."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Document
from elmo_cli.tasks import recipes
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Kind, Rescore
from elmo_cli.tasks.parts.bag import with_bag
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.regress import data, score
from elmo_cli.tasks.regress.data import ValueSchema
from elmo_cli.tasks.settings import ANY_SPELLING, Settings


class Regress(Kind[ValueSchema, float, float]):
    purpose = "a number for each text"
    can_be_exported = True
    annotation = VALUE
    schema_type = ValueSchema
    no_gold = 0.0
    has_confidences = False
    reads_sequences = True
    least_scored = 5  # for a correlation
    defaults = Settings(hidden=64, projection=128, dropout=0.2, word_dropout=0.3, epochs=8, **ANY_SPELLING)

    schema = staticmethod(data.schema)
    check_inputs = staticmethod(data.check_inputs)
    features = staticmethod(data.features)
    targets = staticmethod(data.targets)
    score = staticmethod(score.score)

    def wanted(self, schema: ValueSchema | None = None) -> Wanted:
        return Wanted(VALUE, 2 if schema and schema.pairs else 1)

    def with_bag(self, schema: ValueSchema, rarity: Rarity, baseline: bool) -> ValueSchema:
        return schema if schema.pairs or schema.consensus else with_bag(schema, rarity, baseline)

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return recipes.head(job) + recipes.self_training(job, averages=True) + recipes.more_heads(job)

    def defaults_for(self, schema: ValueSchema) -> Settings:
        if schema.pairs:
            return Settings(hidden=64, projection=128, depth=2, dropout=0.2, epochs=6, learning_rate=0.0015)
        if schema.consensus:
            return Settings(hidden=256, projection=64, dropout=0.1, word_dropout=0.1, epochs=40, patience=8)
        return self.defaults

    def head_name(self, schema: ValueSchema, settings: Settings) -> str:
        return "mutations" if schema.reads_mutations(settings) else settings.head

    def decode(
        self, examples: Sequence[Example[float]], scores: Arrays, schema: ValueSchema, rescore: Rescore
    ) -> list[float]:
        return [value * schema.spread + schema.mean for value in scores["values"].tolist()]

    def annotate(self, example: Example[float], prediction: float | None, schema: ValueSchema) -> list[Document]:
        return [VALUE.put(example.documents[0], prediction)]


KIND = Regress()
