"""The heads that give scores (B, outputs) to whole texts, or to pairs of them."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.arrays import Arrays, starts_of
from elmo_cli.tasks.layers import BiLSTM, Context, Dense, Head, Scores, pool, random_weight
from elmo_cli.tasks.parts.matching import MATCHES
from elmo_cli.tasks.parts.matching_head import Attention
from elmo_cli.tasks.parts.whole_text import TextSchema
from elmo_cli.tasks.settings import Settings


class TextHead(Head):
    """By itself it chooses one label, by a softmax. Other heads hold one for its `logits`."""

    @abstractmethod
    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor: ...

    def forward(self, x: Tensor, features: Arrays, ctx: Context) -> Scores:
        return {"probabilities": self.logits(x, features, ctx).softmax(1)}

    def loss(self, x: Tensor, features: Arrays, targets: Arrays, ctx: Context) -> tuple[Tensor, int]:
        gold = ctx.tensor(targets["labels"])
        return functional.cross_entropy(self.logits(x, features, ctx), gold, reduction="sum"), len(gold)


class _BagOfWords(nn.Module):
    """A linear model on a text's TF-IDF vector."""

    def __init__(self, schema: TextSchema, outputs: int) -> None:
        super().__init__()
        self._scale = 150 / schema.documents**0.5  # fewer examples make fewer steps, so each must go further
        self.weights = random_weight(len(schema.idf) + 1, outputs, 0)

    def forward(self, features: Arrays, ctx: Context) -> Tensor:
        rows = functional.embedding(ctx.tensor(features["bag_ids"]), self.weights, sparse=True)
        return pool(
            rows * ctx.tensor(features["bag_values"] * self._scale).unsqueeze(1), features["bag_lengths"], "sum"
        )


class Classifier(TextHead):
    """A linear layer on the mean and the maximum of a BiLSTM's states; for the linear head, on the words' mean.

    A baseline adds a bag of words, without which it learns next to nothing from a few hundred examples.
    """

    def __init__(self, width: int, outputs: int, schema: TextSchema, settings: Settings) -> None:
        super().__init__()
        self._pools = ("mean",) if settings.head == "linear" else ("mean", "max")
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(len(self._pools) * self.context.width, outputs)
        self.bag = _BagOfWords(schema, outputs) if schema.idf else None

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        h = self.context(x, features["lengths"], ctx)
        logits = self.output(torch.cat([pool(h, features["lengths"], how) for how in self._pools], 1))
        return logits + self.bag(features, ctx) if self.bag else logits


def _compared(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a, b, (a - b).abs(), a * b], 1)


class _Probe(TextHead):
    """A linear layer on [a; b; |a - b|; a * b], where a and b are the texts' mean vectors (Conneau et al. 2017)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(4 * width, outputs)

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        means = pool(x, features["lengths"], "mean")
        return self.output(_compared(means[::2], means[1::2]))


class _Comparer(TextHead):
    """Each word is compared with what it attends to in the other text, and a second BiLSTM reads the comparisons.

    This is ESIM (Chen et al. 2017), with exact-match features for the words that the two texts share.
    """

    def __init__(self, width: int, outputs: int, schema: TextSchema, settings: Settings) -> None:
        super().__init__()
        self._dropout, self.context = settings.dropout, BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.attention, self.comparison = Attention(width, schema.window), Dense(4 * width, width)
        self.matches = nn.Linear(MATCHES + 1, width)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.summary, self.output = nn.Linear(4 * width, width), nn.Linear(width, outputs)

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        lengths = features["lengths"]
        numbers = np.arange(len(lengths))
        h, starts, partner = self.context(x, lengths, ctx), starts_of(lengths), numbers ^ 1
        partners = starts[partner], lengths[partner]
        attended, matches = self.attention(h, features["codes"], (starts, lengths), partners, ctx)
        flags = ctx.tensor(np.column_stack([matches, np.repeat(numbers % 2, lengths)]).astype(np.float32))
        read = self.reader((self.comparison(_compared(h, attended), ctx) + self.matches(flags)).relu(), lengths, ctx)
        pooled = torch.cat([pool(read, lengths, "mean"), pool(read, lengths, "max")], 1).view(len(lengths) // 2, -1)
        return self.output(ctx.dropout(self.summary(pooled).tanh(), self._dropout))


def two_text_head(width: int, outputs: int, schema: TextSchema, settings: Settings) -> TextHead:
    return _Probe(width, outputs) if settings.head == "linear" else _Comparer(width, outputs, schema, settings)
