"""AllenNLP's ELMo on a clock: allennlp_peer.py OPTIONS WEIGHTS TEXT LINES FIRST.npy. Runs in AllenNLP's environment.

Prints its words a second as JSON, and saves its vectors for the first batch, which alone starts from the zero state.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from allennlp.modules.elmo import _ElmoBiLm, batch_to_ids

BATCH = 64

options, weights, text, count, first = sys.argv[1:]
every = [line.split() for line in Path(text).read_text("utf-8").splitlines()]
model, batches = _ElmoBiLm(options, weights).eval(), int(count) // BATCH
by_length = sorted(every, key=len)
starts = [int((number + 0.5) / batches * (len(every) - BATCH)) for number in range(batches)]  # evenly over all lengths
orders = {
    "in order": [every[number * BATCH :][:BATCH] for number in range(batches)],
    "sorted": [by_length[start:][:BATCH] for start in starts],
}
rates = {}
for name, order in orders.items():
    began = time.perf_counter()
    with torch.no_grad():
        results = [torch.stack(model(batch_to_ids(batch))["activations"], 2).numpy() for batch in order]
    rates[name] = sum(len(line) for batch in order for line in batch) / (time.perf_counter() - began)
    if name == "in order":
        np.save(first, np.concatenate([results[0][row, 1 : len(line) + 1] for row, line in enumerate(order[0])]))
print(json.dumps(rates))
