"""Any number of labels for a whole text: codes, topics, emotions."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.tasks import recipes
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.multilabel import data, decode, score
from elmo_cli.tasks.multilabel.data import Labels, LabelsSchema
from elmo_cli.tasks.parts.bag import with_bag
from elmo_cli.tasks.parts.likeliest import Likeliest
from elmo_cli.tasks.parts.whole_text import text_features
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.settings import ANY_SPELLING, Settings


class Multilabel(Kind[LabelsSchema, Labels, Likeliest]):
    purpose = "any number of labels for each text"
    can_be_exported = True
    annotation = LABELS
    schema_type = LabelsSchema
    defaults = Settings(hidden=96, projection=128, dropout=0.3, word_dropout=0.5, epochs=7, **ANY_SPELLING)
    reads_sequences = True

    schema = staticmethod(data.schema)
    targets = staticmethod(data.targets)
    annotate = staticmethod(decode.annotate)
    decode = staticmethod(decode.decode)
    tuned = staticmethod(score.with_thresholds)
    score = staticmethod(score.score)

    def labels(self, example: Example[Labels], schema: LabelsSchema) -> Labels:
        return example.gold

    def with_bag(self, schema: LabelsSchema, rarity: Rarity, baseline: bool) -> LabelsSchema:
        return with_bag(schema, rarity, baseline, share=0.75)

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return recipes.head(job) + recipes.self_training(job, averages=True) + recipes.more_heads(job)

    def features(self, examples: Sequence[Example[Labels]], schema: LabelsSchema, settings: Settings) -> Arrays:
        return text_features(examples, schema)


KIND = Multilabel()
