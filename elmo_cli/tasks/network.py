"""A task's network: each word's mix beside its static vector, its own embedding and spelling, and a head on top."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.mix import ScalarMix
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Kind, Schema
from elmo_cli.tasks.layers import Context, Dense, pool, random_weight
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.states import States
from elmo_cli.tasks.vocabulary import AFFIXES, UNKNOWN, Vocabulary, affix_ids, respelled

_BATCH_WORDS = 6000  # a batch of long examples ends here, whatever its size
_LETTER_SIZE = 24
_ARTICLE_DROPOUT = 0.2


class Inputs(NamedTuple):
    """What the network is given about a word, beside the word itself."""

    layers: int  # of the language models; 0 for a baseline
    dimension: int  # of each layer
    given: bool  # whether the word embeddings start from a file's
    vectors: int = 0  # the size of the model's word vectors, if they are read


class _Spelling(nn.Module):
    """Filters three characters wide, and the maximum of each over the word (Ma and Hovy 2016)."""

    def __init__(self, vocabulary: Vocabulary, size: int) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        self.letters = random_weight(vocabulary.spelling_size, _LETTER_SIZE, 0.5)
        self.filters = nn.Linear(3 * _LETTER_SIZE, size)

    def forward(self, words: Iterable[str], ctx: Context) -> Tensor:
        spellings = list(map(self._vocabulary.spelling, words))
        x = ctx.gather(self.letters, np.fromiter(chain(*spellings, (UNKNOWN, UNKNOWN)), np.int64))
        # After each word come two windows that reach into the next one.
        lengths = np.array([(len(spelling) - 2, 2) for spelling in spellings]).ravel()
        return pool(self.filters(torch.cat([x[:-2], x[1:-1], x[2:]], 1)), lengths, "max")[::2]


def _in_articles(examples: Sequence[Example[object]], own: Tensor, states: States, ctx: Context) -> Tensor:
    """Each word's mean state over its document (Akbik et al. 2019). Without a document, it is the word's `own` state.

    Training hides some documents, so that the task also suits text that has none.
    """
    is_read = ctx.generator.random(len(examples)) >= _ARTICLE_DROPOUT if ctx.generator else np.ones(len(examples), bool)
    triples = zip(examples, is_read, own.split([example.size for example in examples]), strict=True)
    return torch.cat([states.in_article(e) if e.article and read else alone for e, read, alone in triples])


class Network(nn.Module):
    given: Tensor | None

    def __init__(
        self, kind: Kind[object, object], schema: Schema, settings: Settings, vocabulary: Vocabulary, inputs: Inputs
    ) -> None:
        super().__init__()
        self.settings, self._vocabulary, self._apostrophe = settings, vocabulary, schema.get("apostrophe", "")
        self._reads_vectors, size = inputs.vectors > 0, settings.word_size
        width = inputs.dimension + inputs.vectors + size + settings.character_size + settings.affix_size
        width += inputs.dimension * settings.document_context
        if not width:
            raise ElmoError("A baseline with word_size=0 and character_size=0 would see nothing. Raise one of them.")
        self.mix = None
        if inputs.layers:
            self.mix = ScalarMix(inputs.layers, layer_norm=settings.mix_norm, penalty=settings.mix_penalty)
        # A file's vectors stay as they are, and `words` learns what to add to them.
        self.words = random_weight(vocabulary.learned, size, 0 if inputs.given else 0.1) if size else None
        self.register_buffer("given", torch.zeros(len(vocabulary.counts) + 1, size) if inputs.given else None)
        self.spelling = _Spelling(vocabulary, settings.character_size) if settings.character_size else None
        self.affixes = random_weight(AFFIXES, settings.affix_size, 0) if settings.affix_size else None
        # Rows of rare affixes stay at zero: any others would let a list of names be checked against the table.
        self._learns_affix = np.isin(np.arange(AFFIXES), list(vocabulary.affixes or ())) | (vocabulary.affixes is None)
        self.projection = Dense(width, settings.projection) if 0 < settings.projection < width else None
        self.head = kind.head(settings.projection if self.projection else width, schema, settings)
        self.others: Any = nn.ModuleList()  # networks whose predictions are averaged with this one's
        # A rare word is often read as unknown, as the new words of other text will be.
        counts = np.array([1, *vocabulary.counts.values()])
        self._unknown_rates = np.maximum(0.5 / np.maximum(counts, 1), settings.word_dropout)

    def average_with(self, others: Sequence["Network"]) -> None:
        """For predictions that are probabilities. A file's vectors are shared, and stored once."""
        self.others = nn.ModuleList(others)
        for other in others:
            other.register_buffer("given", self.given, persistent=False)

    def _embedded(self, table: Tensor, ids: np.ndarray, ctx: Context) -> Tensor:
        known = ids < len(table)
        if ctx.generator:
            known &= ctx.generator.random(len(ids)) >= self._unknown_rates[ids]
        learned = functional.embedding(ctx.tensor(np.where(known, ids, UNKNOWN)), table, sparse=True)
        return learned if self.given is None else learned + ctx.gather(self.given, ids)

    def encode(self, examples: Sequence[Example[object]], states: States, ctx: Context) -> Tensor:
        texts = [text for example in examples for text in example.texts]
        words, parts = [respelled(word, self._apostrophe) for text in texts for word in text.words], []
        if (read := self.head.rows(examples)) is not None:
            words = [words[row] for row in read]
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
        places = np.fromiter(map(distinct.__getitem__, words), np.int64, len(words))
        if self.mix:
            stack = states.of(texts, read)
            parts.append(self.mix(stack.to(ctx.backend.device)))
            if self.settings.document_context:
                own = _in_articles(examples, stack[:, -1], states, ctx) if read is None else stack[:, -1]
                parts.append(own.to(ctx.backend.device))
        if self._reads_vectors:
            parts.append(states.word_vectors(words).to(ctx.backend.device))
        if self.words is not None:
            parts.append(self._embedded(self.words, self._vocabulary.ids(distinct)[places], ctx))
        if self.spelling is not None:
            parts.append(ctx.gather(self.spelling(distinct, ctx), places))
        if self.affixes is not None:
            ids = np.fromiter(chain(*map(affix_ids, distinct)), np.int64).reshape(len(distinct), -1)
            rows = functional.embedding(ctx.tensor(ids[places]), self.affixes, sparse=True)
            rows = rows * ctx.tensor(self._learns_affix[ids[places], None]) if ctx.generator else rows
            parts.append(0.5 * ctx.dropout(rows, self.settings.word_dropout).sum(1))
        x = ctx.dropout(torch.cat(parts, 1), self.settings.dropout)
        return self.projection(x, ctx) if self.projection else x

    def loss(self, examples: Sequence[Example[object]], states: States, ctx: Context) -> tuple[Tensor, int]:
        total, count = self.head.loss(self.encode(examples, states, ctx), examples, ctx)
        return total + count * self.mix.penalty() if self.mix and self.mix.strength else total, count

    def predict(
        self, examples: Sequence[Example[object]], states: States, backend: Backend, batch_size: int = 64
    ) -> Sequence[object]:
        """A prediction for each example, or None for a blank one."""

        def work(indices: list[int]) -> Sequence[object]:
            batch, ctx = [examples[index] for index in indices], Context(backend)
            with torch.no_grad():
                each = [net.head.predict(net.encode(batch, states, ctx), batch, ctx) for net in (self, *self.others)]
            return self.head.shortened(list(np.array(each).mean(0)) if self.others else each[0])

        sizes = [example.size for example in examples]
        order = sorted((n for n, example in enumerate(examples) if not example.is_blank), key=lambda n: -sizes[n])
        batches, predictions = list(in_batches(order, sizes, batch_size, 1)), list[object]([None] * len(examples))
        with backend.pool() as threads:
            for indices, results in zip(batches, threads.map(work, batches), strict=True):
                for index, result in zip(indices, results, strict=True):
                    predictions[index] = result
        return predictions


def in_batches(order: Iterable[int], sizes: Sequence[int], most: int, least: int) -> Iterator[list[int]]:
    """`most` examples at a time; or, where they are long, as few as `least`."""
    batch: list[int] = []
    words = 0
    for index in order:
        if len(batch) >= most or (len(batch) >= least and words + sizes[index] > _BATCH_WORDS):
            yield batch
            batch, words = [], 0
        batch.append(index)
        words += sizes[index]
    if batch:
        yield batch
