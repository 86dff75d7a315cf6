"""A label for a whole text: sentiment, topic."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from elmo_cli.tasks import rows
from elmo_cli.tasks.example import Example, Split, text_of
from elmo_cli.tasks.kind import Kind, Schema
from elmo_cli.tasks.layers import BiLSTM, Pass, lengths_of, pool
from elmo_cli.tasks.settings import Settings


def example(value: Any, split: Split) -> Example:
    return Example("", [text_of(value, split)])


class Classifier(rows.RowHead):
    """The mean and the maximum of a BiLSTM's states. The probe takes the mean of the words alone."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__(schema)
        self._pools = ("mean",) if settings.head == "linear" else ("mean", "max")
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(len(self._pools) * self.context.width, len(self.ids))

    def forward(self, x: Tensor, examples: Sequence[Example], run: Pass) -> Tensor:
        lengths = lengths_of(example.texts[0] for example in examples)
        h = self.context(x, lengths, run)
        return self.output(torch.cat([pool(h, lengths, how) for how in self._pools], 1))


KIND = Kind(
    "classify",
    Settings(hidden=64, projection=128, dropout=0.5, word_dropout=0.5, epochs=4),
    partial(rows.read, 1),
    example,
    rows.labels,
    rows.schema,
    Classifier,
    rows.score,
    rows.records,
    rows.WRITERS,
)
