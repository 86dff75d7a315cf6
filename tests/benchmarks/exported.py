"""Exported tasks, installed by pip in a new environment outside the checkout."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from data import CONLL, ENGLISH, PARTS, lines_of, public, write_lines
from measure import Failed, elmo, english_model, python, take_turns, workspace
from tasks import SICK

FILES = {
    "tag": CONLL,
    "spans": [f"ncbi-disease/{part}.txt" for part in PARTS],
    "parse": [f"ud/en_ewt/en_ewt-ud-{part}.conllu" for part in PARTS],
    "classify": [f"sst5/sst_{part}.txt" for part in PARTS],
    "multilabel": [f"goemotions/{part}.tsv" for part in PARTS],
    "regress": SICK,
}
DATA = *ENGLISH, "conll2003", "ncbi-disease", "ud", "sst5", "goemotions", "sick"
PREDICT = "import json, sys, {0}; print(json.dumps({0}.load().predict_file(sys.argv[1])['predictions']))"


def decisions(task, record):
    """Those of one text, as a set."""
    if task == "tag":
        return set(enumerate(record["tags"]))
    if task == "spans":
        return {(span["start"], span["end"], span["label"]) for span in record["spans"]}
    if task == "parse":
        words = ((s["start"], n, word) for s in record["sentences"] for n, word in enumerate(s["words"]))
        return {(start, n, str(word | {"confidence": None})) for start, n, word in words}
    return {record["label"] if task == "classify" else frozenset(record["labels"])}


def differences(task, found, expected):
    """How many decisions differ, and out of how many. A span is counted against the words, as a tag is."""
    if task == "regress":
        limit = statistics.pstdev(record["value"] for record in expected) / 20
        return sum(abs(a["value"] - b["value"]) > limit for a, b in zip(found, expected, strict=True)), len(expected)
    pairs = [(decisions(task, a), decisions(task, b)) for a, b in zip(found, expected, strict=True)]
    total = sum(len(r["text"].split()) for r in expected) if task == "spans" else sum(len(b) for _, b in pairs)
    return sum(max(len(a - b), len(b - a)) for a, b in pairs), total


def megabytes(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


def measured(tasks):
    """`tasks` has the folder and the test file of each, by its name. The tagger is first."""
    misses = []
    with TemporaryDirectory() as scratch:
        environment = Path(scratch, "environment")
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        empty, there = megabytes(environment), {"interpreter": environment / "bin/python", "cwd": environment}
        for task, (folder, test) in tasks.items():
            name, out = f"my_{task}", Path(scratch, "out.jsonl")
            size = elmo("export", folder, "--out", Path(scratch, name))["bytes"] / 1e6
            python("-I", "-m", "pip", "install", "--only-binary", ":all:", Path(scratch, name), **there)
            if task == "tag":
                jobs = {
                    "first": lambda: python("-I", "-c", "import my_tag; my_tag.load().predict(['Jo ran.'])", **there),
                    "torch": lambda: python("-c", "import torch"),
                }
                times = take_turns(jobs, 5)
                ratio, whole = times["first"]["wall"] / times["torch"]["wall"], megabytes(environment) - empty
                yield {
                    "entity tagger, MB": f"{size:.1f}",
                    "with all that it needs": f"{whole:.0f}",
                    "and with pip": f"{whole + empty:.0f}",
                    "seconds to the first prediction": f"{times['first']['wall']:.2f}",
                    "to import torch": f"{times['torch']['wall']:.2f}",
                    "peak GB": f"{times['first']['peak']:.2f}",
                }
                targets = {"under 20 MB": size < 20, "under 200 MB": whole < 200, "half the time": ratio < 0.5}
                misses += [target for target, is_met in targets.items() if not is_met]
            theirs = elmo("predict", folder, test, "--out", out)
            ours = python("-I", "-c", PREDICT.format(name), test, **there)
            differ, total = differences(task, json.loads(ours["output"]), list(map(json.loads, lines_of(out))))
            misses += [f"under 1 in 1,000 for {task}"] if 1000 * differ >= total else []
            yield {
                "task": task,
                "precision": elmo("info", folder)["stored"]["precision"],
                "MB": f"{size:.1f}",
                "decisions": f"{total:,}",
                "that differ": differ,
                "seconds": f"{ours['wall']:.1f}",
                "by predict": f"{theirs['wall']:.1f}",
            }
    if misses:
        raise Failed(f"Missed: {'; '.join(misses)}.")


def packages():
    """Each task is fitted for two epochs on the English model: CoNLL-2003, NCBI disease, EWT from raw text, SST-5,
    GoEmotions and SICK. A decision is a word's tag, span or whole row, or a text's labels. A value differs if it is
    off by a twentieth of the values' standard deviation. Times include starting.
    """
    tasks = {}
    for task, names in FILES.items():
        (train, dev, test), folder = map(public, names), workspace("export") / task
        if not folder.exists():
            elmo("fit", english_model(), train, "--task", task, "--dev", dev, "--epochs", 2, "--out", folder)
        if task == "parse":
            texts = (line.removeprefix("# text = ") for line in lines_of(test) if line.startswith("# text = "))
            test = write_lines(folder.with_name("raw.txt"), texts)
        tasks[task] = folder, test
    yield from measured(tasks)
