"""Learning a model's word vectors, before its language models. Each half is a skip-gram model on a core of its own.

One half predicts the word at each of four nearby positions (Ling et al. 2015) and the word's own letter case, which
groups words by grammar and by kind of name. The other predicts the uncommon words further off, which groups by topic.
"""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from elmo_cli.config import Config
from elmo_cli.errors import log
from elmo_cli.kernels.threads import lowered_threads
from elmo_cli.model.word_vectors import rows_of
from elmo_cli.pretrain.batches import WORD_VECTORS, seeded
from elmo_cli.tokens.shards import Stream
from elmo_cli.tokens.tokenizer import Tokenizer
from elmo_cli.tokens.word_stream import WordStream, read_words
from elmo_cli.tokens.words import key_of
from elmo_cli.training.progress import SILENT, Progress

_MAX_TOKENS = 32_000_000  # of the corpus; their words are held in memory
_MAX_WORDS, _MAX_ROWS = 150_000, 1 << 17
_MAX_EPOCHS = 12
_TRUSTED_UPDATES = 1e6  # with fewer, the vectors are partly noise, and count for less in the embeddings
_COMMON = 200  # a word with more occurrences is trained on only some of them
_SPAN, _SPANS = 128, 128  # consecutive words, and how many such runs make a batch
_RATE, _NEGATIVES = 0.05, 3  # fewer than `_MAX_EPOCHS` passes get up to twice the rate; thrice that can diverge
_OFFSETS = (1, -1, 2, -2)
_NEIGHBOURS, _ENDINGS = 8000, 1024  # the commonest forms are neighbours by themselves; the rest, by case and ending
_TOPIC_WORDS, _TOPIC_REACH, _TOPIC_DRAWS = 30_000, 6, 4

# From positions in the text (N,) to the contexts that their words predict (N, P).
Contexts = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _letter_case(form: str) -> int:
    return 0 if form.islower() else 1 if form.istitle() else 2 if form.isupper() else 3


def _sums(table: Tensor, rows: np.ndarray, bounds: np.ndarray, shares: Tensor | None = None) -> Tensor:
    """Of the table's `rows` between each two `bounds`."""
    ids, starts = torch.from_numpy(rows).long(), torch.from_numpy(bounds[:-1])
    return functional.embedding_bag(ids, table, starts, mode="sum", per_sample_weights=shares)


class _Corpus:
    """Keys are words without their case, numbered from the commonest."""

    def __init__(self, words: WordStream) -> None:
        self.forms, self.ids, self.spellings = words
        numbers: dict[str, int] = {}
        keys = np.array([numbers.setdefault(key_of(form), len(numbers)) for form in self.forms])
        self.form_counts = np.zeros(len(self.forms), np.int64)
        np.add.at(self.form_counts, self.ids, 1)
        counts = np.bincount(keys, self.form_counts)
        order, names = np.argsort(-counts, kind="stable"), list(numbers)
        self.keys = np.argsort(order).astype(np.int32)[keys]  # of each form
        # The chance that an occurrence of each form is trained on.
        self.chances = np.minimum(np.sqrt(_COMMON / counts[keys]), self.keys < _MAX_WORDS)
        self.most_updates = float(_MAX_EPOCHS * self.chances @ self.form_counts)
        self.table_rows = min(1 << math.ceil(math.log2(4 * len(names) + 1000)), _MAX_ROWS)
        rows = [np.array(rows_of(names[key], self.table_rows), np.int32) for key in order[:_MAX_WORDS]]
        self.starts, self.rows = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)

    def batches(self, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Positions in the text, for `_MAX_EPOCHS` passes."""
        spans = -(-len(self.ids) // _SPAN)
        for _ in range(_MAX_EPOCHS):
            for chosen in np.array_split(random.permutation(spans), -(-spans // _SPANS)):
                positions = (chosen[:, None] * _SPAN + np.arange(_SPAN)).ravel()
                positions = positions[positions < len(self.ids)]
                yield positions[random.random(len(positions)) < self.chances[self.ids[positions]]]

    def neighbours(self) -> Contexts:
        cases = np.array(list(map(_letter_case, self.forms)))
        endings = np.array([zlib.crc32(key_of(form)[-2:].encode(errors="replace")) for form in self.forms])
        ranks = np.argsort(np.argsort(-self.form_counts, kind="stable"))
        classes = np.where(ranks < _NEIGHBOURS, _ENDINGS + ranks, (endings + cases) % _ENDINGS)
        size = classes.max() + 1

        def contexts(positions: np.ndarray, _random: np.random.Generator) -> np.ndarray:
            near = classes[self.ids.take(positions[:, None] + _OFFSETS, mode="wrap")]
            return np.column_stack([near, cases[self.ids[positions]]]) + size * np.arange(len(_OFFSETS) + 1)

        return contexts

    def topic(self) -> Contexts:
        def contexts(positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
            steps = random.integers(1, _TOPIC_REACH + 1, (len(positions), _TOPIC_DRAWS))
            others = np.arange(len(positions))[:, None] + steps * np.resize([1, -1], _TOPIC_DRAWS)
            return self.keys[self.ids[positions.take(others, mode="wrap")]] % _TOPIC_WORDS

        return contexts

    def token_vectors(self, table: np.ndarray, vocab_size: int) -> Tensor:
        """(V, S): for each token, the mean direction of the words that it occurs in."""
        words = functional.normalize(_sums(torch.from_numpy(table).float(), self.rows, self.starts))
        known = self.spellings[self.keys[self.spellings[:, 1]] < len(words)]
        tokens, forms = known[np.argsort(known[:, 0], kind="stable")].T
        shares = self.form_counts[forms] / np.bincount(tokens, self.form_counts[forms])[tokens]
        return _sums(words, self.keys[forms], tokens.searchsorted(range(vocab_size + 1)), torch.tensor(shares).float())


class Learned(NamedTuple):
    table: np.ndarray  # of `WordVectors`
    of_tokens: Tensor  # (V, 2S), for the language models' embeddings to start from


@dataclass
class _Shared:
    """Between the two halves' threads and the one that waits for them."""

    fractions: list[float] = field(default_factory=lambda: [0.0, 0.0])  # done
    is_stopped: bool = False


def _learn(corpus: _Corpus, contexts: Contexts, config: Config, half: int, shared: _Shared) -> np.ndarray:
    """(rows, S), with the mean of the common words taken off. The negatives are the contexts of other words."""
    from elmo_cli.kernels.cpu.skip_gram import skip_gram

    random, size = seeded(config.seed, WORD_VECTORS, half), config.vector_size
    table = (random.random((corpus.table_rows, size), np.float32) - 0.5) * np.float32(2 / size)
    outputs = np.zeros((max((len(_OFFSETS) + 1) * (_NEIGHBOURS + _ENDINGS), _TOPIC_WORDS), size), np.float32)
    total, done = min(config.vector_updates, corpus.most_updates), 0
    peak = _RATE * min(corpus.most_updates / total, 2)
    for positions in corpus.batches(random):
        if done >= total or shared.is_stopped:
            break
        true = contexts(positions, random).astype(np.int32)
        targets = np.stack([true, *(true[random.permutation(len(true))] for _ in range(_NEGATIVES))], 2)
        words, rate = corpus.keys[corpus.ids[positions]], np.float32(peak * (1 - done / total))
        skip_gram(words, targets, corpus.starts, corpus.rows, table, outputs, rate, np.empty((2, size), np.float32))
        done += len(positions)
        shared.fractions[half] = min(done / total, 1)
    common = itertools.islice(itertools.pairwise(corpus.starts), 20_000)
    table -= np.mean([table[corpus.rows[start:end]].mean(0) for start, end in common], 0)
    return table.astype(np.float16)


def can_learn_word_vectors() -> bool:
    """Compiles the kernel, which has no reference in torch: that would be far too slow."""
    try:
        from elmo_cli.kernels.cpu.skip_gram import skip_gram

        ids, table = np.zeros(1, np.int32), np.zeros((2, 1), np.float32)
        skip_gram(ids, ids.reshape(1, 1, 1), np.arange(2), ids, table, table, np.float32(0), table)
    except Exception as error:  # whatever stops the compiler, the language models can still be trained
        log.warning(f"The kernel for word vectors does not work here ({error}), so this model will have none.")
        return False
    return True


def learn_word_vectors(
    stream: Stream, tokenizer: Tokenizer, config: Config, threads: int, progress: Progress = SILENT
) -> Learned:
    """The result depends on the config and the text, and not on `threads`."""
    progress.update("learning word vectors")
    corpus = _Corpus(read_words(stream, tokenizer, min(2 * config.vector_updates + 10_000, _MAX_TOKENS)))
    shared = _Shared()
    with ThreadPoolExecutor(min(threads, 2)) as pool:
        try:
            kinds = enumerate((corpus.neighbours(), corpus.topic()))
            jobs = [pool.submit(_learn, corpus, contexts, config, half, shared) for half, contexts in kinds]
            while wait(jobs, 1).not_done:
                done = sum(shared.fractions) / 2
                progress.update(f"learning word vectors: {done:.0%}", done)
            halves = [job.result() for job in jobs]
        finally:
            shared.is_stopped = True  # after Ctrl-C, the threads end with their batch
    trust = min(config.vector_updates, corpus.most_updates, _TRUSTED_UPDATES) / _TRUSTED_UPDATES
    with lowered_threads(1):
        of_tokens = trust * torch.cat([corpus.token_vectors(half, tokenizer.size) for half in halves], 1)
    return Learned(np.stack(halves, 1), of_tokens)
