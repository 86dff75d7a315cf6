"""The words of token data, as numbers. Only the distinct ones are decoded."""

from array import array
from typing import NamedTuple

import numpy as np

from elmo_cli.tokens.shards import Stream, model_ids
from elmo_cli.tokens.tokenizer import Tokenizer

_CHUNK = 1 << 19  # consecutive tokens
_MAX_FORMS = 800_000  # each takes about 350 bytes


class WordStream(NamedTuple):
    """Punctuation marks and line ends are words too, as in `Tokenizer.parts`."""

    forms: list[str]  # the distinct words
    ids: np.ndarray  # (words,) indices into `forms`, in the order of the text
    spellings: np.ndarray  # (N, 2): each token id of each form, beside the form's index


def read_words(stream: Stream, tokenizer: Tokenizer, most_tokens: int) -> WordStream:
    """A stream of over `most_tokens` is sampled from all over. Reading ends once there are `_MAX_FORMS` words."""
    forms, by_hash, parts, spellings = dict[str, int](), dict[int, int](), [], array("i")
    random = np.random.default_rng(0).integers(1 << 63, size=(2, max(tokenizer.size, 256)), dtype=np.uint64) * 2 + 1
    size = max(min(_CHUNK, most_tokens // 16), 1)
    for start in range(0, len(stream), max(size * len(stream) // most_tokens, size)):
        tokens = model_ids(stream.read(start, start + size))
        starts = np.flatnonzero(np.append(True, tokenizer.word_starts[tokens[1:]]))
        ends = np.append(starts[1:], len(tokens))
        positions = np.arange(len(tokens)) - np.repeat(starts, ends - starts)
        hashes = np.add.reduceat(random[0, tokens] * random[1, positions % 256], starts)
        distinct, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        for code, begin, end in zip(distinct.tolist(), starts[first].tolist(), ends[first].tolist(), strict=True):
            if code not in by_hash:
                by_hash[code] = form = forms.setdefault(tokenizer.decode(ids := tokens[begin:end].tolist()), len(forms))
                for token in ids if tokenizer.word_starts[ids[0]] else ():  # a chunk may begin inside a word
                    spellings.extend((token, form))
        parts.append(np.array([by_hash[code] for code in distinct.tolist()], np.int32)[inverse])
        if len(forms) >= _MAX_FORMS:
            break
    return WordStream(list(forms), np.concatenate(parts), np.array(spellings).reshape(-1, 2))
