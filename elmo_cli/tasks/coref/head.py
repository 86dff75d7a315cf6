"""The coreference head: it scores spans as mentions, prunes them, and ranks each mention's antecedents.

It follows Lee et al. 2017 and 2018, with a separate loss on mentions, which lets it keep singletons.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.documents.document import Clusters, Document, Mention
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import NEVER, BiLSTM, Context, Dense, cut, grid, lengths_of, ranges, starts_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.vocabulary import key_of

_LOWEST_LOGIT = -2.0  # spans that score less are pruned
_REACH = 512  # how many mentions back an antecedent may be, so that the work is linear in the length
_BLOCK = 256  # mentions whose antecedents are scored at once
_RANKED = 32  # antecedents per mention that coarse-to-fine pruning keeps
_SPANS = 1 << 16  # candidate spans that are scored at once
_BUCKETS, _FLAGS = 12, 8  # distance buckets, and binary features of a pair of mentions


class _Mentions(NamedTuple):
    spans: np.ndarray  # (M, 2): start and end, in text order
    logits: Tensor  # (M,): mention scores
    features: np.ndarray  # (M, 6): ids of its sentence, quotation, text, first word, last word and last name


def _pruned(spans: np.ndarray, logits: np.ndarray, most: int, kept: Sequence[Mention]) -> list[int]:
    """Indices of at most `most` top-scoring spans (S, 2) that cross neither a better one nor one of `kept`."""
    last_end, first_start, chosen = dict[int, int](), dict[int, int](), list[int]()

    def keep(start: int, end: int) -> None:
        last_end[start], first_start[end] = max(last_end.get(start, 0), end), min(first_start.get(end, start), start)

    for start, end in kept:
        keep(start, end)
    for index in np.argsort(-logits, kind="stable")[: 2 * most].tolist():
        start, end = spans[index].tolist()
        if logits[index] < _LOWEST_LOGIT or len(chosen) >= most:
            break
        if not any(last_end.get(w, 0) > end or first_start.get(w, start) < start for w in range(start + 1, end)):
            keep(start, end)
            chosen.append(index)
    return chosen


def _features(text: Document, sentences: np.ndarray, spans: np.ndarray) -> np.ndarray:
    quotation, count, inside = [], 0, False  # odd inside quotation marks
    for word in text.words:
        opens = word in ("“", "``", "«", "„") or (word == '"' and not inside)
        if opens or (inside and word in ("”", "''", "»", '"')):
            count, inside = count + 1 + (opens and inside), opens
        quotation.append(count)
    seen: dict[object, int] = {}
    rows, sentence_of = [], np.repeat(np.arange(len(sentences)), sentences)
    for start, end in spans.tolist():
        keys = tuple(map(key_of, text.words[start:end]))
        names = [key_of(word) for word in text.words[start:end] if word[:1].isupper() and len(word) > 3]
        forms = keys, keys[0], keys[-1], names[-1] if names else (start, end)
        rows.append([sentence_of[start], quotation[start], *(seen.setdefault(form, len(seen)) for form in forms)])
    return np.array(rows, np.int64).reshape(-1, 6)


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


class Linker(Head[Clusters, Clusters]):
    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._longest, self._density, self._singletons = int(schema["longest"]), schema["density"], schema["singletons"]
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

    def _mentions(
        self, h: Tensor, example: Example[Clusters], gold: Sequence[Mention], ctx: Context
    ) -> tuple[_Mentions, Tensor]:
        """The mentions to link, which in training include the `gold` ones, and the loss of finding those."""
        sentences, ends = np.array(example.documents[0].sentences), self.ends(h, ctx)
        room = np.minimum(np.repeat(np.cumsum(sentences), sentences) - np.arange(len(h)), self._longest)
        spans = np.column_stack([np.repeat(np.arange(len(h)), room), ranges(np.arange(len(h)) + 1, room)])
        logits = torch.cat(
            [self._mention_logits(ends, spans[n : n + _SPANS], ctx) for n in range(0, len(spans), _SPANS)]
        )
        is_gold = np.zeros(len(spans), np.float32)
        firsts = starts_of(room)
        is_gold[[firsts[start] + end - start - 1 for start, end in gold if end - start <= room[start]]] = 1
        loss = functional.binary_cross_entropy_with_logits(logits, ctx.tensor(is_gold), reduction="sum")
        likely = _pruned(spans, logits.detach().cpu().numpy(), int(self._density * len(h)) + 10, gold)
        kept = sorted({*gold, *map(tuple, spans[likely].tolist())}, key=lambda span: (span[0], -span[1]))
        chosen = np.array(kept, np.int64).reshape(-1, 2)
        features = _features(example.texts[0], sentences, chosen)
        return _Mentions(chosen, self._mention_logits(ends, chosen, ctx), features), loss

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

    def _documents(
        self, x: Tensor, examples: Sequence[Example[Clusters]], ctx: Context
    ) -> list[tuple[Example[Clusters], Tensor, Tensor]]:
        h = self.context(x, np.concatenate([example.documents[0].sentences for example in examples]), ctx)
        lengths = lengths_of(example.texts[0] for example in examples)
        return list(zip(examples, cut(x, lengths), cut(h, lengths), strict=True))

    def _ranked(
        self, x: Tensor, h: Tensor, mentions: _Mentions, ctx: Context
    ) -> list[tuple[np.ndarray, np.ndarray, Tensor]]:
        blocks = [np.arange(n, min(n + _BLOCK, len(mentions.spans))) for n in range(0, len(mentions.spans), _BLOCK)]
        if not blocks:
            return []
        g = torch.cat([self._summaries(x, h, mentions.spans[block], ctx) for block in blocks])
        return [(block, *self._rank(mentions, g, block, ctx)) for block in blocks]

    def loss(self, x: Tensor, examples: Sequence[Example[Clusters]], ctx: Context) -> tuple[Tensor, int]:
        """The marginal likelihood of all correct antecedents. For an entity's first mention, that is no antecedent."""
        total = x.new_zeros(())
        for example, words, h in self._documents(x, examples, ctx):
            entity_of = {mention: number for number, cluster in enumerate(example.gold) for mention in cluster}
            mentions, loss = self._mentions(h, example, list(entity_of), ctx)
            entities = np.array([entity_of.get((start, end), -1) for start, end in mentions.spans.tolist()])
            for block, antecedents, scores in self._ranked(words, h, mentions, ctx):
                right = (entities[antecedents] == entities[block, None]) & (entities[antecedents] >= 0)
                right &= scores[:, 1:].detach().cpu().numpy() > NEVER / 2
                wrong = ctx.tensor(~np.column_stack([~right.any(1), right]))
                loss = loss + (scores.logsumexp(1) - scores.masked_fill(wrong, NEVER).logsumexp(1)).sum()
            total = total + loss
        return total, len(x)

    def predict(self, x: Tensor, examples: Sequence[Example[Clusters]], ctx: Context) -> list[Clusters]:
        predictions: list[Clusters] = []
        for example, words, h in self._documents(x, examples, ctx):
            mentions, _ = self._mentions(h, example, (), ctx)
            roots, clusters = list[int](), dict[int, list[int]]()
            for block, antecedents, scores in self._ranked(words, h, mentions, ctx):
                for mention, options, choice in zip(
                    block.tolist(), antecedents, scores.argmax(1).tolist(), strict=True
                ):
                    roots.append(roots[options[choice - 1]] if choice else mention)
                    clusters.setdefault(roots[-1], []).append(mention)
            alone, spans = (mentions.logits > 0).tolist(), mentions.spans.tolist()
            kept = (members for members in clusters.values() if members[1:] or (self._singletons and alone[members[0]]))
            predictions.append([[(spans[member][0], spans[member][1]) for member in members] for members in kept])
        return predictions
