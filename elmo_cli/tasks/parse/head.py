"""One head for all of a treebank's columns: a BiLSTM, a softmax for each kind of tag, lemmas, and a parser."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.documents.trees import EMPTY, Tree, Word
from elmo_cli.kernels.arborescence import best_tree
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import NEVER, BiLSTM, Context, Dense, cut, grid, lengths_of, random_weight, starts_of
from elmo_cli.tasks.parse.data import column_of
from elmo_cli.tasks.scripts import ScriptChooser
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.vocabulary import respelled

_UNKNOWN = -100  # a target that cross_entropy passes over
_DISTANCES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, 21, 31])  # the least of each bucket
_SMOOTHING = 0.03
_TAG_WEIGHT = 1.5  # of each column of tags in the loss, where the arcs have 1


def _loss(scores: Tensor, gold: Sequence[int] | np.ndarray, ctx: Context, smoothing: float = _SMOOTHING) -> Tensor:
    return functional.cross_entropy(scores, ctx.tensor(gold), reduction="sum", label_smoothing=smoothing)


class _Arcs(nn.Module):
    """Biaffine scores of each word's head (Dozat and Manning 2017), with a term for its distance and side."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._dropout, self._size, self._label_size = settings.dropout, width * 3 // 4, width * 3 // 8
        self._sizes = [self._size, self._size, self._label_size, self._label_size]
        self.roles = Dense(width, sum(self._sizes))
        self.query = Dense(self._size, self._size + 2 * len(_DISTANCES) + 2)
        self.root = random_weight(1, self._label_size, 0.1)
        self.relation = Dense(3 * self._label_size, max(len(schema["labels"]), 1))
        self._is_for_root = np.isin(schema["labels"] or [EMPTY], schema["root_labels"])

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

    def relations(self, roles: Sequence[Tensor], heads: np.ndarray, lengths: np.ndarray, ctx: Context) -> Tensor:
        """(N, labels), given each word's head. The root's relation is for the root alone."""
        rows = np.where(heads > 0, np.repeat(starts_of(lengths), lengths) + heads, 0)
        above = ctx.gather(torch.cat([self.root, roles[3]]), rows)
        scores = self.relation(torch.cat([roles[2], above, roles[2] * above], 1), ctx)
        if not self._is_for_root.any() or self._is_for_root.all():
            return scores
        return scores.masked_fill(ctx.tensor((heads == 0)[:, None] != self._is_for_root), NEVER)


class Parser(Head[Tree, Tree]):
    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._columns, self._relations = {str(key): tags for key, tags in schema["columns"].items()}, schema["labels"]
        named = {**self._columns, "deprel": self._relations}
        self._ids = {column: {tag: index for index, tag in enumerate(tags)} for column, tags in named.items()}
        self._apostrophe = schema.get("apostrophe", "")
        self.context = BiLSTM(width, settings)
        both = self.context.width + width  # a word's own spelling says much about its tags and its lemma
        self.tags = nn.ModuleDict({column: Dense(both, len(tags)) for column, tags in self._columns.items()})
        self.lemmas = ScriptChooser(both, schema["lemmas"]) if schema["lemmas"] else None
        self.parser = _Arcs(self.context.width, schema, settings) if schema["has_heads"] else None

    def _read(self, x: Tensor, examples: Sequence[Example[Tree]], ctx: Context) -> tuple[Tensor, Tensor, np.ndarray]:
        lengths = lengths_of(example.texts[0] for example in examples)
        h = self.context(x, lengths, ctx)
        return h, torch.cat([h, x], 1), lengths

    def loss(self, x: Tensor, examples: Sequence[Example[Tree]], ctx: Context) -> tuple[Tensor, int]:
        (h, both, lengths), words = self._read(x, examples, ctx), [w for e in examples for w in e.gold.words]

        def cells(column: str) -> list[str | None]:
            return [cell for example in examples for cell in column_of(example.gold, column)]

        def ids(column: str) -> np.ndarray:
            return np.array([_UNKNOWN if cell is None else self._ids[column][cell] for cell in cells(column)])

        losses = [_TAG_WEIGHT * _loss(layer(both, ctx), ids(column), ctx) for column, layer in self.tags.items()]
        if self.lemmas:
            forms = [respelled(word.form, self._apostrophe) for word in words]
            lemmas = [cell and respelled(cell, self._apostrophe) for cell in cells("lemma")]
            losses.append(0.5 * self.lemmas.loss(both, forms, lemmas, ctx))
        if self.parser:
            roles, heads = self.parser(h, ctx), np.array([_UNKNOWN if w.head is None else w.head for w in words])
            losses += [_loss(scores, heads[rows], ctx, 0) for rows, scores in self.parser.arcs(roles, lengths, ctx)]
            scores, gold = self.parser.relations(roles, heads, lengths, ctx), ids("deprel")
            is_possible = scores.detach().cpu().numpy()[np.arange(len(gold)), np.maximum(gold, 0)] > NEVER
            losses.append(_loss(scores, np.where((heads >= 0) & is_possible, gold, _UNKNOWN), ctx, 0))
        return torch.stack(losses).sum(), len(words)

    def _parse(self, parser: _Arcs, h: Tensor, lengths: np.ndarray, ctx: Context) -> tuple[Sequence[object], ...]:
        """Each word's head, its relation, and the probability of the two."""
        roles, heads, confidences = parser(h, ctx), np.zeros(len(h), np.int64), np.zeros(len(h))
        length_at = np.repeat(lengths, lengths)
        for rows, scores in parser.arcs(roles, lengths, ctx):
            table, start = scores.log_softmax(1).cpu().numpy(), 0
            while start < len(rows):
                end = start + length_at[rows[start]]
                heads[rows[start:end]] = best_tree(table[start:end, : end - start + 1])
                start = end
            confidences[rows] = np.exp(table[np.arange(len(rows)), heads[rows]])
        chances, best = parser.relations(roles, heads, lengths, ctx).softmax(1).max(1)
        relations = [(self._relations or [EMPTY])[index] for index in best.tolist()]
        return heads.tolist(), relations, (confidences * chances.cpu().numpy()).tolist()

    def predict(self, x: Tensor, examples: Sequence[Example[Tree]], ctx: Context) -> list[Tree]:
        (h, both, lengths), forms = self._read(x, examples, ctx), [w for e in examples for w in e.texts[0].words]
        found: dict[str, Sequence[object]] = {"form": forms}
        for column, layer in self.tags.items():
            found[column] = [self._columns[column][index] for index in layer(both, ctx).argmax(1).tolist()]
        if self.lemmas:
            found["lemma"] = self.lemmas.predict(both, [respelled(form, self._apostrophe) for form in forms], ctx)
        confidences: Sequence[object] = []
        if self.parser:
            found["head"], found["deprel"], confidences = self._parse(self.parser, h, lengths, ctx)
        columns = (found.get(name) or repeat(Word._field_defaults[name]) for name in Word._fields)
        parts = zip(examples, cut(list(map(Word, *columns)), lengths), cut(confidences, lengths), strict=True)
        return [example.gold._replace(words=words, confidences=sure) for example, words, sure in parts]
