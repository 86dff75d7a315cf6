"""`make bench-allennlp`: our whole `embed` command beside AllenNLP's ELMo, on news sentences.

The weights are random, at the published sizes: speed depends on shapes alone. AllenNLP is too slow to read all the
sentences, so its rate is that of the first few batches, without its start-up and without writing anything.
"""

import json
import statistics
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
from corpora import RUNS, public
from speed import elmo

from elmo_cli import Elmo
from elmo_cli.documents.lines import read_lines

sys.path.append(str(Path(__file__).parents[1]))
from helpers.bilm import write_bilm

FILTERS = [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]]
SIZES = {  # the shapes, our lines, and AllenNLP's
    "small": ({"cells": 1024, "width": 128, "highways": 1}, 4000, 192),
    "original": ({"cells": 4096, "width": 512, "highways": 2}, 2000, 128),
}


def delay(model, words, precision):
    loaded, times = Elmo.load(model, precision=precision), []
    for turn in range(4):
        began = time.perf_counter()
        loaded.embed([[f"{word}{turn}" for word in words]])  # no word is in the cache
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def main(peer_python, sizes):
    news = list(islice(filter(None, read_lines(public("english/news-sentences.txt.gz"))), 4000))
    sentence = " ".join(news[:20]).split()[:20]
    for size in sizes or SIZES:
        (shapes, ours, theirs), folder = SIZES[size], RUNS / "allennlp" / size
        folder.mkdir(parents=True, exist_ok=True)
        files = write_bilm(folder, **shapes, letters=16, filters=FILTERS, clip=3, spread=None)
        (folder / "text.txt").write_text("\n".join(news[:ours]) + "\n", "utf-8")
        elmo("import", *files, "-o", folder / "model")
        script = Path(__file__).with_name("allennlp_peer.py")
        arguments = [peer_python, script, *files, folder / "text.txt", theirs, folder / "first.npy"]
        peer = json.loads(subprocess.check_output(list(map(str, arguments))).splitlines()[-1])
        print(f"{size}: AllenNLP {peer['in order']:,.0f} words a second in file order, {peer['sorted']:,.0f} sorted")
        for precision in ("fp32", "int8"):
            began = time.monotonic()
            result = elmo(
                "embed", folder / "model", folder / "text.txt", "-o", folder / "x.npy", "--precision", precision
            )
            rate, first = result["words"] / (time.monotonic() - began), np.load(folder / "first.npy")
            error = np.abs(np.load(folder / "x.npy", "r")[: len(first)] - first).max()
            print(
                f"  {precision}: {rate:,.0f} words a second, {rate / peer['in order']:.1f} times (sorted: "
                f"{rate / peer['sorted']:.1f}); {result['peak']:.2f} GB; off its first batch by at most {error:.1e}; "
                f"one sentence of 20 words in {1000 * delay(folder / 'model', sentence, precision):.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
