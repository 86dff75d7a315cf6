"""One vector for a line, to search by: a mean over its words, in which common ones count for little."""

import numpy as np

from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.token_encoder import Lines
from elmo_cli.tokens.tokenizer import UNKNOWN

_HALF_WEIGHT = 1e-3  # the frequency of a word that counts half: smooth inverse frequency (Arora et al. 2017)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)


def _weights(model: Pretrained, words: list[str]) -> np.ndarray:
    """A word is as rare as its rarest piece. The softmax's bias starts as the log frequencies, and stands for them."""
    if (bias := model.network.forward_lm.softmax_bias) is None:
        return np.ones(len(words), np.float32)
    marks = model.tokenizer.free_standing()  # a punctuation mark has an id for each spacing, and counts as one
    frequencies = np.bincount(marks, bias.detach().softmax(0).cpu().numpy())[marks].astype(np.float32)
    frequencies[UNKNOWN] = 0
    ((ids, pieces),) = model.tokenizer.encode_words([words])
    return _HALF_WEIGHT / (_HALF_WEIGHT + np.minimum.reduceat(frequencies[ids], np.cumsum(pieces) - pieces))


def line_vectors(encoder: Encoder, lines: Lines) -> np.ndarray:
    """A unit vector for each line, none of them blank. The encoder's layer and any static vectors have equal shares."""
    model, words = encoder.model, [word for line in lines for word in line]
    weights, starts = _weights(model, words)[:, None], np.cumsum([0, *map(len, lines[:-1])])
    parts = [encoder.encode(lines)[:, 0], *([model.word_vectors.of(words)] if model.word_vectors else [])]
    return unit(np.hstack([unit(np.add.reduceat(vectors * weights, starts)) for vectors in parts]))
