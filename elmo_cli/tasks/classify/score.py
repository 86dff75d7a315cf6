"""Accuracy, with macro F1 beside it."""

from collections.abc import Sequence

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.likeliest import Likeliest
from elmo_cli.tasks.metrics import Score, accuracy


def score(examples: Sequence[Example[str]], predictions: Sequence[Likeliest | None], schema: Schema) -> Score:
    chosen = [found and schema["labels"][found.ids[found.probabilities.argmax()]] for found in predictions]
    return accuracy([example.gold for example in examples], chosen)
