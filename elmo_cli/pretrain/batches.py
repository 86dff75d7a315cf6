"""Which tokens each step reads: a function of the seed and the step, so there is no position to save."""

import functools
from typing import NamedTuple

import numpy as np

from elmo_cli.config import Config
from elmo_cli.text.shards import DOCUMENT_END, Stream, plain
from elmo_cli.text.tokenizer import END

_SPAN = 1024  # tokens that a row reads on end, with its state carried, before it jumps elsewhere
_STAND_IN = 0.125  # the share of rows whose inputs are read as a task will give them, such as with spaced punctuation
_ORDER, _RESETS, SAMPLING, DROPOUT, WEIGHTS = range(5)


def generator(seed: int, purpose: int, *place: int) -> np.random.Generator:
    """Random numbers that depend on nothing but the arguments."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))


class Batch(NamedTuple):
    inputs: np.ndarray  # (T, B)
    targets: np.ndarray  # (T, B)
    keep: np.ndarray  # (T, B) 0 where the state is reset


class Batches:
    """Each epoch cuts the stream, as a ring, into spans at a new offset, and deals them out shuffled."""

    def __init__(self, stream: Stream, stand_in: np.ndarray, config: Config, direction: int) -> None:
        self._stream, self._stand_in, self._config, self._direction = stream, stand_in, config, direction
        # In a small corpus, spans are short enough that the rows of a batch differ.
        self._windows = max(min(_SPAN, len(stream) // (4 * config.batch_size)) // config.window, 1)
        self._span = self._windows * config.window
        self._spans = -(-len(stream) // self._span)
        self._epoch = functools.lru_cache(2)(self._shuffle)
        self._rows = functools.lru_cache(1)(self._deal)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = generator(self._config.seed, _ORDER, self._direction, epoch)
        return (random.integers(len(self._stream)) + random.permutation(self._spans) * self._span) % len(self._stream)

    def _read(self, start: int) -> np.ndarray:
        ids = self._stream.read(start, start + self._span + 1)
        while len(ids) <= self._span:
            ids = np.concatenate([ids, self._stream.read(0, self._span + 1 - len(ids))])
        return ids[::-1] if self._direction else ids

    def _deal(self, turn: int) -> Batch:
        """A span for each row."""
        rows = self._config.batch_size
        places = (divmod(turn * rows + row, self._spans) for row in range(rows))
        stored = np.stack([self._read(int(self._epoch(epoch)[place])) for epoch, place in places], axis=1)
        ids, random = plain(stored), generator(self._config.seed, _RESETS, self._direction, turn)
        inputs = np.where(random.random(rows) < _STAND_IN, self._stand_in[ids[:-1]], ids[:-1])
        # Some lines start from the zero state, as each line will when it is embedded.
        reset = (inputs == END) & (random.random(inputs.shape) < self._config.line_reset)
        reset |= stored[:-1] == DOCUMENT_END
        reset[0] = True
        return Batch(inputs, ids[1:], (~reset).astype(np.float32))

    def at(self, step: int) -> Batch:
        turn, window = divmod(step, self._windows)
        start = window * self._config.window
        return Batch(*(part[start : start + self._config.window] for part in self._rows(turn)))
