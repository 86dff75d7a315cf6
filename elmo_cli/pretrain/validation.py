"""Validation text: holding it out, sampling it to save time, and scoring it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from elmo_cli.kernels.backend import Backend
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain.perplexity import lacks_spaces, mean_perplexity, token_losses
from elmo_cli.tokens.shards import DOCUMENT_END, Shard, Stream, TokenData, model_ids
from elmo_cli.tokens.tokenizer import END, Tokenizer

_HELD_OUT_FRACTION, _HELD_OUT_TOKENS = 0.05, 20_000  # whichever is less
_PASSAGE = 1024  # tokens, about
_MAX_FINAL_TOKENS = 100_000


def _next_break(stream: Stream, start: int, reach: int) -> int:
    """The first line break from `start` on, or `start` itself if none is within reach."""
    return start + int(np.argmax(stream.read(start, start + reach) <= END))


def _documents(ids: np.ndarray) -> list[np.ndarray]:
    breaks = np.union1d(np.flatnonzero(ids == DOCUMENT_END), [0, len(ids) - 1])
    return [model_ids(ids[start : stop + 1]) for start, stop in pairwise(breaks)]


def separate(data: TokenData) -> tuple[Stream, list[np.ndarray]]:
    """The stream to train on and the validation passages, held out evenly if none were given and any can be."""
    stream = data.streams["train"]
    if valid := data.streams.get("valid"):
        return stream, _documents(valid.read(0, len(valid)))
    size = min(int(len(stream) * _HELD_OUT_FRACTION), _HELD_OUT_TOKENS)
    if size < 4:
        return stream, _documents(stream.read(0, len(stream)))
    blocks = max(size // 512, 1)
    length, kept, passages, position = size // blocks, list[np.ndarray | Shard](), [], 0
    for block in range(blocks):
        start = _next_break(stream, int((block + 0.5) * len(stream) / blocks), 4 * length)
        stop = _next_break(stream, start + length, length)
        kept += stream.views(position, start + 1)
        passages += _documents(stream.read(start, stop + 1))
        position = stop + 1
    return Stream(kept + stream.views(position, len(stream))), passages


def count(passages: Sequence[np.ndarray]) -> int:
    return sum(len(passage) - 1 for passage in passages)


def sample(passages: Sequence[np.ndarray], tokens: int) -> list[np.ndarray]:
    """About `tokens` tokens from all over the text, in passages short enough to be scored in parallel."""
    short = []
    for passage in passages:
        whole = Stream([passage.astype(np.uint32)])
        cuts = [_next_break(whole, at, _PASSAGE // 2) for at in range(_PASSAGE, len(passage) - _PASSAGE, _PASSAGE)]
        short += [passage[start : stop + 1] for start, stop in pairwise([0, *cuts, len(passage) - 1])]
    wanted = min(max(round(len(short) * tokens / count(short)), 1), len(short))
    return [short[int((index + 0.5) * len(short) / wanted)] for index in range(wanted)]


def final_text(passages: list[np.ndarray]) -> list[np.ndarray]:
    """What a run's last figure is taken on, whatever its budget: all of the text, or a fixed sample of a long one."""
    return passages if count(passages) <= _MAX_FINAL_TOKENS else sample(passages, _MAX_FINAL_TOKENS)


def validate(network: BiLM, tokenizer: Tokenizer, passages: Sequence[np.ndarray], backend: Backend) -> dict[str, Any]:
    """The `valid_` keys of a metrics row. The loss is in nats per token, averaged over the two directions."""
    losses, tokens = token_losses(network, passages, backend.wide).sum(1).tolist(), count(passages)
    texts = [tokenizer.decode(passage[1:].tolist()) for passage in passages]
    words, lines = sum(len(text.split()) for text in texts), sum(text.count("\n") for text in texts)
    characters = sum(map(len, texts))
    result = {
        "valid_loss": sum(losses) / 2 / tokens,
        "valid_perplexity": mean_perplexity(losses, words + lines or 1),
        "valid_token_perplexity": mean_perplexity(losses, tokens),
        "valid_tokens": tokens,
    }
    if characters and lacks_spaces(words, lines, characters):
        result["valid_character_perplexity"] = mean_perplexity(losses, characters)
    return result
