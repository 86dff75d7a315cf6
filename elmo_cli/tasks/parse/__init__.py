"""From raw text to a treebank: tokens, sentences, lemmas, morphology and dependency trees."""

from dataclasses import replace

from elmo_cli.documents.annotations.trees import TREES, Tree
from elmo_cli.tasks import recipes
from elmo_cli.tasks.kind import Kind
from elmo_cli.tasks.parse import data, decode, score
from elmo_cli.tasks.settings import FOR_EACH_WORD


class Parse(Kind[data.TreesSchema, Tree, Tree]):
    purpose = "a tree for each sentence"
    can_be_exported = True
    annotation = TREES
    schema_type = data.TreesSchema
    defaults = replace(FOR_EACH_WORD, depth=2, affix_size=32, epochs=14, batch_size=48)
    reads_sentences = True
    has_segmenter = True

    examples = staticmethod(data.examples)
    labels = staticmethod(data.labels)
    schema = staticmethod(data.schema)
    apostrophe = staticmethod(data.apostrophe)
    with_tables = staticmethod(data.with_common_lemmas)
    features = staticmethod(data.features)
    targets = staticmethod(data.targets)
    score_from_raw_text = staticmethod(score.score_from_raw_text)
    annotate = staticmethod(decode.annotate)
    decode = staticmethod(decode.decode)
    score = staticmethod(score.score)

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return [
            recipes.Stage("segmenter", "The segmenter", recipes.Role.SEGMENTER, job.settings, share_of_time=0.2),
            *recipes.head(job, "The parser"),
            *recipes.self_training(job, warm_start=True),
            *recipes.larger_head(job),
        ]


KIND = Parse()
