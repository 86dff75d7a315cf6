"""The heads that give one label to an example."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import BiLSTM, Context, lengths_of, pool
from elmo_cli.tasks.settings import Settings


class LabelHead(Head[str, np.ndarray]):
    """`forward` gives each example's scores (B, labels). A prediction is their softmax."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.ids = {label: index for index, label in enumerate(schema["labels"])}

    def loss(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> tuple[Tensor, int]:
        gold = ctx.tensor([self.ids[example.gold] for example in examples])
        return functional.cross_entropy(self(x, examples, ctx), gold, reduction="sum"), len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> list[np.ndarray]:
        return list(self(x, examples, ctx).softmax(1).cpu().numpy())


class Classifier(LabelHead):
    """A linear layer on the mean and the maximum of a BiLSTM's states; for the linear head, on the words' mean."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__(schema)
        self._pools = ("mean",) if settings.head == "linear" else ("mean", "max")
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(len(self._pools) * self.context.width, len(self.ids))

    def forward(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> Tensor:
        lengths = lengths_of(example.texts[0] for example in examples)
        h = self.context(x, lengths, ctx)
        return self.output(torch.cat([pool(h, lengths, how) for how in self._pools], 1))
