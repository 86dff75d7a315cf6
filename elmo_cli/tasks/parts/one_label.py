"""What the tasks that choose one label have in common."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import log
from elmo_cli.tasks import recipes
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Kind, Rescore, label_set
from elmo_cli.tasks.metrics import Score, accuracy
from elmo_cli.tasks.parts.likeliest import Likeliest, by_label, with_tail
from elmo_cli.tasks.parts.whole_text import WINDOW, TextSchema, text_features
from elmo_cli.tasks.settings import Settings

Examples = Sequence[Example[str]]


class OneLabel(Kind[TextSchema, str, Likeliest]):
    annotation = LABEL
    schema_type = TextSchema
    no_gold = ""

    def labels(self, example: Example[str], schema: TextSchema) -> list[str]:
        return [example.gold]

    def schema(self, examples: Examples, name: str, layout: Layout) -> TextSchema:
        labels = label_set((example.gold for example in examples), name)
        if len(labels) > max(len(examples) / 2, 20):
            log.warning(
                f"{name} has {len(labels):,} labels for {len(examples):,} examples. Is --label the right column?"
            )
        return TextSchema(labels=labels, window=WINDOW if self.texts == 2 else 0)

    def recipe(self, job: recipes.Job) -> list[recipes.Stage]:
        return recipes.head(job) + recipes.self_training(job, averages=True) + recipes.more_heads(job)

    def trusted(self, documents: list[Document], share: float) -> list[Document]:
        """Taken class by class, so that an easy class cannot crowd out the others."""
        classes = defaultdict(list)
        for document in documents:
            classes[LABEL.of(document)].append(document)
        ranked = (sorted(members, key=lambda d: -max(d.probabilities.values())) for members in classes.values())
        return [document for members in ranked for document in members[: max(round(share * len(members)), 1)]]

    def features(self, examples: Examples, schema: TextSchema, settings: Settings) -> Arrays:
        return text_features(examples, schema)

    def targets(self, examples: Examples, schema: TextSchema) -> Arrays:
        return {"labels": np.array([schema.label_ids[example.gold] for example in examples])}

    def decode(self, examples: Examples, scores: Arrays, schema: TextSchema, rescore: Rescore) -> list[Likeliest]:
        return list(map(with_tail, scores["probabilities"]))

    def annotate(self, example: Example[str], prediction: Likeliest | None, schema: TextSchema) -> list[Document]:
        if prediction is None:
            return [LABEL.put(example.documents[0], None)]
        probabilities = by_label(prediction, schema.labels)
        label = max(probabilities, key=probabilities.__getitem__)
        return [LABEL.put(example.documents[0], label, probabilities=probabilities)]

    def score(self, examples: Examples, predictions: Sequence[Likeliest | None], schema: TextSchema) -> Score:
        chosen = [found and schema.labels[found.ids[found.probabilities.argmax()]] for found in predictions]
        return accuracy([example.gold for example in examples], chosen)
