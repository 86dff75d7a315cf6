"""Which tokens each step reads: a function of the seed and the step, so there is no position to save."""

import functools
from typing import NamedTuple

import numpy as np

from elmo_cli.config import Config
from elmo_cli.tokens.shards import DOCUMENT_END, Stream, model_ids
from elmo_cli.tokens.tokenizer import END

# Consecutive tokens that a row reads, with its LSTM state carried, before it jumps elsewhere. With more, one step after
# another would push the weights towards the same few topics.
_SPAN = 256
_SUBSTITUTION_RATE = 0.125  # of rows, whose inputs are spelled as a task gives them, such as with spaced punctuation
_ORDER, _RESETS, SAMPLING, DROPOUT, WEIGHTS, WORD_VECTORS = range(6)


def seeded(seed: int, purpose: int, *key: int) -> np.random.Generator:
    """A generator that depends on nothing but the arguments, so checkpoints need not hold its state."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *key)))


class Batch(NamedTuple):
    inputs: np.ndarray  # (T, B)
    targets: np.ndarray  # (T, B)
    keep: np.ndarray  # (T, B) 0 where the state is reset


class Batches:
    """Each epoch cuts the stream into spans at a new offset, wrapping around its end, and shuffles them."""

    def __init__(self, stream: Stream, substitutes: np.ndarray, config: Config, direction: int) -> None:
        """`substitutes` (V,) gives the id that replaces each input id in a few of the rows."""
        self._stream, self._substitutes, self.config, self.direction = stream, substitutes, config, direction
        # In a small corpus, spans are short enough that the rows of a batch differ.
        self._windows = max(min(_SPAN, len(stream) // (4 * config.batch_size)) // config.window, 1)
        self._span = self._windows * config.window
        self._spans = -(-len(stream) // self._span)
        self._epoch = functools.lru_cache(2)(self._shuffle)
        self._rows = functools.lru_cache(1)(self._read_spans)

    def _shuffle(self, epoch: int) -> np.ndarray:
        """Where each span starts."""
        rng = seeded(self.config.seed, _ORDER, self.direction, epoch)
        return (rng.integers(len(self._stream)) + rng.permutation(self._spans) * self._span) % len(self._stream)

    def _read(self, start: int) -> np.ndarray:
        ids = self._stream.read(start, start + self._span + 1)
        while len(ids) <= self._span:
            ids = np.concatenate([ids, self._stream.read(0, self._span + 1 - len(ids))])
        return ids[::-1] if self.direction else ids

    def _read_spans(self, group: int) -> Batch:
        """The next span of each row, which lasts for several steps: arrays of (span, B)."""
        rows = self.config.batch_size
        indices = (divmod(group * rows + row, self._spans) for row in range(rows))
        stored = np.stack([self._read(int(self._epoch(epoch)[index])) for epoch, index in indices], axis=1)
        ids, rng = model_ids(stored), seeded(self.config.seed, _RESETS, self.direction, group)
        inputs = np.where(rng.random(rows) < _SUBSTITUTION_RATE, self._substitutes[ids[:-1]], ids[:-1])
        # Some lines start from the zero state, as each line will when it is embedded.
        reset = (inputs == END) & (rng.random(inputs.shape) < self.config.line_reset)
        reset |= stored[:-1] == DOCUMENT_END
        reset[0] = True
        return Batch(inputs, ids[1:], (~reset).astype(np.float32))

    def at(self, step: int) -> Batch:
        group, window = divmod(step, self._windows)
        start = window * self.config.window
        return Batch(*(part[start : start + self.config.window] for part in self._rows(group)))
