"""Time and memory as the input grows."""

import json
import random
import shutil
import time
import tracemalloc
from itertools import cycle

from data import ENGLISH, first_words, lines_of, public, write_lines, write_records
from measure import Failed, cost, elmo, workspace

from elmo_cli import Elmo

WORDS = [f"w{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
MOST_GB = 2


def text_of(length, chance):
    return " ".join(chance.choices(WORDS, k=length))


def tiny_model(folder):
    chance = random.Random(0)
    text = write_lines(folder / "text.txt", (text_of(12, chance) for _ in range(500)))
    elmo("train", text, "--config", "tiny", "--steps", 5, "--out", folder / "model")
    return folder / "model"


def scale():
    """Whole commands, and the peak memory of their largest process. `train` takes as many steps on both corpora, so its
    time shows what their size costs before the first.
    """
    folder = workspace("scale")
    lines = [line for name in ENGLISH for line in lines_of(public(name))]
    lines = [line for start in range(100) for line in lines[start::100]]  # so that every size is the same mixture

    def row(command, words, *arguments):
        return {"command": command, "words": f"{words:,}", **cost(elmo(*arguments))}

    def text(words):
        return write_lines(folder / "text.txt", first_words(cycle(lines), words))

    for words in (10_000_000, 100_000_000):
        yield row("`tokenize`", words, "tokenize", text(words), "--out", folder / "data")
        flags = "--config", "small", "--steps", 50, "--out", folder / "model"
        yield row("`train` for 50 steps, on that", words, "train", folder / "data", *flags)
    for words in (50_000, 500_000):
        yield row("`embed`, at width 128", words, "embed", folder / "model", text(words), "--out", folder / "x.npy")
    shutil.rmtree(folder)


def fitting():
    """`fit --baseline` for two epochs, on inputs whose cost could grow with their square. Memory is beyond that of the
    smallest fit.
    """
    folder, chance = workspace("growth"), random.Random(0)

    def fit(task, records):
        files = folder / "no-model", write_records(folder / "rows.jsonl", records)
        peak = elmo("fit", *files, "--baseline", "--task", task, "--epochs", 2, "--out", folder / "task")["peak"]
        return json.loads(lines_of(folder / "task/metrics.jsonl")[-1])["seconds"], peak

    def pairs(length):
        texts = ({"text_a": text_of(length, chance), "text_b": text_of(length, chance)} for _ in range(16))
        return fit("pair", (pair | {"label": number % 2} for number, pair in enumerate(texts)))

    def spans(kinds):
        tags = ([f"B-{number % kinds}"] + ["O"] * 19 for number in range(1500))
        return fit("tag", ({"words": chance.choices(WORDS, k=20), "tags": row} for row in tags))

    floor = min(pairs(2)[1] for _ in range(2))
    for name, measure, smaller in (("pairs of texts of {:,} words", pairs, 500), ("{:,} kinds of span", spans, 50)):
        for size in (smaller, 10 * smaller):
            seconds, peak = measure(size)
            yield {"input": name.format(size), "seconds": f"{seconds:.1f}", "more GB": f"{peak - floor:.2f}"}


def terms():
    """Whole commands, for a small `--baseline` tagger. Each term is two made-up words."""
    folder, chance = workspace("growth"), random.Random(0)
    rows = ({"words": chance.choices(WORDS, k=10), "tags": ["B-X", "I-X", *"O" * 8]} for _ in range(100))
    train = write_records(folder / "rows.jsonl", rows)
    for count in (100, 100_000, 1_000_000):
        made_up = ("".join(chance.choices("abcdefghijklmnop", k=8)) + " " + chance.choice(WORDS) for _ in range(count))
        listed = write_lines(folder / "terms.txt", made_up)
        flags = "--baseline", "--task", "tag", "--epochs", 1, "--dictionary", listed
        run = elmo("fit", folder / "no-model", train, *flags, "--out", folder / "task")
        predicting = elmo("predict", folder / "task", train, "--out", folder / "out.jsonl")["wall"]
        yield {"`fit` with so many terms": f"{count:,}", **cost(run), "seconds to predict": f"{predicting:.1f}"}


def neighbors():
    """A tiny model on one thread. CPU time is the best of three, and memory the peak that Python and NumPy allocate."""
    folder, chance = workspace("neighbors"), random.Random(0)
    model = Elmo.load(tiny_model(folder), threads=1)

    def seconds():
        start = time.process_time()
        model.neighbors(folder / "corpus.txt", "waa [wab]")
        return time.process_time() - start

    def costs(lines):
        write_lines(folder / "corpus.txt", lines)
        best = min(seconds() for _ in range(3))
        tracemalloc.start()
        seconds()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return best, peak

    for name, lines in {
        "short lines": lambda words: [text_of(10, chance) for _ in range(words // 10)],
        "one line": lambda words: [text_of(words, chance)],
        "one line of two words": lambda words: ["waa wab " * (words // 2)],
    }.items():
        small, large = costs(lines(20_000)), costs(lines(200_000))
        ratios = {"CPU time": f"{large[0] / small[0]:.1f}", "memory": f"{large[1] / small[1]:.1f}"}
        yield {"200,000 words over 20,000, as": name, **ratios}


def many_labels():
    """Each file has about 1 MB, and all of it is scored."""
    folder, chance, labels = workspace("labels"), random.Random(0), [f"c{number}" for number in range(10_000)]
    model, tags, peaks = tiny_model(folder), chance.sample(labels * 6, 60_000), []
    for task, records in {
        "classify": [{"text": text_of(5, chance), "label": label} for label in 2 * labels],
        "multilabel": [{"text": text_of(5, chance), "labels": [label, chance.choice(labels)]} for label in 2 * labels],
        # Long sentences make each batch as large as one can be.
        "tag": [{"words": chance.choices(WORDS, k=100), "tags": tags[n : n + 100]} for n in range(0, len(tags), 100)],
    }.items():
        path = write_records(folder / "rows.jsonl", records)
        fit = elmo("fit", model, path, "--task", task, "--epochs", 1, "--out", folder / "task")["peak"]
        score = elmo("eval", folder / "task", path)["peak"]
        peaks += [fit, score]
        yield {"task": f"`{task}`", "peak GB of `fit`": f"{fit:.2f}", "of `eval`": f"{score:.2f}"}
    if max(peaks) > MOST_GB:
        raise Failed(f"10,000 labels took more than {MOST_GB} GB.")
