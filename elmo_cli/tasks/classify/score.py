"""Accuracy, with macro F1 beside it."""

from collections.abc import Sequence

import numpy as np

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.metrics import Score, accuracy


def score(examples: Sequence[Example[str]], predictions: Sequence[np.ndarray | None], schema: Schema) -> Score:
    chosen = [None if found is None else schema["labels"][found.argmax()] for found in predictions]
    return accuracy([example.gold for example in examples], chosen)
