"""Scoring text with the full softmax: the work of `elmo eval`, and of validation."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import torch

from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, check_softmax
from elmo_cli.model.language_model import DIRECTIONS, BiLM
from elmo_cli.model.sweep import by_length, chunks, sweep
from elmo_cli.tokens.shards import Counts
from elmo_cli.tokens.tokenizer import END

CHUNK_WORDS = 100_000  # read at once; a longer document is held whole

Chunk = list[tuple[str, ...]]  # lines of words


def token_losses(
    network: BiLM,
    passages: Sequence[np.ndarray],
    backend: Backend,
    batch_size: int = 64,
    advance: Callable[[int], None] = lambda _tokens: None,
) -> np.ndarray:
    """(2, tokens) losses in text order, for passages that start and end with END.

    Forward predicts all but the first id of a passage and backward all but the last, so a line's
    tokens and its one end mark have the same indices in both rows.
    """
    lengths = np.array([len(passage) - 1 for passage in passages])
    starts = np.cumsum(lengths) - lengths
    losses = np.empty((2, lengths.sum()))

    def score(direction: int, members: np.ndarray) -> None:
        model, order = network.directions[direction], slice(None, None, -1 if direction else 1)
        read = [passages[member][order] for member in members]
        targets = np.concatenate([ids[1:] for ids in read]).astype(np.int64)
        indices = np.concatenate([np.arange(starts[m], starts[m] + lengths[m])[order] for m in members])
        for window in sweep(model, [ids[:-1] for ids in read], backend):
            wanted = torch.from_numpy(targets[window.places]).to(backend.device)
            losses[direction, indices[window.places]] = model.losses(window.layers[-1], wanted, backend).cpu().numpy()
            advance(0 if direction else len(wanted))

    with backend.pool() as pool:
        for job in [pool.submit(score, d, members) for members in by_length(lengths, batch_size) for d in (0, 1)]:
            job.result()
    return losses


def mean_perplexity(losses: Sequence[float], count: int) -> float | None:
    """The mean of the two directions' exp(loss / count), or None where that is too large for a float."""
    return sum(math.exp(loss / count) / 2 for loss in losses) if max(losses) / count < 709 else None


def lacks_spaces(words: int, lines: int, characters: int) -> bool:
    """Whether the "words" between spaces are really phrases or whole lines, as in Chinese or proteins."""
    return words < 2 * lines or characters > 15 * words


@dataclass
class Scores:
    counts: Counts = field(default_factory=Counts)
    losses: np.ndarray = field(default_factory=lambda: np.zeros(2))  # in nats, for each direction
    characters: int = 0  # with one for each space and line end

    def as_dict(self) -> dict[str, Any]:
        counts = self.counts
        per_character = self.characters and lacks_spaces(counts.words, counts.lines, self.characters)

        def figures(losses: Sequence[float]) -> dict[str, float | None]:
            return {
                "word_perplexity": mean_perplexity(losses, counts.words + counts.lines),
                **({"character_perplexity": mean_perplexity(losses, self.characters)} if per_character else {}),
                "token_perplexity": mean_perplexity(losses, counts.tokens),
                "bits_per_byte": sum(losses) / 2 / math.log(2) / counts.bytes,
                "loss": sum(losses) / 2,
            }

        losses = self.losses.tolist()
        return {
            **{name: figures([loss, loss]) for name, loss in zip(DIRECTIONS, losses, strict=True)},
            "average": figures(losses),
            **{name: getattr(counts, name) for name in ("words", "lines", "tokens", "bytes", "documents")},
            "unknown_rate": counts.unknown / counts.words,
        }


def _line_record(number: int, words: int, tokens: int, losses: Sequence[float]) -> str:
    record: dict[str, Any] = {"line": number, "words": words, "tokens": tokens}
    record |= {f"{name}_loss": loss for name, loss in zip(DIRECTIONS, losses, strict=True)}
    return json.dumps(record | {"word_perplexity": mean_perplexity(losses, words + 1) if words else None}) + "\n"


def line_losses(
    model: Pretrained,
    chunk: Chunk,
    backend: Backend,
    context: str,
    batch_size: int,
    advance: Callable[[int], None],
    scores: Scores,
) -> tuple[np.ndarray, np.ndarray]:
    """Each line's number of tokens, and its losses (lines, 2) in nats. The lines are added to `scores`."""
    filled, carry = np.flatnonzero([len(words) for words in chunk]), context == "document"
    tokens, by_line = np.zeros(len(chunk), int), np.zeros((len(chunk), 2))
    if len(filled):
        text = [chunk[index] for index in filled]
        ids, ends = model.tokenizer.encode_text(text)
        ends_document = np.diff(filled, append=len(chunk) + 1) > 1
        cuts = (ends[ends_document] if carry else ends)[:-1] + 1
        passages = [np.insert(part, 0, END) for part in np.split(ids, cuts)]
        losses = token_losses(model.network, passages, backend, batch_size, advance)
        tokens[filled] = np.diff(ends, prepend=-1)
        by_line[filled] = np.add.reduceat(losses, ends + 1 - tokens[filled], axis=1).T
        scores.counts.add(text, ids)
        scores.characters += sum(len(" ".join(words)) + 1 for words in text)
        scores.counts.documents += int(ends_document.sum()) if carry else len(text)
        scores.losses += by_line.sum(0)
    if not np.isfinite(scores.losses).all():
        raise ElmoError("The model's scores are not finite, so its weights are damaged. Train it again.")
    return tokens, by_line


def evaluate(
    model: Pretrained,
    lines: Iterable[str],
    backend: Backend,
    context: str,
    batch_size: int,
    per_line: IO[bytes] | None,
    advance: Callable[[int], None],
    on_chunk: Callable[[Chunk, np.ndarray], None] | None = None,
) -> Scores:
    """Score every token once. `per_line` gets a JSON line for each line of input, and `on_chunk` the lines' losses."""
    check_softmax(model)
    scores, first_number = Scores(), 1
    for chunk in chunks((tuple(line.split()) for line in lines), len, CHUNK_WORDS, context):
        tokens, by_line = line_losses(model, chunk, backend, context, batch_size, advance, scores)
        if on_chunk:
            on_chunk(chunk, by_line)
        if per_line:
            for index, words in enumerate(chunk):
                record = _line_record(first_number + index, len(words), int(tokens[index]), by_line[index].tolist())
                per_line.write(record.encode())
        first_number += len(chunk)
    return scores
