"""Checks of token data: duplicate lines, validation leaks, extreme lengths, and words of very many pieces."""

from itertools import islice
from typing import Any

import numpy as np

from elmo_cli.tokens.shards import Stream, TokenData, model_ids

_MIN_DUPLICATE = 5  # tokens; shorter lines repeat by chance
_LONG_LINE = 2000  # tokens
_MANY_PIECES = 15
_SAMPLES, _SAMPLE_TOKENS = 200, 2000  # for finding words of many pieces


def _lengths_and_hashes(stream: Stream) -> tuple[np.ndarray, np.ndarray]:
    rows = np.fromiter(((len(line), hash(line.tobytes())) for line, _ in stream.lines()), np.dtype((np.int64, 2)))
    return rows[:, 0], rows[:, 1]


def _quoted(data: TokenData, split: str, number: int) -> str:
    line, _ = next(islice(data.streams[split].lines(), number, None))
    return repr(data.tokenizer.decode(line[:40].tolist())[:60])


def _broken_words(data: TokenData) -> tuple[dict[str, int], float]:
    """In a sample: the words of very many pieces, and their share of the pieces."""
    stream, tokenizer = data.streams["train"], data.tokenizer
    starts = range(0, len(stream), max(len(stream) // _SAMPLES, _SAMPLE_TOKENS))
    words = [
        word
        for start in starts
        for word in tokenizer.decode(model_ids(stream.read(start, start + _SAMPLE_TOKENS)).tolist()).split()
    ]
    pieces = tokenizer.encode_words([words])[0][1]
    many = pieces >= _MANY_PIECES
    share = pieces[many].sum() / max(pieces.sum(), 1)
    return {words[index]: int(pieces[index]) for index in np.flatnonzero(many)}, share


def audit(data: TokenData) -> dict[str, Any]:
    """The counts that `elmo info` prints, and a list of `warnings`."""
    lengths, hashes = _lengths_and_hashes(data.streams["train"])
    counts, warnings = data.splits["train"].counts, []
    repeats = lengths >= _MIN_DUPLICATE
    repeats[np.unique(hashes, return_index=True)[1]] = False
    if repeats.sum() > 0.01 * len(lengths):
        warnings.append(
            f"{repeats.sum():,} of the {len(lengths):,} training lines are duplicates of an earlier one (first: "
            f"{_quoted(data, 'train', int(repeats.argmax()))}). The model will memorise them: keep one of each."
        )
    leaks = np.zeros(0, bool)
    if "valid" in data.streams:
        valid_lengths, valid_hashes = _lengths_and_hashes(data.streams["valid"])
        leaks = np.isin(valid_hashes, hashes) & (valid_lengths >= _MIN_DUPLICATE)
    if leaks.any():
        warnings.append(
            f"{leaks.sum():,} of the {len(leaks):,} validation lines are also in the training text (first: "
            f"{_quoted(data, 'valid', int(leaks.argmax()))}). They make the perplexity too low: remove them from one."
        )
    if long := int((lengths > _LONG_LINE).sum()):
        warnings.append(
            f"Extremely long lines, of over {_LONG_LINE:,} tokens: {long:,} (the longest has {lengths.max():,}: "
            f"{_quoted(data, 'train', int(lengths.argmax()))}). If they hold many sentences, break them up."
        )
    if np.median(lengths) < 3:
        warnings.append("Most lines have only a word or two, so there is no context. Put a sentence on each line.")
    broken, share = _broken_words(data)
    if broken and share > 0.005:
        worst = max(broken, key=broken.__getitem__)
        warnings.append(
            f"Words that break into {_MANY_PIECES} pieces or more take {share:.1%} of the tokens ({worst[:40]!r} has "
            f"{broken[worst]:,}). If they are links or markup, remove them; in text without spaces this is expected."
        )
    if counts.unknown > 0.02 * counts.words:
        warnings.append(
            f"{counts.unknown / counts.words:.0%} of the words are <unk>. Pieces (--unit piece) lose no text."
        )
    return {
        "duplicate_lines": int(repeats.sum()),
        "leaked_lines": int(leaks.sum()) if "valid" in data.streams else None,
        "long_lines": long,
        "longest_line": int(lengths.max()),
        "tokens_a_word": (counts.tokens - counts.lines) / counts.words,
        "warnings": warnings,
    }
