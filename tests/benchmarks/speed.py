"""`make bench`: each fast path beside its baseline, in one run. Needs no data.

Rivals take turns, and each figure is the median of its turns, so that a noisy machine hurts all alike.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

from elmo_cli.kernels.choose import choose_backend
from elmo_cli.kernels.reference import Cell

TURNS = 5
WIDTH, BATCH, STEPS = 512, 32, 64


# A process's peak memory starts from its parent's, so a small one stands between.
MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def elmo(*arguments):
    """A command's JSON result, with the peak memory of its largest process in GB."""
    command = [
        sys.executable,
        "-c",
        MEASURED,
        sys.executable,
        "-m",
        "elmo_cli",
        *map(str, arguments),
        "--json",
        "--overwrite",
    ]
    result, peak = subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()
    return json.loads(result) | {"peak": int(peak) / (1e9 if sys.platform == "darwin" else 1e6)}


def rates(jobs):
    """Calls a second for each job."""
    seconds = {name: [] for name in jobs}
    for _ in range(1 + 2 * TURNS):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - began)
    return {name: 1 / statistics.median(times[1:]) for name, times in seconds.items()}


def report(what, figure, target=None, met=True):
    print(f"  {what:58}{figure:>12}" + (f"   target {target}: {'met' if met else 'MISSED'}" if target else ""))


def layer(backend):
    """On one core, as the fused kernels always are: training runs a layer of each direction at once."""
    x = torch.randn(STEPS, BATCH, WIDTH, requires_grad=True)
    weights = [(torch.randn(WIDTH, 4 * WIDTH) / WIDTH**0.5).requires_grad_() for _ in range(2)]
    weights += [torch.zeros(4 * WIDTH, requires_grad=True), torch.ones(4 * WIDTH, requires_grad=True)]
    state, incoming = (torch.zeros(BATCH, WIDTH),) * 2, torch.randn(STEPS * BATCH, WIDTH)

    def ours():
        out, _ = backend.recurrence(x.flatten(0, 1), Cell(*weights), state, [BATCH] * STEPS)
        torch.autograd.grad(out, [x, *weights], incoming)

    def theirs(lstm, inputs):
        out = lstm(inputs)[0].flatten(0, 1)
        torch.autograd.grad(out, [inputs, *lstm.parameters()], incoming[: len(out)].to(out.dtype))

    # Without bf16 instructions torch emulates it so slowly that a whole window would take minutes.
    short = STEPS if backend.precision == "bf16" else 1
    a, b = torch.randn(1024, 1024), torch.randn(1024, 1024)
    jobs = {
        "ours": ours,
        "fp32": partial(theirs, torch.nn.LSTM(WIDTH, WIDTH), x),
        "bf16": partial(theirs, torch.nn.LSTM(WIDTH, WIDTH).bfloat16(), x[:short].detach().bfloat16().requires_grad_()),
        "torch fp32": partial(torch.mm, a, b),
        f"our {backend.precision}": partial(backend.matmul, a, b),
    }
    if backend.precision == "bf16":
        jobs["torch bf16"] = partial(torch.mm, a.bfloat16(), b.bfloat16())
    rate = rates(jobs)
    tokens = {name: rate.pop(name) * BATCH * (short if name == "bf16" else STEPS) for name in ("ours", "fp32", "bf16")}
    products = {name: calls * 2 * 1024**3 / 1e9 for name, calls in rate.items()}
    share = tokens["ours"] * 48 * WIDTH**2 / 1e9 / max(products.values())
    print(f"One layer of {WIDTH}, forward and backward, batch {BATCH}, {STEPS} steps, one core")
    for name, gflops in products.items():
        report(f"matrix product, {name}", f"{gflops:.0f} GFLOP/s")
    report(f"fused, {backend.precision}, tokens a second", f"{tokens['ours']:,.0f}")
    report("  share of the best matrix-product rate", f"{share:.0%}", "65%", share >= 0.65)
    for name in ("fp32", "bf16"):
        ratio = tokens["ours"] / tokens[name]
        report(f"  over {name} nn.LSTM ({tokens[name]:,.0f} tokens a second)", f"{ratio:.2f}x", "1x", ratio >= 1)


def made_up_corpus(path, words):
    """Zipf-distributed words of random letters. Speed depends on sizes, not on what the text says."""
    random = np.random.default_rng(0)
    types = ["".join(random.choice(list("etaoinshrdlucmfwyp"), random.integers(2, 9))) for _ in range(30_000)]
    chances = 1 / np.arange(1, len(types) + 1)
    drawn = random.choice(types, words, p=chances / chances.sum())
    ends = np.cumsum(random.integers(5, 40, words // 20))
    path.write_text("".join(" ".join(line) + "\n" for line in np.split(drawn, ends[ends < words])))


def side_by_side(key, commands):
    results = {name: [] for name in commands}
    for _ in range(3):
        for name, command in commands.items():
            results[name].append(elmo(*command))
    speeds = {name: statistics.median(run[key] for run in runs) for name, runs in results.items()}
    for name, speed in speeds.items():
        report(f"{name}, {key.replace('_', ' ').replace('per', 'a')}", f"{speed:,.0f}")
    peak = max(run["peak"] for run in results["default"])
    report("peak memory of the default", f"{peak:.2f} GB", "2 GB", peak < 2)
    return speeds["default"] / speeds["reference fp32"]


def commands(folder, backend):
    from elmo_cli.pretrain import plan

    corpus, sentences, valid, data = (folder / name for name in ("corpus", "sentences", "valid", "data"))
    for path, words in ((corpus, 1_000_000), (sentences, 40_000), (valid, 200)):
        made_up_corpus(path, words)
    made = elmo("tokenize", corpus, "--valid", valid, "-o", data)
    config = plan.plan({}, plan.Situation(made["unit"], made["vocab_size"], made["tokens"], backend.workers))
    (folder / "config.json").write_text(
        json.dumps({k: v for k, v in vars(config).items() if k not in ("minutes", "pace")})
    )
    train = ["train", data, "--config", folder / "config.json", "--set", "validations=1", "-o", folder / "model"]
    plain = ["--backend", "reference", "--precision", "fp32"]
    print(
        f"The whole training step: the default plan for a million words (width {config.width}), {backend.threads} cores"
    )
    ratio = side_by_side(
        "tokens_per_second", {"default": [*train, "--steps", 75], "reference fp32": [*train, "--steps", 30, *plain]}
    )
    report("default over reference", f"{ratio:.2f}x", "3x", ratio >= 3)
    print("Embedding 40,000 words with that model, writing included")
    embed = ["embed", folder / "model", sentences, "-o", folder / "x.npy"]
    runs = {"default": embed, "int16": [*embed, "--precision", "int16"], "reference fp32": [*embed, *plain]}
    report("default over reference", f"{side_by_side('words_per_second', runs):.2f}x")


if __name__ == "__main__":
    fastest = choose_backend(training=True)
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch), fastest)
    torch.set_num_threads(1)
    layer(fastest)
