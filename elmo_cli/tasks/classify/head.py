"""The heads that give one label to an example."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import BiLSTM, Context, lengths_of, pool, random_weight, starts_of
from elmo_cli.tasks.likeliest import Likeliest, with_tail
from elmo_cli.tasks.rarity import bucket_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tokens.words import key_of


class LabelHead(Head[str, Any]):
    """`forward` gives each example's scores (B, labels). A prediction is their softmax, shortened."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.ids = {label: index for index, label in enumerate(schema["labels"])}

    def loss(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> tuple[Tensor, int]:
        gold = ctx.tensor([self.ids[example.gold] for example in examples])
        return functional.cross_entropy(self(x, examples, ctx), gold, reduction="sum"), len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> list[np.ndarray]:
        return list(self(x, examples, ctx).softmax(1).cpu().numpy())

    def shortened(self, predictions: Sequence[np.ndarray]) -> list[Likeliest]:
        return list(map(with_tail, predictions))


class _BagOfWords(nn.Module):
    """A linear model on a text's TF-IDF vector, which has logarithmic counts and length 1."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        idf, labels = schema["idf"], len(schema["labels"])
        self._scale = 150 / schema["documents"] ** 0.5  # fewer examples make fewer steps, so each must go further
        self._ids, self._idf = (
            {key: index for index, key in enumerate(idf, 1)},
            np.array([0, *idf.values()], np.float32),
        )
        self._buckets = schema.get("buckets", 0)
        self.weights = random_weight(len(self._idf), labels, 0)

    def _id_of(self, word: str) -> int:
        return self._ids.get(key := key_of(word)) or self._ids.get(bucket_of(key, self._buckets), 0)

    def forward(self, examples: Sequence[Example[str]], ctx: Context) -> Tensor:
        """(B, labels)."""
        bags = [Counter(map(self._id_of, example.texts[0].words)) for example in examples]
        ids, counts = np.array([pair for bag in bags for pair in bag.items()]).T
        lengths, values = np.array(list(map(len, bags))), (1 + np.log(counts, dtype=np.float32)) * self._idf[ids]
        values /= np.repeat(np.sqrt(np.add.reduceat(values**2, starts_of(lengths))), lengths) + 1e-6
        rows = functional.embedding(ctx.tensor(ids), self.weights, sparse=True)
        return pool(rows * ctx.tensor(values * self._scale).unsqueeze(1), lengths, "sum")


class Classifier(LabelHead):
    """A linear layer on the mean and the maximum of a BiLSTM's states; for the linear head, on the words' mean.

    A baseline adds a bag of words, without which it learns next to nothing from a few hundred examples.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__(schema)
        self._pools = ("mean",) if settings.head == "linear" else ("mean", "max")
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(len(self._pools) * self.context.width, len(self.ids))
        self.bag = _BagOfWords(schema) if "idf" in schema else None

    def forward(self, x: Tensor, examples: Sequence[Example[str]], ctx: Context) -> Tensor:
        lengths = lengths_of(example.texts[0] for example in examples)
        h = self.context(x, lengths, ctx)
        scores = self.output(torch.cat([pool(h, lengths, how) for how in self._pools], 1))
        return scores + self.bag(examples, ctx) if self.bag else scores
