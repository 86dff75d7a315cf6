"""The head that predicts the first and last word of an answer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Document
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Head, Schema
from elmo_cli.tasks.layers import NEVER, BiLSTM, Context, Dense, grid, lengths_of, pool, ranges, starts_of
from elmo_cli.tasks.matching import MATCHES, Attention, word_codes
from elmo_cli.tasks.qa.data import Choice, Golds
from elmo_cli.tasks.settings import Settings

_WINDOWS = (2, 5, 12)  # words on each side, over which matches with the question are summed
_FEATURES = MATCHES + 4 + 2 * len(_WINDOWS)


def _match_features(passage: Document, codes: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """Overlap with the question, around each word: (questions, words, _FEATURES) from (questions, words, MATCHES).

    A match is weighted by the inverse of the word's count in the passage.
    """
    _, kinds, counts = np.unique(codes[:, -1], return_inverse=True, return_counts=True)
    rarity, length = 1 / counts[kinds], len(kinds)
    weight = matches[:, :, -1] * rarity * np.array([word[:1].isalnum() for word in passage.words])
    weight /= weight.sum(1, keepdims=True) + 1
    sums, positions = np.pad(weight.cumsum(1), ((0, 0), (1, 0))), np.arange(length)
    sentences = np.array(passage.sentence_lengths())
    overlap = np.repeat(np.add.reduceat(weight, starts_of(sentences), 1), sentences, 1)
    before = (sums[:, positions] - sums[:, np.maximum(positions - reach, 0)] for reach in _WINDOWS)
    after = (sums[:, np.minimum(positions + 1 + reach, length)] - sums[:, positions + 1] for reach in _WINDOWS)
    best = overlap / (overlap.max(1, keepdims=True) + 1e-6)
    clues = [np.broadcast_to(rarity, weight.shape), best, *(3 * clue for clue in (weight, overlap, *before, *after))]
    return np.concatenate([matches, np.stack(clues, 2)], 2).astype(np.float32)


class Reader(Head[Golds, list[Choice]]):
    """Passage words attend to the question, as in BiDAF (Seo et al. 2017), and carry exact-match features, as in
    DrQA (Chen et al. 2017). A BiLSTM reads the whole passage again, and points at the answer's two ends.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._longest, self.context = int(schema["longest"]), BiLSTM(width, settings, depth=1)
        width = self.context.width
        # `focus` weighs a question's words, `gist` makes one vector of them, and `clues` embeds the match features.
        self.attention, self.focus, self.gist = Attention(width), nn.Linear(width, 1), nn.Linear(2 * width, width)
        self.merger, self.clues = Dense(4 * width, width), nn.Linear(_FEATURES, width)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.pointers = nn.Linear(width, 2 * self.reader.width)
        self.abstainer = nn.Linear(self.reader.width, 2) if schema["may_abstain"] else None

    def _log_probabilities(
        self, x: Tensor, examples: Sequence[Example[Golds]], ctx: Context
    ) -> tuple[Tensor, np.ndarray]:
        """(questions, 2, 1 + words) for the start and the end, where 0 is no answer; and the passages' lengths."""
        texts, counts = [text for e in examples for text in e.texts], np.array([len(e.texts) - 1 for e in examples])
        lengths, codes = lengths_of(texts), word_codes(texts)
        h, starts, firsts = self.context(x, lengths, ctx), starts_of(lengths), starts_of(counts + 1)
        passages, questions = ((starts[n], lengths[n]) for n in (np.repeat(firsts, counts), ranges(firsts + 1, counts)))

        rows, mask = grid(*questions)
        question = ctx.gather(h, rows)
        focus = self.focus(question).masked_fill(ctx.tensor(~mask).unsqueeze(2), NEVER).softmax(1)
        gist = self.gist(torch.cat([(focus * question).sum(1), question[:, 0]], 1))

        attended, matches = self.attention(h, codes, passages, questions, ctx)
        clues = [
            _match_features(texts[n], codes[starts[n] :][: lengths[n]], part.reshape(-1, lengths[n], MATCHES)).reshape(
                -1, _FEATURES
            )
            for n, part in zip(firsts, np.split(matches, np.cumsum(counts * lengths[firsts])[:-1]), strict=True)
        ]
        words, sizes = ctx.gather(h, ranges(*passages)), passages[1]
        whole = ctx.gather(gist, np.repeat(np.arange(len(sizes)), sizes))
        merged = self.merger(torch.cat([words, whole, words * attended, words * whole], 1), ctx)
        read = self.reader((merged + self.clues(ctx.tensor(np.concatenate(clues)))).relu(), sizes, ctx)

        rows, mask = grid(starts_of(sizes), sizes)
        scores = self.pointers(gist).view(len(sizes), 2, -1) @ ctx.gather(read, rows).mT
        none = self.abstainer(pool(read, sizes, "max")) if self.abstainer else scores.new_full((len(sizes), 2), NEVER)
        scores = scores.masked_fill(ctx.tensor(~mask).unsqueeze(1), NEVER)
        return torch.cat([none.unsqueeze(2), scores], 2).log_softmax(2), sizes

    def loss(self, x: Tensor, examples: Sequence[Example[Golds]], ctx: Context) -> tuple[Tensor, int]:
        """The negative log of the summed probability of a question's gold answers."""
        logs, _ = self._log_probabilities(x, examples, ctx)
        golds = [answers.spans if answers.texts else [(-1, -1)] for example in examples for answers in example.gold]
        counts = np.array([len(spans) for spans in golds])
        if not counts.any():
            return 0 * logs[:, :, 1].sum(), 0
        ends = np.array([span for spans in golds for span in spans]) + 1
        positions = (2 * np.repeat(np.arange(len(golds)), counts)[:, None] + [0, 1]) * logs.shape[2] + ends
        rows, mask = grid(starts_of(counts)[counts > 0], counts[counts > 0])
        each = ctx.gather(logs.flatten(), positions[rows]).sum(2).masked_fill(ctx.tensor(~mask), NEVER)
        return -each.logsumexp(1).sum(), len(each)

    def predict(self, x: Tensor, examples: Sequence[Example[Golds]], ctx: Context) -> list[list[Choice]]:
        logs, sizes = self._log_probabilities(x, examples, ctx)
        answers = (self._best(part[:, : size + 1]) for part, size in zip(logs.cpu().numpy(), sizes, strict=True))
        return [[next(answers) for _ in example.texts[1:]] for example in examples]

    def _best(self, logs: np.ndarray) -> Choice:
        """The likeliest span, or no answer, from one question's log probabilities (2, 1 + words)."""
        longest = min(self._longest, logs.shape[1] - 1)
        ends = np.lib.stride_tricks.sliding_window_view(
            np.pad(logs[1, 1:], (0, longest - 1), constant_values=NEVER), longest
        )
        spans = logs[0, 1:, None] + ends
        first, more = divmod(int(spans.argmax()), longest)
        if (none := logs[:, 0].sum()) > spans[first, more]:
            return Choice(0, 0, float(np.exp(none)))
        return Choice(first, first + more + 1, float(np.exp(spans[first, more])))
