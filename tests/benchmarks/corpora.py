"""Benchmark corpora, made as plain text under runs/corpora from the public data in ELMO_DATA."""

import csv
import os
import random
import sys
from pathlib import Path

from elmo_cli import storage
from elmo_cli.documents.lines import read_lines

RUNS = Path(__file__).parents[2] / "runs"


def public(name):
    folder = os.environ.get("ELMO_DATA")
    if not folder or not (Path(folder) / name).exists():
        print(f"Skipped: this needs {name} in the folder that ELMO_DATA names. See docs/benchmarks.md.")
        sys.exit(0)
    return Path(folder) / name


def _split(lines, train_words, valid_words, block=20):
    """Shuffled blocks of lines: validation first, so that it is the same for every training size."""
    blocks = [lines[start : start + block] for start in range(0, len(lines), block)]
    random.Random(0).shuffle(blocks)
    rest, parts = iter(blocks), []
    for wanted in (valid_words, train_words):
        part, words = [], 0
        while words < wanted and (more := next(rest, None)):
            part += more
            words += sum(len(line.split()) for line in more)
        parts.append(part)
    return parts[::-1]


def _english(pattern, words):
    files = sorted(public("english").glob(pattern))
    return _split([line for path in files for line in read_lines(path)], words, 25_000, block=10)


def _treebank(folder, prefix, joiner):
    def sentences(part):
        blocks = "\n".join(read_lines(public(f"ud/{folder}/{prefix}-ud-{part}.conllu"))).strip().split("\n\n")
        rows = ([row.split("\t") for row in block.split("\n")] for block in blocks)
        return [joiner.join(row[1] for row in block if row[0].isdigit()) for block in rows]

    return sentences("train"), sentences("dev")


def _proteins():
    records = "\n".join(read_lines(public("protein/uniprot-500.fasta"))).split("\n>")
    return _split(["".join(record.split("\n")[1:]) for record in records], 450, 50, block=1)


def _agnews():
    rows = csv.reader(read_lines(public("agnews/test.csv")))
    return _split([" ".join(row[1:]).replace("\\", " ") for row in rows], 10**6, 25_000, block=1)


MAKERS = {
    "wiki-100k": lambda: _english("wikipedia*", 10**5),
    "wiki-1m": lambda: _english("wikipedia*", 10**6),
    "wiki-4m": lambda: _english("wikipedia*", 4 * 10**6),
    "english-26m": lambda: _english("*.gz", 10**8),
    "uyghur": lambda: _treebank("ug_udt", "ug_udt", " "),
    "chinese": lambda: _treebank("zh_gsd_v1.4", "zh", ""),
    "proteins": _proteins,
    "agnews": _agnews,
}


def corpus(name):
    """The paths of its training and validation text."""
    if name == "ptb":
        return public("ptb/train.txt"), public("ptb/valid.txt")
    paths = [RUNS / "corpora" / f"{name}.{part}.txt" for part in ("train", "valid")]
    if not paths[1].exists():
        for path, lines in zip(paths, MAKERS[name](), strict=True):
            storage.write_text(path, "\n".join(lines) + "\n")
    return paths
