"""A prediction has the independent probabilities of the likeliest labels."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.document import Document
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Rescore
from elmo_cli.tasks.multilabel.data import THRESHOLDS, Labels, LabelsSchema
from elmo_cli.tasks.parts.likeliest import Likeliest, at_least, by_label


def decode(
    examples: Sequence[Example[Labels]], scores: Arrays, schema: LabelsSchema, rescore: Rescore
) -> list[Likeliest]:
    """Every label that some threshold could choose is kept."""
    return [at_least(probabilities, THRESHOLDS[0]) for probabilities in scores["probabilities"]]


def chosen(found: Likeliest | None, schema: LabelsSchema) -> list[str]:
    """The labels that reach their thresholds."""
    pairs = zip(found.ids.tolist(), found.probabilities.tolist(), strict=True) if found else ()
    return [schema.labels[index] for index, probability in pairs if probability >= schema.thresholds[index]]


def annotate(example: Example[Labels], prediction: Likeliest | None, schema: LabelsSchema) -> list[Document]:
    probabilities = by_label(prediction, schema.labels) if prediction else {}
    return [LABELS.put(example.documents[0], chosen(prediction, schema), probabilities=probabilities)]
