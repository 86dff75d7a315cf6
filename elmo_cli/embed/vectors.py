"""Lines of words to vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch

from elmo_cli.embed.tokens import Lines, Tokens, tokens_of
from elmo_cli.errors import ElmoError, is_out_of_memory, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.mix import ScalarMix
from elmo_cli.model.sweep import by_length, sweep

_CHUNK_BYTES = 64 << 20  # of vectors made at once, unless one line or document is longer
_CHUNK_WORDS = 10_000  # at least, so that lines of like length can be found for a batch


class Layers(NamedTuple):
    """A choice of layers, as the weight of each of the model's L + 1 in each of the output's."""

    weights: np.ndarray  # (outputs, L + 1)
    has_axis: bool
    mix: ScalarMix | None = None  # a task's, which then makes one vector of the outputs

    def finish(self, vectors: np.ndarray) -> np.ndarray:
        """From (words, outputs, 2D) to what the user asked for. May overwrite `vectors`."""
        if self.mix:
            with torch.no_grad():
                for part in torch.from_numpy(vectors).split(4096):
                    part[:, 0] = self.mix(part.to(self.mix.gamma.device))
        return vectors if self.has_axis else vectors[:, 0]


class Mixer(Protocol):
    """A fitted task."""

    def layers_of(self, model: Pretrained) -> Layers: ...


def choose_layers(choice: str | Sequence[int], count: int) -> Layers:
    """`all`, `top`, `average`, or layer numbers such as `0,2`."""
    each = np.eye(count, dtype=np.float32)
    named = {"all": Layers(each, True), "top": Layers(each[-1:], False), "average": Layers(each.mean(0)[None], False)}
    written = str(choice) if isinstance(choice, str | int) else ",".join(map(str, choice))
    if written in named:
        return named[written]
    numbers = [part.strip() for part in written.split(",")]
    if not all(number.isdecimal() and int(number) < count for number in numbers):
        raise ElmoError(
            f"There are no layers '{written}'. Give all, top, average, or numbers from 0 to {count - 1}, such as 0,1."
        )
    return Layers(each[[int(number) for number in numbers]], True)


def check_batch_size(batch_size: int) -> None:
    if batch_size < 1:
        raise ElmoError(f"batch_size={batch_size} holds no sentence. Give 1 or more.")


def layers_or_mix(model: Pretrained, choice: str | Sequence[int], mix: Mixer | None) -> Layers:
    if mix and not hasattr(mix, "layers_of"):
        raise ElmoError(f"mix={mix!r} is not a task. Write mix=Task.load(folder).")
    if mix and choice != "all":
        raise ElmoError("A task's mix already says which layers to use. Give the layers or the mix, not both.")
    return mix.layers_of(model) if mix else choose_layers(choice, model.config.layers + 1)


class _Sequence(NamedTuple):
    """A line, or a document's lines: a mark before and after each."""

    ids: np.ndarray
    rows: np.ndarray  # the word that each id belongs to, or -1 for a mark


def _sequences(tokens: Tokens, context: str) -> tuple[list[_Sequence], np.ndarray]:
    """What the models read, and how many ids each word has."""
    opening, closing = (_Sequence(np.array([mark]), np.array([-1])) for mark in (tokens.opening, tokens.closing))
    encoded, groups, first = tokens.lines, [], 0
    group: list[_Sequence] = []
    for ids, counts in encoded:
        if len(counts):
            if not group:
                groups.append(group)
            if not group or tokens.opening != tokens.closing:
                group.append(opening)
            group += [_Sequence(ids, np.repeat(np.arange(first, first + len(counts)), counts)), closing]
            first += len(counts)
        if context == "line" or not len(counts):
            group = []
    sequences = [_Sequence(*map(np.concatenate, zip(*parts, strict=True))) for parts in groups]
    return sequences, np.concatenate([np.zeros(0, np.int64), *(counts for _, counts in encoded)])


def embed_lines(
    model: Pretrained,
    lines: Lines,
    layers: Layers,
    backend: Backend,
    context: str = "line",
    batch_size: int = 64,
    first_line: int = 0,
    zeros: Callable[[tuple[int, ...]], np.ndarray] = lambda shape: np.zeros(shape, np.float32),
) -> np.ndarray:
    """(words, layers, 2D) for the words of all lines, in order. A word is the mean of its pieces.

    `first_line` is the number that an error calls `lines[0]`, and `zeros` allocates the result.
    """
    tokens = tokens_of(model, lines, backend)
    sequences, pieces = _sequences(tokens, context)
    vectors = zeros((len(pieces), len(layers.weights), 2, model.config.width))

    def attempt(direction: int, members: np.ndarray) -> list[np.ndarray]:
        """Returns the halves to try instead, if memory ran out."""
        order, half = slice(None, None, -1 if direction else 1), vectors[:, :, direction]
        ids, rows = (
            [part[order][:-1] for part in parts] for parts in zip(*(sequences[m] for m in members), strict=True)
        )
        owners = np.concatenate(rows)
        try:
            for window in sweep(model.network.directions[direction], ids, backend, tokens.tables[direction]):
                _add(half, owners[window.places], pieces, window.layers, layers.weights)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if len(members) == 1:
                line = first_line + np.searchsorted(np.cumsum([len(words) for words in lines]), owners[1], "right")
                raise ElmoError(f"Memory ran out on line {line} alone. Free some memory, or split the line.") from None
            log.warning(f"Memory ran out with {len(members)} lines at once. Trying again with half as many.")
            half[owners[owners >= 0]] = 0
            return np.array_split(members, 2)
        return []

    # A loop, since a function that called itself would keep `vectors` until the garbage collector came round.
    def run(direction: int, members: np.ndarray) -> None:
        waiting = [members]
        while waiting:
            waiting += attempt(direction, waiting.pop())

    batches = by_length([len(sequence.ids) for sequence in sequences], batch_size)
    with backend.pool() as pool:
        for job in [pool.submit(run, direction, members) for members in batches for direction in (0, 1)]:
            job.result()
    return vectors.reshape(len(pieces), len(layers.weights), 2 * model.config.width)


def _add(
    half: np.ndarray, owners: np.ndarray, pieces: np.ndarray, states: list[torch.Tensor], weights: np.ndarray
) -> None:
    """Add each position's share to its word, in reading order, so that windows leave no trace."""
    real = np.flatnonzero(owners >= 0)
    words, kept = torch.from_numpy(owners[real]), torch.from_numpy(real)
    share = torch.from_numpy((1 / pieces[owners[real], None]).astype(np.float32))
    for place, mix in enumerate(weights):
        first, *others = (states[depth].cpu()[kept].mul_(share * float(mix[depth])) for depth in np.flatnonzero(mix))
        torch.from_numpy(half[:, place]).index_add_(0, words, sum(others, first))


def in_chunks(model: Pretrained, lines: Iterable[Sequence[str]], layers: Layers, context: str) -> Iterator[Lines]:
    """As many lines at a time as fit in memory, cut only where no state is carried across."""
    most = max(_CHUNK_BYTES // (len(layers.weights) * 2 * model.config.width * 4), _CHUNK_WORDS)
    chunk, size = [], 0
    for words in lines:
        chunk.append(words)
        size += len(words) + 1
        if size >= most and (context == "line" or not words):
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def pool_lines(vectors: np.ndarray, lengths: Sequence[int], how: str) -> np.ndarray:
    """One row a line: the `mean` or `max` of its words, and zeros for a blank one."""
    pooled = np.zeros((len(lengths), *vectors.shape[1:]), np.float32)
    for index, part in enumerate(np.split(vectors, np.cumsum(lengths)[:-1])):
        if len(part):
            pooled[index] = part.max(0) if how == "max" else part.mean(0, dtype=np.float64)
    return pooled
