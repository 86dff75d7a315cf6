"""Skip-gram with negative sampling (Mikolov et al. 2013), for words that are means of a table's rows."""

from typing import Any

from elmo_cli.kernels.cpu.jit import F32, kernel, sigmoid


@kernel
def skip_gram(
    words: Any, targets: Any, starts: Any, rows: Any, table: Any, contexts: Any, rate: Any, scratch: Any
) -> None:
    """One step of gradient descent on `table` (R, S) and `contexts` (C, S) for each of `words` (N,), in order.

    Word w is the mean of `table[rows[starts[w] : starts[w + 1]]]`, and as in fastText each of those rows gets its whole
    gradient. `targets` (N, P, 1 + K) has rows of `contexts`: P true ones, each followed by K drawn at random.
    `scratch` is (2, S).
    """
    vector, change, size = scratch[0], scratch[1], table.shape[1]
    for n in range(len(words)):
        first, last = starts[words[n]], starts[words[n] + 1]
        scratch[:] = 0
        for index in range(first, last):
            row, share = table[rows[index]], F32(1 / (last - first))
            for s in range(size):
                vector[s] += share * row[s]
        for p in range(targets.shape[1]):
            for k in range(targets.shape[2]):
                context, logit = contexts[targets[n, p, k]], F32(0)
                for s in range(size):
                    logit += context[s] * vector[s]
                step = rate * (F32(k == 0) - sigmoid(logit))
                for s in range(size):
                    change[s] += step * context[s]
                for s in range(size):
                    context[s] += step * vector[s]
        for index in range(first, last):
            row = table[rows[index]]
            for s in range(size):
                row[s] += change[s]
