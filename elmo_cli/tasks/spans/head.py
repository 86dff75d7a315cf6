"""The head that finds spans: a tagger for each level of nesting, all on one BiLSTM (Straková et al. 2019)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Range
from elmo_cli.documents.tags import spans_of, tags_of
from elmo_cli.documents.visible import clean
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import BiLSTM, Context, lengths_of, starts_of
from elmo_cli.tasks.scripts import ScriptChooser
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.spans.data import Found, Placed, Ranges, levels_of
from elmo_cli.tasks.tag.head import Tagger


def _size_in(word: str, kept: str, from_end: bool) -> int:
    """The code points of `word` that are `kept`, which is in composed Unicode."""
    parts = ((n, word[len(word) - n :] if from_end else word[:n]) for n in range(len(word), 0, -1))
    return next((n for n, part in parts if clean(part) == kept), len(word))


class _Level(nn.Module):
    """Spans that do not overlap. If training spans start or end inside words, it chooses what to trim from those."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self.tagger = Tagger(width, schema, replace(settings, head="linear"))
        sides = enumerate(schema["trims"])
        self.trims: Any = nn.ModuleDict({str(n): ScriptChooser(width, own, 16) for n, own in sides if own[1:]})

    def loss(self, h: Tensor, examples: Sequence[Example[Ranges]], golds: list[list[Placed]], ctx: Context) -> Tensor:
        tagged, edges, words = [], [], list[str]()
        for example, gold in zip(examples, golds, strict=True):
            tagged.append(Example(example.documents, tags_of([own.span for own in gold], example.size, "BIOES")))
            edges += [((len(words) + span.start, a), (len(words) + span.end - 1, b)) for span, a, b in gold]
            words += example.documents[0].words
        total = self.tagger.loss(h, tagged, ctx)[0]
        for side, chooser in self.trims.items() if edges else ():
            rows, kept = zip(*(pair[int(side)] for pair in edges), strict=True)
            total = total + chooser.loss(ctx.gather(h, rows), [words[row] for row in rows], kept, ctx)
        return total

    def _kept(self, side: int, h: Tensor, rows: Sequence[int], words: Sequence[str], ctx: Context) -> list[int]:
        """How many code points of each of these words are in its span."""
        forms = [words[row] for row in rows]
        if str(side) not in self.trims or not rows:
            return list(map(len, forms))
        kept = self.trims[str(side)].predict(ctx.gather(h, rows), forms, ctx)
        return [_size_in(form, own, not side) for form, own in zip(forms, kept, strict=True)]

    def predict(self, h: Tensor, examples: Sequence[Example[Ranges]], ctx: Context) -> list[Found]:
        texts, tagged = [example.texts[0] for example in examples], self.tagger.predict(h, examples, ctx)  # type: ignore[arg-type]
        at, words = starts_of(lengths_of(texts)), [word for text in texts for word in text.words]
        spans = [(n, span) for n, own in enumerate(tagged) for span in spans_of(own.tags)]
        firsts = self._kept(0, h, [at[n] + span.start for n, span in spans], words, ctx)
        lasts = self._kept(1, h, [at[n] + span.end - 1 for n, span in spans], words, ctx)
        ranges, offsets = [list[Range]() for _ in texts], {n: texts[n].offsets() for n in dict(spans)}
        for (n, span), first, last in zip(spans, firsts, lasts, strict=True):
            start, end = offsets[n][span.start][1] - first, offsets[n][span.end - 1][0] + last
            start, end = (start, end) if start < end else offsets[n][span.start]
            ranges[n].append(Range(start, end, span.label, tagged[n].probability_of(span)))
        return [Found(own, tags.probabilities.tolist()) for own, tags in zip(ranges, tagged, strict=True)]


def _merged(*levels: Found) -> Found:
    """A range that two levels find is one, with the higher confidence."""
    distinct = {span[:3]: span for span in sorted(span for level in levels for span in level.ranges)}
    return Found(list(distinct.values()), np.min([level.confidences for level in levels], 0).tolist())


class SpanTagger(Head[Ranges, Found]):
    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self.context = BiLSTM(width, settings)
        self.levels: Any = nn.ModuleList(_Level(self.context.width, schema, settings) for _ in range(schema["levels"]))

    def loss(self, x: Tensor, examples: Sequence[Example[Ranges]], ctx: Context) -> tuple[Tensor, int]:
        h, golds = self.context(x, lengths_of(e.texts[0] for e in examples), ctx), list(map(levels_of, examples))
        by_depth = ([own[depth] if own[depth:] else [] for own in golds] for depth in range(len(self.levels)))
        losses = [level.loss(h, examples, own, ctx) for level, own in zip(self.levels, by_depth, strict=True)]
        return torch.stack(losses).sum(), len(h)

    def predict(self, x: Tensor, examples: Sequence[Example[Ranges]], ctx: Context) -> list[Found]:
        h = self.context(x, lengths_of(example.texts[0] for example in examples), ctx)
        return list(map(_merged, *(level.predict(h, examples, ctx) for level in self.levels)))
