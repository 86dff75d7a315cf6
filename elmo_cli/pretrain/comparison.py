"""A paired test of two language models on one text: the work of `elmo eval MODEL --against MODEL`.

Neighbouring lines are correlated, so the text is cut into a few long passages, and those are the samples.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from elmo_cli.documents.reading.visible import wording
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained, check_softmax
from elmo_cli.pretrain.perplexity import Chunk, Scores, line_losses
from elmo_cli.tokens.tokenizer import Tokenizer

_MOST_PASSAGES = 20  # more would be less independent, and could narrow the interval by only 6%
_LEAST_PASSAGES = 3  # if whole documents make fewer, documents are cut too
_LINE = np.dtype([("key", np.int64), ("document", np.int32), ("bytes", np.int32), ("bits", np.float64)])


def comparable(lines: Iterable[str], tokenizer: Tokenizer, other: Tokenizer) -> Iterator[str]:
    """The lines, but an unknown word is refused: a model pays nothing to spell it. With one vocabulary that cancels."""
    ours, theirs = set(tokenizer.names), set(other.names)  # empty for pieces, which spell any word
    vocabularies = {} if ours == theirs else {"the model": ours, "the --against model": theirs}
    for number, line in enumerate(lines, 1):
        for name, known in vocabularies.items():
            if known and (unknown := next((word for word in line.split() if word not in known), None)):
                raise ElmoError(
                    f"The word vocabulary of {name} lacks {unknown[:40]!r} (line {number:,}). It pays nothing to spell "
                    "an unknown word, so bits per byte would flatter it. Compare models of pieces (--unit piece), or "
                    "two with the same vocabulary, or give text that has no unknown words."
                )
        yield line


def passages_of(keys: np.ndarray, documents: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each line's passage, from 0. They are of about equal size, and a copy joins the first line with its key."""
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    new_bytes = np.bincount(firsts, sizes[firsts], len(keys))
    count = min(round(len(firsts) ** (1 / 3)), _MOST_PASSAGES)
    by_line = (np.cumsum(new_bytes) - new_bytes) * count // new_bytes.sum()
    by_document = by_line[np.searchsorted(documents, documents)]
    has_documents = len(np.unique(by_document[firsts])) >= min(count, _LEAST_PASSAGES)
    return np.unique((by_document if has_documents else by_line)[firsts], return_inverse=True)[1][inverse]


def ratio_test(bits: np.ndarray, sizes: np.ndarray) -> dict[str, Any]:
    """Whether sum(bits) / sum(sizes) is 0, by Student's t with the jackknife's standard error.

    For passages of one size it is the paired t-test. The tasks' bootstrap rejects too often with so few samples.
    """
    from scipy import special  # slow to import, and a plain eval does not need it

    count, difference = len(bits), float(bits.sum() / sizes.sum())
    if count < 2:
        return {"difference": difference, "difference_interval": None, "p_value": 1.0}
    error = math.sqrt((count - 1) * np.var((bits.sum() - bits) / (sizes.sum() - sizes)))
    degrees = max(sizes.sum() ** 2 / np.square(sizes).sum() - 1, 1)  # of freedom: fewer if a few passages dominate
    margin = float(special.stdtrit(degrees, 0.975)) * error
    return {
        "difference": difference,
        "difference_interval": [difference - margin, difference + margin],
        "p_value": float(2 * special.stdtr(degrees, -abs(difference) / max(error, 1e-12))),
    }


class Comparison:
    """Scores each chunk with the other model too, and keeps 24 bytes for each line."""

    def __init__(
        self, other: Pretrained, backend: Backend, context: str, batch_size: int, advance: Callable[[int], None]
    ) -> None:
        try:
            check_softmax(other)
        except ElmoError as error:
            raise ElmoError(f"--against: {error}") from None
        self._other_losses = lambda chunk: line_losses(other, chunk, backend, context, batch_size, advance, Scores())[1]
        self._lines, self._document = list[np.ndarray](), 0

    def add(self, chunk: Chunk, losses: np.ndarray) -> None:
        """`losses` (lines, 2) are the first model's, in nats."""
        rows, bits = [], (losses - self._other_losses(chunk)).mean(1) / math.log(2)
        for line, difference in zip(map(" ".join, chunk), bits, strict=True):
            if line:
                rows.append((hash(wording(line)), self._document, len(line.encode()) + 1, difference))
            else:
                self._document += 1
        self._lines.append(np.array(rows, _LINE))

    def result(self, scores: Scores) -> dict[str, Any]:
        """The keys that `eval TASK --against` adds, with its sign: the first model's score less the other's."""
        lines = np.concatenate(self._lines)
        passages = passages_of(lines["key"], lines["document"], lines["bytes"])
        bits, sizes = np.bincount(passages, lines["bits"]), np.bincount(passages, lines["bytes"])
        test = ratio_test(bits, sizes * (scores.counts.bytes / sizes.sum()))  # token data counts the bytes behind <unk>
        other_score = scores.as_dict()["average"]["bits_per_byte"] - test["difference"]
        return {"other_score": other_score, **test, "passages": len(bits)}
