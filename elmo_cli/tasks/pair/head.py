"""The heads that compare two texts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.tasks.classify.head import LabelHead
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.layers import BiLSTM, Context, Dense, lengths_of, pool, starts_of
from elmo_cli.tasks.matching import MATCHES, Attention, word_codes
from elmo_cli.tasks.settings import Settings


def _compared(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a, b, (a - b).abs(), a * b], 1)


class Probe(LabelHead):
    """A linear layer on [a; b; |a - b|; a * b], where a and b are the texts' mean vectors (Conneau et al. 2017)."""

    def __init__(self, width: int, schema: Schema) -> None:
        super().__init__(schema)
        self.output = nn.Linear(4 * width, len(self.ids))

    def forward(self, x: Tensor, examples: Sequence[Example[str]], _ctx: Context) -> Tensor:
        means = pool(x, lengths_of(text for example in examples for text in example.texts), "mean")
        return self.output(_compared(means[::2], means[1::2]))


class Comparer(LabelHead):
    """Each word is compared with what it attends to in the other text, and a second BiLSTM reads the comparisons.

    This is ESIM (Chen et al. 2017), with exact-match features for the words that the two texts share.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__(schema)
        self._dropout, self.context = settings.dropout, BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.attention, self.comparison = Attention(width, schema.get("window", 0)), Dense(4 * width, width)
        self.matches = nn.Linear(MATCHES + 1, width)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.summary, self.output = nn.Linear(4 * width, width), nn.Linear(width, len(self.ids))

    def forward(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> Tensor:
        texts = [text for example in examples for text in example.texts]
        lengths, numbers = lengths_of(texts), np.arange(len(texts))
        h, starts, partner = self.context(x, lengths, ctx), starts_of(lengths), numbers ^ 1
        attended, matches = self.attention(
            h, word_codes(texts), (starts, lengths), (starts[partner], lengths[partner]), ctx
        )
        features = ctx.tensor(np.column_stack([matches, np.repeat(numbers % 2, lengths)]).astype(np.float32))
        read = self.reader((self.comparison(_compared(h, attended), ctx) + self.matches(features)).relu(), lengths, ctx)
        pooled = torch.cat([pool(read, lengths, "mean"), pool(read, lengths, "max")], 1).view(len(examples), -1)
        return self.output(ctx.dropout(self.summary(pooled).tanh(), self._dropout))


def build(width: int, schema: Schema, settings: Settings) -> LabelHead:
    return Probe(width, schema) if settings.head == "linear" else Comparer(width, schema, settings)
