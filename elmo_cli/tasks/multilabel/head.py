"""The classifier's head, with a sigmoid for each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional

from elmo_cli.tasks.classify.head import Classifier
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.likeliest import Likeliest, at_least
from elmo_cli.tasks.multilabel.data import THRESHOLDS, Labels
from elmo_cli.tasks.settings import Settings


class MultiLabeller(Head[Labels, Any]):
    """Its scores start from each label's share of the training examples."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self.scorer, shares = Classifier(width, schema, settings), np.array(schema["shares"], np.float32)
        if not len(shares) == len(schema["labels"]) == len(schema["thresholds"]):
            raise ValueError("its labels, shares and thresholds differ in number")
        self._odds = np.log(shares / (1 - shares))

    def forward(self, x: Tensor, examples: Sequence[Example[Labels]], ctx: Context) -> Tensor:
        return self.scorer(x, examples, ctx) + ctx.tensor(self._odds)

    def loss(self, x: Tensor, examples: Sequence[Example[Labels]], ctx: Context) -> tuple[Tensor, int]:
        gold = np.zeros((len(examples), len(self._odds)), np.float32)
        for row, example in zip(gold, examples, strict=True):
            row[[self.scorer.ids[label] for label in example.gold]] = 1
        total = functional.binary_cross_entropy_with_logits(self(x, examples, ctx), ctx.tensor(gold), reduction="sum")
        return total, len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example[Labels]], ctx: Context) -> list[np.ndarray]:
        return list(self(x, examples, ctx).sigmoid().cpu().numpy())

    def shortened(self, predictions: Sequence[np.ndarray]) -> list[Likeliest]:
        """Every label that some threshold could choose is kept."""
        return [at_least(probabilities, THRESHOLDS[0]) for probabilities in predictions]
