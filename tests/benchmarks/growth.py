"""`make bench-growth`: the time and memory of ten times the input, where they could grow with its square.

Memory is the process's peak, less that of the smallest fit.
"""

import json
import random
import tempfile
from pathlib import Path

from speed import elmo

WORDS = [f"w{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]


def pairs(length, chance):
    def text():
        return " ".join(chance.choices(WORDS, k=length))

    return "pair", [{"text_a": text(), "text_b": text(), "label": n % 2} for n in range(16)]


def kinds(count, chance):
    return "tag", [{"words": chance.choices(WORDS, k=20), "tags": [f"B-{n % count}", *"O" * 19]} for n in range(1500)]


def cost(folder, make, size):
    task, rows = make(size, random.Random(0))
    (path := folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    result = elmo("fit", folder / "none", path, "--baseline", "--task", task, "--epochs", 2, "-o", folder / "task")
    return json.loads((folder / "task/metrics.jsonl").read_text().splitlines()[-1])["seconds"], result["peak"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        floor = min(cost(Path(scratch), pairs, 2)[1] for _ in range(2))
        for what, make, size in (("words in each text of a pair", pairs, 500), ("kinds of span", kinds, 50)):
            (a, low), (b, high) = (cost(Path(scratch), make, n) for n in (size, 10 * size))
            print(f"{size} and {10 * size} {what}: {a:.1f} and {b:.1f} s, {low - floor:.2f} and {high - floor:.2f} GB")
