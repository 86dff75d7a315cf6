"""The coreference head: it scores spans as mentions, prunes them, and ranks each mention's antecedents.

It follows Lee et al. 2017 and 2018, with a separate loss on mentions, which lets it keep singletons.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.tasks.arrays import NEVER, Arrays, cut, grid, prefixed
from elmo_cli.tasks.coref.data import ClustersSchema
from elmo_cli.tasks.coref.mentions import candidates, likeliest, mention_facts
from elmo_cli.tasks.layers import BiLSTM, Context, Dense, Head, Scores
from elmo_cli.tasks.settings import Settings

_REACH = 512  # how many mentions back an antecedent may be, so that the work is linear in the length
_BLOCK = 256  # mentions whose antecedents are scored at once
_RANKED = 32  # antecedents per mention that coarse-to-fine pruning keeps
_SPANS = 1 << 16  # candidate spans that are scored at once
_BUCKETS, _FLAGS = 12, 8  # distance buckets, and binary features of a pair of mentions


class _Mentions(NamedTuple):
    spans: np.ndarray  # (M, 2): start and end, in text order
    logits: Tensor  # (M,): mention scores
    features: np.ndarray  # (M, 6): from `mention_facts`


def _bucket(distance: np.ndarray) -> np.ndarray:
    """0 to 4 have a bucket each, and then come 5-7, 8-15, 16-31 and so on."""
    logarithmic = np.log2(np.maximum(distance, 1)).astype(np.int64) + 3
    return np.where(distance < 5, distance, logarithmic).clip(0, _BUCKETS - 1)


def _relations(mentions: _Mentions, block: np.ndarray, other: np.ndarray) -> np.ndarray:
    """(..., _FLAGS): which features but the sentence two mentions share, whether they nest, and if each is quoted."""
    a, b = mentions.features[block], mentions.features[other]
    nested = mentions.spans[block, 0] < mentions.spans[other, 1]
    flags = np.broadcast_arrays(*(a[..., k] == b[..., k] for k in range(1, 6)), nested, a[..., 1] % 2, b[..., 1] % 2)
    return np.stack(flags, -1, dtype=np.float32)


class Linker(Head):
    def __init__(self, width: int, schema: ClustersSchema, settings: Settings) -> None:
        super().__init__()
        self._longest, self._density = schema.longest, schema.density
        self._dropout, self.context, size = settings.dropout, BiLSTM(width, settings), settings.hidden
        self.ends, self.widths = Dense(self.context.width, 2 * size), nn.Parameter(torch.zeros(self._longest, size))
        self.mention = nn.Linear(size, 1)
        self.focus, self.summary = nn.Linear(self.context.width, 1), nn.Linear(2 * self.context.width + width, size)
        self.cheap = nn.Linear(size, size, bias=False)  # the coarse, bilinear score of an antecedent
        self.cheap_flags = nn.Parameter(torch.tensor([0.0, 2, 0, 1, 1, 0, 0, 0]))
        self.cheap_distances = nn.Parameter(-0.3 * torch.arange(_BUCKETS))
        self.sides, self.product = nn.Linear(size, 2 * size), Dense(size + _FLAGS, size)
        self.distances, self.link = nn.Parameter(torch.zeros(_BUCKETS**2, size)), nn.Linear(size, 1)

    def _mention_logits(self, ends: Tensor, spans: np.ndarray, ctx: Context) -> Tensor:
        first, last = ends.chunk(2, 1)
        widths = ctx.gather(self.widths, np.minimum(spans[:, 1] - spans[:, 0], self._longest) - 1)
        return self.mention((ctx.gather(first, spans[:, 0]) + ctx.gather(last, spans[:, 1] - 1) + widths).relu())[:, 0]

    def _candidate_logits(self, ends: Tensor, spans: np.ndarray, ctx: Context) -> Tensor:
        parts = (spans[first : first + _SPANS] for first in range(0, len(spans), _SPANS))
        return torch.cat([self._mention_logits(ends, part, ctx) for part in parts])

    def _summaries(self, x: Tensor, h: Tensor, spans: np.ndarray, ctx: Context) -> Tensor:
        """(M, hidden): a vector for each span, from its first and last state and attention over its words."""
        rows, mask = grid(spans[:, 0], np.minimum(spans[:, 1] - spans[:, 0], self._longest))
        focus = ctx.gather(self.focus(h), rows).masked_fill(ctx.tensor(~mask).unsqueeze(2), NEVER).softmax(1)
        parts = ctx.gather(h, spans[:, 0]), ctx.gather(h, spans[:, 1] - 1), (focus * ctx.gather(x, rows)).sum(1)
        return ctx.dropout(self.summary(torch.cat(parts, 1)), self._dropout / 2)

    def _rank(self, mentions: _Mentions, g: Tensor, block: np.ndarray, ctx: Context) -> tuple[np.ndarray, Tensor]:
        """The top antecedents (B, K) of B mentions, and scores (B, 1 + K) in which 0 is no antecedent.

        `g` (M, hidden) has a vector for each of the document's mentions.
        """
        near, column = np.arange(max(block[0] - _REACH, 0), block[-1] + 1), block[:, None]
        earlier, later = g[near[0] : near[-1] + 1], g[block[0] : block[-1] + 1]
        log_mention = functional.logsigmoid(mentions.logits[near[0] : near[-1] + 1])
        cheap = self.cheap(later) @ earlier.T / g.shape[1] ** 0.5 + log_mention
        flags, distance = _relations(mentions, column, near[None]), _bucket(column - near)
        cheap = cheap + ctx.tensor(flags) @ self.cheap_flags + self.cheap_distances[ctx.tensor(distance)]
        cheap = cheap.masked_fill(ctx.tensor((near >= column) | (near < column - _REACH)), NEVER)
        cheap, best = cheap.topk(min(_RANKED, len(near)))
        picked = best.cpu().numpy()
        flags, distance = np.take_along_axis(flags, picked[:, :, None], 1), np.take_along_axis(distance, picked, 1)
        apart = _bucket(mentions.features[column, 0] - mentions.features[near[picked], 0])
        left, right = self.sides(earlier).chunk(2, 1)
        hidden = self.product(torch.cat([later.unsqueeze(1) * ctx.gather(earlier, picked), ctx.tensor(flags)], 2), ctx)
        hidden = hidden + left[-len(block) :].unsqueeze(1) + ctx.gather(right, picked)
        hidden = hidden + ctx.gather(self.distances, distance * _BUCKETS + apart)
        scores = cheap + self.link(hidden.relu())[:, :, 0] + log_mention[-len(block) :].unsqueeze(1)
        return near[picked], functional.pad(scores, (1, 0))

    def _documents(self, x: Tensor, features: Arrays, ctx: Context) -> list[tuple[Tensor, Tensor, np.ndarray]]:
        """Each one's inputs, states and facts."""
        columns = x, self.context(x, features["sentences"], ctx), features["facts"]
        return list(zip(*(cut(column, features["lengths"]) for column in columns), strict=True))

    def _ranked(
        self, x: Tensor, h: Tensor, mentions: _Mentions, ctx: Context
    ) -> list[tuple[np.ndarray, np.ndarray, Tensor]]:
        blocks = [np.arange(n, min(n + _BLOCK, len(mentions.spans))) for n in range(0, len(mentions.spans), _BLOCK)]
        if not blocks:
            return []
        g = torch.cat([self._summaries(x, h, mentions.spans[block], ctx) for block in blocks])
        return [(block, *self._rank(mentions, g, block, ctx)) for block in blocks]

    def forward(self, x: Tensor, features: Arrays, ctx: Context) -> Scores:
        """Under each document's number: the logits of its `candidates`, and what `antecedents` will need."""
        scores = Scores()
        for number, (inputs, h, facts) in enumerate(self._documents(x, features, ctx)):
            ends = self.ends(h, ctx)
            logits = self._candidate_logits(ends, candidates(facts, self._longest), ctx)
            scores |= prefixed(number, {"inputs": inputs, "states": h, "ends": ends, "candidates": logits})
        return scores

    def antecedents(self, given: Arrays, ctx: Context) -> Scores:
        """For a document's kept `spans`: their `logits`, their best `antecedents` (M, K), and `links` (M, 1 + K)."""
        inputs, h, ends = (ctx.tensor(given[name]) for name in ("inputs", "states", "ends"))
        mentions = _Mentions(given["spans"], self._mention_logits(ends, given["spans"], ctx), given["mention_facts"])
        _, antecedents, links = zip(*self._ranked(inputs, h, mentions, ctx), strict=True)
        return {
            "logits": mentions.logits,
            "antecedents": ctx.tensor(np.concatenate(antecedents)),
            "links": torch.cat(links),
        }

    def _document_loss(self, inputs: Tensor, h: Tensor, facts: np.ndarray, gold: np.ndarray, ctx: Context) -> Tensor:
        """`gold` has each mention's cluster, start and end."""
        cluster_of = {(start, end): cluster for cluster, start, end in gold.tolist()}
        ends, spans = self.ends(h, ctx), candidates(facts, self._longest)
        logits, place = self._candidate_logits(ends, spans, ctx), [len(h) + 1, 1]
        is_gold = np.isin(spans @ place, gold[:, 1:] @ place).astype(np.float32)
        loss = functional.binary_cross_entropy_with_logits(logits, ctx.tensor(is_gold), reduction="sum")
        kept = likeliest(spans, logits.detach().cpu().numpy(), facts, self._density, list(cluster_of))
        mentions = _Mentions(kept, self._mention_logits(ends, kept, ctx), mention_facts(kept, facts))
        clusters = np.array([cluster_of.get((start, end), -1) for start, end in kept.tolist()])
        for block, antecedents, scores in self._ranked(inputs, h, mentions, ctx):
            right = (clusters[antecedents] == clusters[block, None]) & (clusters[antecedents] >= 0)
            right &= scores[:, 1:].detach().cpu().numpy() > NEVER / 2
            wrong = ctx.tensor(~np.column_stack([~right.any(1), right]))
            loss = loss + (scores.logsumexp(1) - scores.masked_fill(wrong, NEVER).logsumexp(1)).sum()
        return loss

    def loss(self, x: Tensor, features: Arrays, targets: Arrays, ctx: Context) -> tuple[Tensor, int]:
        """The marginal likelihood of all correct antecedents. For an entity's first mention, that is no antecedent."""
        total, gold = x.new_zeros(()), targets["mentions"]
        for number, document in enumerate(self._documents(x, features, ctx)):
            total = total + self._document_loss(*document, gold[gold[:, 0] == number, 1:], ctx)
        return total, len(x)


build = Linker
