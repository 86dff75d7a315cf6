"""The classifier's head, that for pairs or that for variants of one sequence, with one output."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.classify.head import Classifier
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema, reads_mutations
from elmo_cli.tasks.layers import Context, Dense, lengths_of, pool, random_weight, starts_of
from elmo_cli.tasks.pair import head as pair
from elmo_cli.tasks.regress.mutations import Mutation, mutations, residues_of
from elmo_cli.tasks.settings import Settings


class _Variants(nn.Module):
    """A network on the sum of a variant's mutations, so that their effects can depend on each other.

    Each has an embedding, one for its site, and its residue's vector as that site scales it: the last two serve a
    mutation that training never saw.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._consensus, self._dropout, size = schema["consensus"], settings.dropout, settings.hidden
        self._ids = {key: index for index, key in enumerate(schema["mutations"], 1)}
        self.mutations = random_weight(len(self._ids) + 1, size, 0)
        self.sites = random_weight(len(self._consensus) + 1, 2 * size, 0)
        self.residue, self.output = Dense(width, size), nn.Linear(size, 1)
        self.epistasis = Dense(size, size)

    def _found(self, examples: Sequence[Example[float]]) -> tuple[list[Mutation], np.ndarray]:
        """All their mutations, and how many each has. Each starts with one that stands for the consensus itself."""
        first = Mutation(len(self._consensus), "", 0)
        each = [(first, *mutations(self._consensus, residues_of(example.texts[0]))) for example in examples]
        return [mutation for own in each for mutation in own], np.array(list(map(len, each)))

    def rows(self, examples: Sequence[Example[float]]) -> np.ndarray:
        found, counts = self._found(examples)
        starts = starts_of(lengths_of(example.texts[0] for example in examples))
        return np.repeat(starts, counts) + [mutation.position for mutation in found]

    def forward(self, x: Tensor, examples: Sequence[Example[float]], ctx: Context) -> Tensor:
        found, counts = self._found(examples)
        ids = ctx.tensor([self._ids.get(mutation[:2], 0) for mutation in found])
        site, scale = functional.embedding(ctx.tensor([own.site for own in found]), self.sites, sparse=True).chunk(2, 1)
        own = functional.embedding(ids, self.mutations, padding_idx=0, sparse=True)
        h = pool(own + site + (0.1 + scale) * self.residue(x, ctx), counts, "sum")
        h = functional.gelu(self.epistasis(ctx.dropout(functional.gelu(h), self._dropout), ctx))
        scores: Tensor = self.output(h)
        return scores


class Regressor(Head[float, np.ndarray]):
    """It learns standardised values, by Huber's loss, so that an outlier cannot take over."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._mean, self._spread = schema["mean"], schema["spread"]
        build = pair.build if schema.get("pairs") else _Variants if reads_mutations(schema, settings) else Classifier
        self.scorer = build(width, {**schema, "labels": ["value"]}, settings)

    def rows(self, examples: Sequence[Example[float]]) -> np.ndarray | None:
        return self.scorer.rows(examples) if isinstance(self.scorer, _Variants) else None

    def loss(self, x: Tensor, examples: Sequence[Example[float]], ctx: Context) -> tuple[Tensor, int]:
        gold = np.array([[(example.gold - self._mean) / self._spread] for example in examples], np.float32)
        return functional.huber_loss(self.scorer(x, examples, ctx), ctx.tensor(gold), "sum", 2.0), len(examples)

    def predict(self, x: Tensor, examples: Sequence[Example[float]], ctx: Context) -> list[np.ndarray]:
        return list(self.scorer(x, examples, ctx).cpu().numpy().astype(np.float64) * self._spread + self._mean)
