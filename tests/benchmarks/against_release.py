"""`make bench-release`: whole commands beside those of release 0.1.0, taking turns: against_release.py [TURNS]

The release makes the model and the tagger, so both sides read the same files. Speed depends on their sizes and not on
their scores, so they are barely trained.
"""

import json
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np
import torch
from corpora import RUNS, public
from speed import MEASURED, rates, report

from elmo_cli import Elmo
from elmo_cli.documents.lines import read_lines
from elmo_cli.kernels.backend import FusedBackend
from elmo_cli.ranks import allowed_cores

RELEASE, WORDS, WIDTH = "e532a1f", 500_000, 256
FOLDER = RUNS / "release"
TREES = {"release": FOLDER / "tree", "ours": RUNS.parent}
MODEL, TAGGER, TEXT, SENTENCE = (FOLDER / name for name in ("model", "tagger", "text.txt", "sentence.txt"))


def timed(tree, *arguments):
    """The seconds and the peak gigabytes of `python` with these arguments, which imports elmo_cli from `tree`."""
    began, command = time.monotonic(), [sys.executable, "-c", MEASURED, sys.executable, *map(str, arguments)]
    peak = subprocess.check_output(command, cwd=TREES[tree], stderr=subprocess.DEVNULL).splitlines()[-1]
    return time.monotonic() - began, int(peak) / 1e6


def elmo(tree, *arguments):
    return timed(tree, "-m", "elmo_cli", *arguments)


def prepare():
    TREES["release"].mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=RUNS.parent)
    subprocess.run(["tar", "-x"], input=archive, cwd=TREES["release"], check=True)
    lines = list(read_lines(public("english/news-sentences.txt.gz")))
    count = np.searchsorted(np.cumsum([len(line.split()) for line in lines]), WORDS) + 1
    TEXT.write_text("\n".join(lines[:count]) + "\n", "utf-8")
    SENTENCE.write_text(lines[0] + "\n", "utf-8")
    (corpus := FOLDER / "corpus.txt").write_text("\n".join(lines[count : 5 * count]) + "\n", "utf-8")
    sizes = ["--set", f"width={WIDTH}", "--vocab-size", 32_000]
    elmo("release", "train", corpus, "-o", MODEL, "--steps", 100, *sizes, "--overwrite")
    labelled = public("conll2003/eng.testa")
    elmo("release", "fit", MODEL, labelled, "--task", "tag", "-o", TAGGER, "--epochs", 2, "--overwrite")


def compare(what, turns, jobs):
    """Each job's median seconds."""
    runs = zip(*([job() for job in jobs.values()] for _ in range(turns)), strict=True)
    seconds = {}
    print(what)
    for name, found in zip(jobs, runs, strict=True):
        seconds[name] = statistics.median(took for took, _ in found)
        report(f"{name}, at most {max(peak for _, peak in found):.2f} GB", f"{seconds[name]:.2f} s")
    return seconds


def side_by_side(turns, command, folder, suffix):
    """Our seconds for TEXT, and the two outputs."""
    outputs = {tree: FOLDER / f"{tree}{suffix}" for tree in TREES}

    def job(tree, text=TEXT):
        outputs[tree].unlink(missing_ok=True)
        return elmo(tree, command, folder, text, "-o", outputs[tree], "--overwrite")

    for tree in TREES:  # compiles the kernels
        job(tree, SENTENCE)
    seconds = compare(f"{command}, {WORDS:,} words", turns, {tree: partial(job, tree) for tree in TREES})
    ratio = seconds["release"] / seconds["ours"]
    report("ours over the release", f"{ratio:.2f}x", "2x", ratio >= 2)
    return seconds["ours"], outputs.values()


def embedding(turns):
    seconds, outputs = side_by_side(turns, "embed", MODEL, ".npy")
    old, new = (np.load(path, "r")[::97] for path in outputs)
    report("the largest difference between their vectors", f"{np.abs(old - new).max():.0e}")
    for path in outputs:
        path.unlink()
    lines = [line.split() for line in read_lines(TEXT)]
    tokens = sum(len(ids) + 1 for ids, _ in Elmo.load(MODEL).model.tokenizer.encode_words(lines))
    torch.set_num_threads(1)
    a, b = torch.randn(2, 1024, 1024)
    best = max(rates({"torch": partial(torch.mm, a, b), "ours": partial(FusedBackend().matmul, a, b)}).values())
    rate = allowed_cores() * best * 2 * 1024**3
    share = tokens * 2 * 2 * 2 * 8 * WIDTH**2 / seconds / rate  # the products that are looked up count too
    report(f"share of the fp32 product rate, {rate / 1e9:.0f} GFLOP/s", f"{share:.0%}", "80%", share >= 0.8)
    report("  without the first layer's input products", f"{0.75 * share:.0%}")


def prediction(turns):
    _, outputs = side_by_side(turns, "predict", TAGGER, ".jsonl")
    old, new = ([json.loads(line)["tags"] for line in read_lines(path)] for path in outputs)
    report("lines whose tags differ", str(sum(a != b for a, b in zip(old, new, strict=True))))
    ours = partial(elmo, "ours", "predict", TAGGER, TEXT, "-o", FOLDER / "other.jsonl", "--overwrite")
    compare("the same with other flags", 1, {f: partial(ours, *f.split()) for f in ("--precision int8", "--threads 1")})
    jobs = {tree: partial(elmo, tree, "predict", TAGGER, SENTENCE) for tree in TREES}
    seconds = compare("predict, one sentence", 5, jobs | {"import torch": partial(timed, "ours", "-c", "import torch")})
    ratio = seconds["ours"] / seconds["import torch"]
    report("our time over that of the import", f"{ratio:.2f}x", "1.6x", ratio <= 1.6)


if __name__ == "__main__":
    if not TAGGER.exists():
        prepare()
    for benchmark in (embedding, prediction):
        benchmark(int(sys.argv[1]) if sys.argv[1:] else 3)
