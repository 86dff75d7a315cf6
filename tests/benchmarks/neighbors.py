"""`make bench-neighbors`: the time and memory of `neighbors` over a tenfold range. It needs no data.

Time is CPU time, the best of three. Memory is the peak that Python and NumPy allocate.
"""

import random
import sys
import time
import tracemalloc
from pathlib import Path

from elmo_cli import Elmo
from elmo_cli.explore.neighbors import Passage, nearest, parse_query

MODEL = Path(__file__).parents[1] / "samples/0.1.0/models/pieces"
WORDS = ["the", "cat", "dog", "sees", "a", "river", "bank", "and", "rests", "today"]
CORPORA = {
    "short lines": lambda n: [" ".join(random.choices(WORDS, k=10)) for _ in range(n // 10)],
    "one long line": lambda n: [" ".join(random.choices(WORDS, k=n))],
    "one long line of two words": lambda n: ["a bank " * (n // 2)],
}


def measure(elmo, lines):
    def seconds():
        began = time.process_time()
        corpus = (Passage("text", number, line) for number, line in enumerate(lines, 1))
        nearest(elmo.model, parse_query("a [bank]", "unicode"), corpus, elmo.backend)
        return time.process_time() - began

    best = min(seconds() for _ in range(3))
    tracemalloc.start()
    seconds()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return best, peak / 1e6


def main(words=20_000):
    random.seed(0)
    elmo = Elmo.load(MODEL, threads=1)
    for name, make in CORPORA.items():
        (seconds, size), (more_seconds, more_size) = (measure(elmo, make(n)) for n in (words, 10 * words))
        print(
            f"{name}: {words:,} words take {seconds:.2f} s and {size:.1f} MB; ten times as many take "
            f"{more_seconds / seconds:.1f} times the time and {more_size / size:.1f} times the memory",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
