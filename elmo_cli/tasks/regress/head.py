"""The classifier's head, or that for pairs, with one output."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from elmo_cli.tasks.classify.head import Classifier
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.pair import head as pair
from elmo_cli.tasks.settings import Settings


class Regressor(Head[float, np.ndarray]):
    """It learns standardised values, by Huber's loss, so that an outlier cannot take over."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._mean, self._spread = schema["mean"], schema["spread"]
        self.scorer = (pair.build if schema.get("pairs") else Classifier)(
            width, {**schema, "labels": ["value"]}, settings
        )

    def loss(self, x: Tensor, examples: Sequence[Example[float]], ctx: Context) -> tuple[Tensor, int]:
        gold = np.array([[(example.gold - self._mean) / self._spread] for example in examples], np.float32)
        return functional.huber_loss(self.scorer(x, examples, ctx), ctx.tensor(gold), "sum", 2.0), len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example[float]], ctx: Context) -> list[np.ndarray]:
        return list(self.scorer(x, examples, ctx).cpu().numpy().astype(np.float64) * self._spread + self._mean)
