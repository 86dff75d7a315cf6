"""The head that tags each word."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.documents.tags import OUTSIDE, UNKNOWN, legal_links, span_starts, spans_of, tag_set, tags_of
from elmo_cli.kernels.crf import Crf, best_legal_paths
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import BiLSTM, Context, cut, lengths_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.tag.data import Tagged, Tags


class Tagger(Head[Tags, Tagged]):
    """Spans are learned in BIOES under a CRF (Lample et al. 2016), and other tags under a softmax.

    Very many kinds of span get a softmax too, with decoding kept to legal sequences (Lester et al. 2020).
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._scheme = schema["scheme"]
        self._tags = tag_set(schema["labels"], "BIOES") if self._scheme else schema["labels"]
        self._ids = {tag: index for index, tag in enumerate(self._tags)}
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(self.context.width, len(self._tags))
        self.crf = Crf(legal_links(self._tags)) if self._scheme and schema.get("crf", True) else None

    def _scores(self, x: Tensor, examples: Sequence[Example[Tags]], ctx: Context) -> tuple[Tensor, np.ndarray]:
        """(N, tags), and the length of each sentence."""
        lengths = lengths_of(example.texts[0] for example in examples)
        return self.output(self.context(x, lengths, ctx)), lengths

    def _allowed(self, given: Tags, gold: Tags) -> np.ndarray:
        """(words, tags): what each word's tag may be. A span may run on into a word whose tag is not known."""
        allowed = np.zeros((len(gold), len(self._tags)), bool)
        for index, tag in enumerate(gold):
            if given[index] == UNKNOWN:
                allowed[index] = True
            elif self._scheme and tag != OUTSIDE and UNKNOWN in given[max(index - 1, 0) : index + 2]:
                allowed[index, [self._ids[prefix + tag[1:]] for prefix in "BIES"]] = True
            else:
                allowed[index, self._ids[tag]] = True
        return allowed

    def _log_partition(self, scores: Tensor, lengths: np.ndarray) -> Tensor:
        return self.crf.log_partition(scores, lengths) if self.crf else scores.logsumexp(1).sum()

    def loss(self, x: Tensor, examples: Sequence[Example[Tags]], ctx: Context) -> tuple[Tensor, int]:
        scores, lengths = self._scores(x, examples, ctx)
        golds = [example.gold for example in examples]
        if self._scheme:
            golds = [tags_of(spans_of(gold, self._scheme), len(gold), "BIOES") for gold in golds]
        if any(UNKNOWN in example.gold for example in examples):
            allowed = np.concatenate([self._allowed(e.gold, gold) for e, gold in zip(examples, golds, strict=True)])
            masked = scores.masked_fill(torch.as_tensor(~allowed, device=scores.device), -np.inf)
            loss = self._log_partition(scores, lengths) - self._log_partition(masked, lengths)
            return loss, int((~allowed.all(1)).sum())  # the likelihood of all that agrees (Tsuboi et al. 2008)
        tags = np.array([self._ids[tag] for gold in golds for tag in gold])
        if self.crf:
            return self.crf.loss(scores, tags, lengths), len(tags)
        return functional.cross_entropy(scores, ctx.tensor(tags), reduction="sum"), len(tags)

    def predict(self, x: Tensor, examples: Sequence[Example[Tags]], ctx: Context) -> list[Tagged]:
        scores, lengths = self._scores(x, examples, ctx)
        if self.crf:
            path, probabilities, follows = self.crf.decode(scores, lengths)
        else:
            table = scores.softmax(1).cpu().numpy()
            path = best_legal_paths(scores, *span_starts(self._tags), lengths) if self._scheme else table.argmax(1)
            probabilities = follows = table[np.arange(len(path)), path]
        parts = [self._tags[index] for index in path], probabilities, follows
        return [Tagged(*row) for row in zip(*(cut(part, lengths) for part in parts), strict=True)]
