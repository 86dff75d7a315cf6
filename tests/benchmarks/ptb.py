"""`make bench-ptb`: time to a test perplexity on the Penn Treebank, beside PyTorch's example recipe.

The recipe is written out here from its published settings. Its time is that of a few seconds of steps,
multiplied up to its 40 epochs and to two directions, without its validation passes. Its perplexity
is the published one.
"""

import json
import sys
import time

import torch
from corpora import RUNS, public
from speed import elmo

from elmo_cli.tokens.shards import open_data, plain

BATCH, WINDOW, EPOCHS = 20, 35, 40
PEERS = [(200, 0.2, 87.2, 100), (650, 0.5, 76.0, 75)]  # width, dropout, test perplexity, our target


def peer_seconds(ids, width, dropout, seconds=6):
    rows = torch.from_numpy(ids[: len(ids) // BATCH * BATCH]).view(BATCH, -1).T.contiguous()
    table, lstm = torch.nn.Embedding(10_000, width), torch.nn.LSTM(width, width, 2, dropout=dropout)
    output, drop = torch.nn.Linear(width, 10_000), torch.nn.Dropout(dropout)
    output.weight = torch.nn.init.uniform_(table.weight, -0.1, 0.1)
    model, state, times = torch.nn.ModuleList([table, lstm, output]), None, []
    while sum(times) < seconds:
        began, window = time.perf_counter(), rows[len(times) * WINDOW :][: WINDOW + 1]
        model.zero_grad()
        hidden, state = lstm(drop(table(window[:-1])), state)
        state = tuple(part.detach() for part in state)
        torch.nn.functional.cross_entropy(output(drop(hidden)).flatten(0, 1), window[1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for weight in model.parameters():
            weight.data.add_(weight.grad, alpha=-20)
        times.append(time.perf_counter() - began)
    return sorted(times)[len(times) // 2] * len(rows) / WINDOW * EPOCHS * 2


def main(budgets):
    folder = RUNS / "ptb"
    elmo(
        "tokenize", public("ptb/train.txt"), "--valid", public("ptb/valid.txt"), "--unit", "word", "-o", folder / "data"
    )
    stream = open_data(folder / "data").streams["train"]
    for minutes in budgets:
        # Timed again beside each run, since a shared machine's speed drifts.
        peers = [peer_seconds(plain(stream.read(0, len(stream))), width, dropout) for width, dropout, *_ in PEERS]
        model, began = folder / f"{minutes}-minutes", time.monotonic()
        summary = elmo("train", folder / "data", "--minutes", minutes, "-o", model)
        wall, scores = time.monotonic() - began, elmo("eval", model, public("ptb/test.txt"), "--precision", "fp32")
        both = [scores[direction]["word_perplexity"] for direction in ("forward", "backward")]
        print(
            f"--minutes {minutes}: {wall:.0f} s, width {json.loads((model / 'config.json').read_text())['width']}, "
            f"{summary['tokens'] / len(stream):.1f} epochs, {summary['peak']:.2f} GB; valid "
            f"{summary['valid_perplexity']:.1f}; test {both[0]:.1f} forward, {both[1]:.1f} backward",
            flush=True,
        )
        for seconds, (width, _, perplexity, target) in zip(peers, PEERS, strict=True):
            verdict = f"reached {seconds / wall:.0f} times sooner" if max(both) <= perplexity else "not reached"
            print(
                f"  2 x {width} takes {seconds / 60:,.0f} minutes to {perplexity}: {verdict} (target {target})",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["2.2", "8.8"])
