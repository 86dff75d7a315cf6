"""One head for all of a treebank's columns: a BiLSTM, a softmax for each kind of tag, lemmas, and a parser."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.arrays import NEVER, Arrays, grid, starts_of, unprefixed
from elmo_cli.tasks.layers import BiLSTM, Context, Dense, Head, Scores, random_weight
from elmo_cli.tasks.parse.data import TAG_COLUMNS, UNKNOWN, TreesSchema
from elmo_cli.tasks.parts.scripts_head import ScriptChooser
from elmo_cli.tasks.settings import Settings

_DISTANCES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, 21, 31])  # the least of each bucket
_SMOOTHING = 0.03
_TAG_WEIGHT = 1.5  # of each column of tags in the loss, where the arcs have 1


def _loss(scores: Tensor, gold: np.ndarray, ctx: Context, smoothing: float = _SMOOTHING) -> Tensor:
    return functional.cross_entropy(scores, ctx.tensor(gold), reduction="sum", label_smoothing=smoothing)


class _Arcs(nn.Module):
    """Biaffine scores of each word's head (Dozat and Manning 2017), with a term for its distance and side."""

    def __init__(self, width: int, schema: TreesSchema, settings: Settings) -> None:
        super().__init__()
        self._dropout, self._size, self._label_size = settings.dropout, width * 3 // 4, width * 3 // 8
        self._sizes = [self._size, self._size, self._label_size, self._label_size]
        self.roles = Dense(width, sum(self._sizes))
        self.query = Dense(self._size, self._size + 2 * len(_DISTANCES) + 2)
        self.root = random_weight(1, self._label_size, 0.1)
        self.relation = Dense(3 * self._label_size, max(len(schema.labels), 1))
        self._is_for_root = np.isin(schema.labels or [""], schema.root_labels)

    def forward(self, h: Tensor, ctx: Context) -> Sequence[Tensor]:
        """Each word as a dependent and as a head, for arcs and then for relations."""
        return ctx.dropout(functional.leaky_relu(self.roles(h, ctx), 0.1), self._dropout).split(self._sizes, 1)

    def arcs(self, roles: Sequence[Tensor], lengths: np.ndarray, ctx: Context) -> Iterator[tuple[np.ndarray, Tensor]]:
        """For sentences of similar length: their words' rows (n,), and those words' scores (n, T + 1) for each head."""
        queries, classes = self.query(roles[0], ctx), np.ceil(np.log2(np.maximum(lengths, 16)))
        for chosen in (classes == value for value in np.unique(classes)):
            rows, is_word = grid(starts_of(lengths)[chosen], lengths[chosen])
            query, by_distance = ctx.gather(queries, rows).split([self._size, queries.shape[1] - self._size], 2)
            scores = query @ ctx.gather(roles[1], rows).mT * self._size**-0.25
            offsets = np.arange(rows.shape[1]) - np.arange(rows.shape[1])[:, None]
            buckets = np.searchsorted(_DISTANCES, abs(offsets), "right") + len(_DISTANCES) * (offsets > 0)
            scores = scores + by_distance.gather(2, ctx.tensor(buckets).expand(len(rows), -1, -1))
            scores = scores.masked_fill(ctx.tensor(~is_word[:, None] | (offsets == 0)), NEVER)
            scores = torch.cat([2 * by_distance[..., -1:], scores], 2).flatten(0, 1)
            yield rows[is_word], ctx.gather(scores, np.flatnonzero(is_word))

    def relations(
        self, dependents: Tensor, governors: Tensor, heads: np.ndarray, lengths: np.ndarray, ctx: Context
    ) -> Tensor:
        """(N, labels), given each word's head. The root's relation is for the root alone."""
        rows = np.where(heads > 0, np.repeat(starts_of(lengths), lengths) + heads, 0)
        above = ctx.gather(torch.cat([self.root, governors]), rows)
        scores = self.relation(torch.cat([dependents, above, dependents * above], 1), ctx)
        if not self._is_for_root.any() or self._is_for_root.all():
            return scores
        return scores.masked_fill(ctx.tensor((heads == 0)[:, None] != self._is_for_root), NEVER)


class Parser(Head):
    def __init__(self, width: int, schema: TreesSchema, settings: Settings) -> None:
        super().__init__()
        self.context = BiLSTM(width, settings)
        both = self.context.width + width  # a word's own spelling says much about its tags and its lemma
        columns = (column for column in TAG_COLUMNS if column in schema.columns)
        self.tags = nn.ModuleDict({column: Dense(both, len(schema.columns[column])) for column in columns})
        self.lemmas = ScriptChooser(both, len(schema.lemmas)) if schema.lemmas else None
        self.parser = _Arcs(self.context.width, schema, settings) if schema.has_heads else None

    def forward(self, x: Tensor, features: Arrays, ctx: Context) -> Scores:
        """Each column's logits, by its name; and for each group of sentences, its `rows` and their `arcs`."""
        h = self.context(x, features["lengths"], ctx)
        both = torch.cat([h, x], 1)
        scores = {column: layer(both, ctx) for column, layer in self.tags.items()}
        if self.lemmas:
            scores["lemma"] = self.lemmas(both, unprefixed("lemma", features), ctx)
        if self.parser:
            roles = self.parser(h, ctx)
            scores["dependents"], scores["governors"] = roles[2:]
            for group, (rows, logits) in enumerate(self.parser.arcs(roles, features["lengths"], ctx)):
                scores[f"rows.{group}"], scores[f"arcs.{group}"] = ctx.tensor(rows), logits.log_softmax(1)
        return scores

    def relations(self, given: Arrays, ctx: Context) -> Scores:
        """Given each word's head."""
        assert self.parser
        dependents, governors = ctx.tensor(given["dependents"]), ctx.tensor(given["governors"])
        logits = self.parser.relations(dependents, governors, given["heads"], given["lengths"], ctx)
        return {"probabilities": logits.softmax(1)}

    def loss(self, x: Tensor, features: Arrays, targets: Arrays, ctx: Context) -> tuple[Tensor, int]:
        lengths, heads, gold = features["lengths"], targets["head"], targets["deprel"]
        h = self.context(x, lengths, ctx)
        both = torch.cat([h, x], 1)
        losses = [_TAG_WEIGHT * _loss(layer(both, ctx), targets[column], ctx) for column, layer in self.tags.items()]
        if self.lemmas:
            losses.append(0.5 * self.lemmas.loss(both, unprefixed("lemma", targets), ctx))
        if self.parser:
            roles = self.parser(h, ctx)
            losses += [_loss(logits, heads[rows], ctx, 0) for rows, logits in self.parser.arcs(roles, lengths, ctx)]
            logits = self.parser.relations(roles[2], roles[3], heads, lengths, ctx)
            is_possible = logits.detach().cpu().numpy()[np.arange(len(gold)), np.maximum(gold, 0)] > NEVER
            losses.append(_loss(logits, np.where((heads >= 0) & is_possible, gold, UNKNOWN), ctx, 0))
        return torch.stack(losses).sum(), len(x)


build = Parser
