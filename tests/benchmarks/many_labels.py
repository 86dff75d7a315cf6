"""`make bench-labels`: the peak memory of fitting and scoring with 10,000 labels, which must stay under 2 GB.

many_labels.py [TASK ...]. Each file has about 1 MB, and all of it is scored.
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from growth import WORDS
from speed import elmo

LABELS, LIMIT = [f"c{number}" for number in range(10_000)], 2


def rows_for(task, chance):
    if task == "tag":  # long sentences, so that each batch is as large as one can be
        tags = chance.sample(LABELS * 6, 60_000)
        return [{"words": chance.choices(WORDS, k=100), "tags": tags[n : n + 100]} for n in range(0, len(tags), 100)]
    golds = [{"label": label} if task == "classify" else {"labels": [label, chance.choice(LABELS)]} for label in LABELS]
    return [{"text": " ".join(chance.choices(WORDS, k=5)), **gold} for gold in 2 * golds]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        text, rows, model, fitted = (Path(scratch, name) for name in ("text.txt", "rows.jsonl", "model", "task"))
        chance, peaks = random.Random(0), []
        text.write_text("".join(" ".join(chance.choices(WORDS, k=12)) + "\n" for _ in range(500)))
        elmo("train", text, "--out", model, "--config", "tiny", "--steps", 5)
        for task in sys.argv[1:] or ("classify", "multilabel", "tag"):
            rows.write_text("".join(json.dumps(row) + "\n" for row in rows_for(task, chance)))
            peaks.append(elmo("fit", model, rows, "--task", task, "--epochs", 1, "--out", fitted)["peak"])
            peaks.append(elmo("eval", fitted, rows)["peak"])
            print(f"{task}: fit {peaks[-2]:.2f} GB, eval {peaks[-1]:.2f} GB", flush=True)
    sys.exit(max(peaks) > LIMIT)
