"""Sums and maxima over the tag sequences of a linear chain: the work of a CRF.

Sequences lie end to end in N rows. There are K tags, and index K of `links` (K + 1, K + 1) stands for the start
of a sequence in a row and for its end in a column.
"""

import numpy as np

from elmo_cli.kernels.cpu.jit import kernel


@kernel
def forward_backward(
    potentials: np.ndarray,
    links: np.ndarray,
    lengths: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
    scale: np.ndarray,
    counts: np.ndarray,
) -> float:
    """The sum of the sequences' log partitions. `potentials` (N, K) and `links` are exponentials of scores.

    Leaves each tag's probability as `alpha * beta`, which start as zeros, and adds each link's expected number of
    uses to `counts`. Every row of `alpha` is divided by its `scale`, so that nothing overflows.
    """
    tags, total, start = potentials.shape[1], 0.0, 0
    for length in lengths:
        last = start + length - 1
        for t in range(start, last + 1):
            for i in range(tags if t > start else 1):
                weight, link = (alpha[t - 1, i], links[i]) if t > start else (1.0, links[tags])
                for j in range(tags):
                    alpha[t, j] += weight * link[j]
            scale[t] = 0
            for j in range(tags):
                alpha[t, j] *= potentials[t, j]
                scale[t] += alpha[t, j]
            for j in range(tags):
                alpha[t, j] /= scale[t]
            total += np.log(scale[t])
        ending = 0.0
        for i in range(tags):
            ending += alpha[last, i] * links[i, tags]
        total += np.log(ending)
        for i in range(tags):
            beta[last, i] = links[i, tags] / ending
            counts[i, tags] += alpha[last, i] * beta[last, i]
        for t in range(last, start, -1):
            for i in range(tags):
                before, onward, inverse = alpha[t - 1, i], 0.0, 1 / scale[t]
                for j in range(tags):
                    term = links[i, j] * potentials[t, j] * beta[t, j] * inverse
                    onward += term
                    counts[i, j] += before * term
                beta[t - 1, i] = onward
        for j in range(tags):
            counts[tags, j] += alpha[start, j] * beta[start, j]
        start = last + 1
    return total


@kernel
def viterbi(best: np.ndarray, links: np.ndarray, lengths: np.ndarray, reach: np.ndarray, path: np.ndarray) -> None:
    """Fill `path` (N,) with the best tags. `best` (N, K) holds their scores on entry; `reach` (K,) is scratch."""
    tags, start = best.shape[1], 0
    for length in lengths:
        for t in range(start, start + length):
            for j in range(tags):
                reach[j] = links[tags, j] if t == start else -np.inf
            for i in range(tags if t > start else 0):
                before, link = best[t - 1, i], links[i]
                for j in range(tags):
                    reach[j] = before + link[j] if before + link[j] > reach[j] else reach[j]
            for j in range(tags):
                best[t, j] += reach[j]
        following = tags
        for t in range(start + length - 1, start - 1, -1):
            chosen = 0
            for i in range(tags):
                if best[t, i] + links[i, following] > best[t, chosen] + links[chosen, following]:
                    chosen = i
            path[t] = following = chosen
        start += length


@kernel
def legal_viterbi(
    best: np.ndarray, starts: np.ndarray, may_end: np.ndarray, lengths: np.ndarray, path: np.ndarray
) -> None:
    """As `viterbi`, where links only allow or forbid.

    Tag j follows the tags `starts[j]` and `starts[j] + 1`, which are its span's B and I; or, if `starts[j]` is -1,
    any tag that `may_end` a span.
    """
    start = 0
    for length in lengths:
        ended = 0.0  # the best score of a path that has no span open
        for t in range(start, start + length):
            for j in range(len(starts)):
                first, before = starts[j], ended if starts[j] < 0 else -np.inf
                if first >= 0 and t > start:
                    before = max(best[t - 1, first], best[t - 1, first + 1])
                best[t, j] += before
            ended = -np.inf
            for j in range(len(starts)):
                if may_end[j] and best[t, j] > ended:
                    ended, path[t] = best[t, j], j
        for t in range(start + length - 2, start - 1, -1):
            first = starts[path[t + 1]]
            if first >= 0:
                path[t] = first + 1 if best[t, first + 1] > best[t, first] else first
        start += length
