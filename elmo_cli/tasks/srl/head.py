"""The head that finds predicates and tags their arguments."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.documents.brackets import VERB
from elmo_cli.documents.document import Frame, Span
from elmo_cli.documents.tags import span_starts, spans_of, tag_set, tags_of
from elmo_cli.kernels.crf import best_legal_paths
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import BiLSTM, Context, Dense, cut, lengths_of, random_weight, ranges, starts_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.srl.data import Frames, Roles

_MAX_DISTANCE = 16  # from the predicate, in words; greater distances share an embedding
_BATCH_WORDS = 30_000  # decoded at once; a sentence is read once for each predicate


class RoleTagger(Head[Frames, Roles]):
    """A deep BiLSTM tagger with constrained decoding (He et al. 2017).

    Its first layer reads a sentence once, and finds the predicates. The others read it for each predicate, with the
    predicate's state and an embedding of each word's distance from it added to the input.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._tags = tag_set(schema["labels"], "BIO")
        self._ids = {tag: index for index, tag in enumerate(self._tags)}
        self.context = BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.finder, self.predicate = nn.Linear(width, 1), nn.Linear(width, width)
        self.distances = random_weight(2 * _MAX_DISTANCE + 1, width, 0.3)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.output = Dense(self.reader.width, len(self._tags))

    def _scores(
        self, h: Tensor, starts: np.ndarray, lengths: np.ndarray, verbs: Sequence[Span], ctx: Context
    ) -> tuple[Tensor, np.ndarray]:
        """For each word of each predicate's sentence: its tags' scores (M, tags), and whether it is the predicate."""
        positions, sentence_of = ranges(np.zeros_like(lengths), lengths), np.repeat(np.arange(len(verbs)), lengths)
        first, last = np.array([(verb.start, verb.end - 1) for verb in verbs]).T
        distance = np.clip(
            positions - np.clip(positions, first[sentence_of], last[sentence_of]), -_MAX_DISTANCE, _MAX_DISTANCE
        )
        x = ctx.gather(h, starts[sentence_of] + positions) + ctx.gather(self.distances, distance + _MAX_DISTANCE)
        x = x + ctx.gather(self.predicate(ctx.gather(h, starts + first)), sentence_of)
        return self.output(self.reader(x, lengths, ctx), ctx), distance == 0

    def loss(self, x: Tensor, examples: Sequence[Example[Frames]], ctx: Context) -> tuple[Tensor, int]:
        lengths = lengths_of(example.texts[0] for example in examples)
        h, starts = self.context(x, lengths, ctx), starts_of(lengths)
        sentence_of, frames = [n for n, e in enumerate(examples) for _ in e.gold], [f for e in examples for f in e.gold]
        is_predicate = np.zeros(len(x), np.float32)
        is_predicate[[starts[n] + frame.predicate.start for n, frame in zip(sentence_of, frames, strict=True)]] = 1
        loss = functional.binary_cross_entropy_with_logits(
            self.finder(h)[:, 0], ctx.tensor(is_predicate), reduction="sum"
        )
        if frames:
            scores, _ = self._scores(
                h, starts[sentence_of], lengths[sentence_of], [frame.predicate for frame in frames], ctx
            )
            pairs = zip(frames, lengths[sentence_of], strict=True)
            tags = [self._ids[tag] for frame, length in pairs for tag in tags_of(frame.arguments, length, "BIO")]
            loss = loss + functional.cross_entropy(scores, ctx.tensor(tags), reduction="sum")
        return loss, len(x)

    def _decode(
        self, h: Tensor, starts: np.ndarray, lengths: np.ndarray, verbs: Sequence[Span], ctx: Context
    ) -> Iterator[Frame]:
        scores, is_verb = self._scores(h, starts, lengths, verbs, ctx)
        logs = scores.log_softmax(1).cpu()
        logs[torch.from_numpy(is_verb), 1:] = -np.inf  # the predicate is outside its own arguments
        path = best_legal_paths(logs, *span_starts(self._tags), lengths)
        chosen = logs.numpy()[np.arange(len(path)), path]
        for verb, ids, log_probabilities in zip(verbs, cut(path, lengths), cut(chosen, lengths), strict=True):
            spans = spans_of([self._tags[index] for index in ids])
            yield Frame(verb, spans, [float(np.exp(log_probabilities[span.start : span.end].mean())) for span in spans])

    def predict(self, x: Tensor, examples: Sequence[Example[Frames]], ctx: Context) -> list[Roles]:
        lengths = lengths_of(example.texts[0] for example in examples)
        h, starts = self.context(x, lengths, ctx), starts_of(lengths)
        found = [np.flatnonzero(part > 0).tolist() for part in cut(self.finder(h)[:, 0].cpu().numpy(), lengths)]
        verbs = [
            [frame.predicate for frame in e.gold] if e.is_labelled else [Span(word, word + 1, VERB) for word in words]
            for e, words in zip(examples, found, strict=True)
        ]
        counts, every = list(map(len, verbs)), [verb for sentence in verbs for verb in sentence]
        sentence_of, size = np.repeat(np.arange(len(examples)), counts), _BATCH_WORDS // lengths.max() + 1
        frames: list[Frame] = []
        for first in range(0, len(every), size):
            part = slice(first, first + size)
            frames += self._decode(h, starts[sentence_of[part]], lengths[sentence_of[part]], every[part], ctx)
        return [Roles(*both) for both in zip(cut(frames, counts), found, strict=True)]
