"""The heads that give scores (B, outputs) to whole texts, or to pairs of them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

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

_SMOOTHING = 0.1  # of labels, without which the BiLSTM grows so sure that it outvotes the bag
_MOST_SHARING = 4  # texts of a batch whose gradients for one row of the bag count in full


class TextHead(Head):
    """By itself it chooses one label, by a softmax. Other heads hold one for its `logits`."""

    smoothing = 0.0

    @abstractmethod
    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor: ...

    def forward(self, x: Tensor, features: Arrays, ctx: Context) -> Scores:
        return {"probabilities": self.logits(x, features, ctx).softmax(1)}

    def loss_by(self, loss_of: Callable[[Tensor], Tensor], x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        """`loss_of` gives the loss of some logits."""
        return loss_of(self.logits(x, features, ctx))

    def loss(self, x: Tensor, features: Arrays, targets: Arrays, ctx: Context) -> tuple[Tensor, int]:
        gold = ctx.tensor(targets["labels"])
        loss_of = partial(functional.cross_entropy, target=gold, reduction="sum", label_smoothing=self.smoothing)
        return self.loss_by(loss_of, x, features, ctx), len(gold)


class _Bag(nn.Module):
    """A linear model on a text's TF-IDF vector."""

    def __init__(self, schema: TextSchema, outputs: int, batch_size: int) -> None:
        super().__init__()
        # In AdamW, fewer examples make fewer steps, so each must go further.
        self._scale = 1 if schema.bag_share else 150 / schema.documents**0.5
        self._name = "sgd_weights" if schema.bag_share else "weights"  # by which the fitting loop picks the optimiser
        self.register_parameter(self._name, random_weight(len(schema.row_values), outputs, 0))
        # SGD sums over a batch, so it would diverge on texts that are much alike, as forms are, unless the rows that
        # many share took shorter steps.
        self._damping = np.minimum(_MOST_SHARING / batch_size * np.exp(schema.row_idf - 1), 1)[:, None]

    def forward(self, features: Arrays, ctx: Context) -> Tensor:
        ids, lengths = features["bag_ids"], features["bag_lengths"]
        table: Tensor = self.get_parameter(self._name)
        if ctx.generator:  # so that the gradient has a row for each distinct id, and not for each use
            used, ids = np.unique(ids, return_inverse=True)
            table = functional.embedding(ctx.tensor(used), table, sparse=True)
            if self._name == "sgd_weights" and table.requires_grad:
                table.register_hook(ctx.tensor(self._damping[used]).mul)
        starts, values = ctx.tensor(starts_of(lengths)), ctx.tensor(features["bag_values"] * self._scale)
        return functional.embedding_bag(ctx.tensor(ids), table, starts, mode="sum", per_sample_weights=values)


class Classifier(TextHead):
    """A linear layer on the mean and the maximum of a BiLSTM's states, or for the linear head on the words' mean.

    Its logits are averaged with those of a bag of n-grams. Each has its own loss: with one for both, the bag would
    memorise the examples and leave the BiLSTM nothing to learn from.
    """

    def __init__(self, width: int, outputs: int, schema: TextSchema, settings: Settings) -> None:
        super().__init__()
        self._pools = ("mean",) if settings.head == "linear" else ("mean", "max")
        self._is_apart, self.smoothing = bool(schema.bag_share), _SMOOTHING if schema.bag_share else 0
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(len(self._pools) * self.context.width, outputs)
        self.bag = _Bag(schema, outputs, settings.batch_size) if schema.idf else None

    def _of_words(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        h = self.context(x, features["lengths"], ctx)
        return ctx.affine(self.output, torch.cat([pool(h, features["lengths"], how) for how in self._pools], 1))

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        logits = self._of_words(x, features, ctx)
        if not self.bag:
            return logits
        of_bag = self.bag(features, ctx)
        return logits.lerp(of_bag, ctx.tensor(features["bag_share"])) if self._is_apart else logits + of_bag

    def loss_by(self, loss_of: Callable[[Tensor], Tensor], x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        """Given `mixtures` (M, 2), which weigh the BiLSTM's logits and the bag's, it has a loss for each of those."""
        if not (self.bag and self._is_apart):
            return super().loss_by(loss_of, x, features, ctx)
        of_words, of_bag = self._of_words(x, features, ctx), self.bag(features, ctx)
        if "mixtures" in features:
            return torch.stack([loss_of(a * of_words + b * of_bag) for a, b in features["mixtures"].tolist()])
        return (loss_of(of_words) + loss_of(of_bag)) / 2


def _compared(a: Tensor, b: Tensor) -> Tensor:
    return torch.cat([a, b, (a - b).abs(), a * b], 1)


class _Probe(TextHead):
    """A linear layer on [a; b; |a - b|; a * b], where a and b are the texts' mean vectors (Conneau et al. 2017)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.output = nn.Linear(4 * width, outputs)

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        means = pool(x, features["lengths"], "mean")
        return ctx.affine(self.output, _compared(means[::2], means[1::2]))


class _Comparer(TextHead):
    """Each word is compared with what it attends to in the other text, and a second BiLSTM reads the comparisons.

    This is ESIM (Chen et al. 2017), with exact-match features for the words that the two texts share.
    """

    def __init__(self, width: int, outputs: int, settings: Settings) -> None:
        super().__init__()
        self._dropout, self.context = settings.dropout, BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.attention, self.comparison = Attention(width), Dense(4 * width, width)
        self.matches = nn.Linear(MATCHES + 1, width)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.summary, self.output = nn.Linear(4 * width, width), nn.Linear(width, outputs)

    def logits(self, x: Tensor, features: Arrays, ctx: Context) -> Tensor:
        lengths = features["lengths"]
        h, ctx = self.context(x, lengths, ctx), ctx.unrounded
        attended, matches = self.attention(h, features, ctx)
        flags = torch.cat([matches, ctx.tensor(features["is_second"][:, None])], 1)
        compared = self.comparison(_compared(h, attended), ctx) + ctx.affine(self.matches, flags)
        read = self.reader(compared.relu(), lengths, ctx)
        pooled = torch.cat([pool(read, lengths, "mean"), pool(read, lengths, "max")], 1).view(-1, 4 * h.shape[1])
        return ctx.affine(self.output, ctx.dropout(ctx.affine(self.summary, pooled).tanh(), self._dropout))


def two_text_head(width: int, outputs: int, schema: TextSchema, settings: Settings) -> TextHead:
    return _Probe(width, outputs) if settings.head == "linear" else _Comparer(width, outputs, settings)
