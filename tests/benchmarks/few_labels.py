"""`make bench-few-labels`: scores from few labels, beside other tools: few_labels.py [ROW[:FIT,...[:SEED]]]...

Each language has one pretrained model, and each fit three seeds. Only the rows with all their labels have a dev file.
Test files are scored by seqeval and scikit-learn. Finished work is kept under runs/few-labels.
"""

import csv
import json
import multiprocessing
import random
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import peers
import seqeval.metrics
from corpora import RUNS, public
from sklearn.metrics import accuracy_score
from tasks import untrained

from elmo_cli import Task, storage
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.lines import read_lines
from elmo_cli.documents.source import Wanted

FOLDER, SEEDS = RUNS / "few-labels", range(3)
# `best` has the minutes and the unlabelled text, and so has `fasttext-best`. `usual` is CRFsuite or TF-IDF.
PRETRAINED = "best", "mix", "top", "untrained"
VARIANTS = *PRETRAINED, "baseline", "fasttext-best", "fasttext", "usual"


class Row(NamedTuple):
    task: str
    language: str
    corpus: list  # to pretrain on
    minutes: tuple  # to pretrain, and to fit
    train: list  # of {"words", "tags"} or {"text", "label"}
    dev: list | None
    test: list
    unlabelled: list | None
    files: list | None = None  # of train, dev and test, which elmo is given as they are, since they mark documents


def tagged(name):
    documents = read_documents(open_source(public(name)), Wanted(TAGS, labelled=True))[0]
    return [{"words": list(document.words), "tags": document.tags} for document in documents]


def igbo(count=None):
    corpus, (train, dev, test) = (
        [public("igbo/raw.txt.gz")],
        (tagged(f"igbo/{p}.txt") for p in ("train", "dev", "test")),
    )
    return Row("tag", "igbo", corpus, (10, 5), train[:count], None if count else dev, test, corpus)


def maltese():
    corpus = [public("ud/mt_mudt/raw.txt.gz")]
    train, test = (tagged(f"ud/mt_mudt/mt_mudt-ud-{part}.conllu") for part in ("train", "test"))
    return Row("tag", "maltese", corpus, (10, 5), train[:200], None, test, corpus)


def english(task, minutes, *data):
    return Row(task, "english", sorted(public("english").glob("*.txt.gz")), (30, minutes), *data)


def conll(count=None):
    """With only some of its labels, the other training sentences are the unlabelled text."""
    names = [f"conll2003/eng.{part}" for part in ("train", "testa", "testb")]
    train, dev, test = map(tagged, names)
    if not count:
        return english("tag", 15, train, dev, test, None, list(map(public, names)))
    random.Random(0).shuffle(train)
    return english("tag", 5, train[:count], None, test, [{"words": example["words"]} for example in train[count:]])


def sentiment():
    def read(part):
        documents = read_documents(open_source(public(f"sst5/sst_{part}.txt")), Wanted(LABEL, labelled=True))[0]
        return [{"text": document.text, "label": document.label} for document in documents]

    return english("classify", 5, *map(read, ("train", "dev", "test")), None)


def news():
    with public("agnews/test.csv").open(encoding="utf-8", newline="") as file:
        rows = [{"text": f"{title} {body}", "label": label} for label, title, body in csv.reader(file)]
    return english("classify", 5, rows[:200], None, rows[-2000:], [row["text"] for row in rows[200:-2000]])


ROWS = {
    "igbo-300": lambda: igbo(300),
    "igbo-all": igbo,
    "maltese-200": maltese,
    "conll-1000": lambda: conll(1000),
    "conll-all": conll,
    "sst5": sentiment,
    "news-200": news,
}


def score(row, predicted):
    if row.task == "classify":
        return 100 * accuracy_score([example["label"] for example in row.test], predicted)
    gold = [example["tags"] for example in row.test]
    if any("O" in tags for tags in gold):
        return 100 * seqeval.metrics.f1_score(gold, predicted)
    return 100 * accuracy_score([tag for tags in gold for tag in tags], [tag for tags in predicted for tag in tags])


def pretrained(row):
    model = RUNS / "english" if row.language == "english" else FOLDER / row.language
    if not (model / "summary.json").exists():
        command = ["train", *row.corpus, "-o", model, "--minutes", row.minutes[0], "--resume"]
        subprocess.run([sys.executable, "-m", "elmo_cli", *map(str, command)], check=True)
    return model


def predictions(row, variant, seed, out):
    if variant == "usual":
        return (peers.crfsuite if row.task == "tag" else peers.tf_idf)(row.train, row.test)
    if variant == "xlm-r":
        return peers.xlm_roberta(row.train, row.test, sum(row.minutes), seed)
    model, vectors = pretrained(row) if variant in PRETRAINED else FOLDER / "no-model", out.with_suffix(".vec")
    best = {"unlabelled": row.unlabelled, "minutes": row.minutes[1]}
    if variant.startswith("fasttext"):
        raw = row.unlabelled if variant == "fasttext-best" and row.unlabelled else []
        if raw == row.corpus:
            raw = [line for file in raw for line in read_lines(file)]
        everything = [*row.train, *(row.dev or ()), *row.test, *({"text": e} if type(e) is str else e for e in raw)]
        peers.write_fasttext_vectors(row.corpus, FOLDER / f"{row.language}-{row.task}.fasttext", everything, vectors)
    options = {
        "best": best,
        "top": {"layers": "top"},
        "baseline": {"baseline": True},
        "fasttext": {"baseline": True, "vectors": vectors},
        "fasttext-best": {"baseline": True, "vectors": vectors, **best},
    }.get(variant, {})
    model = untrained(model) if variant == "untrained" else model
    train, dev, test = row.files or (row.train, row.dev, [e.get("words") or e["text"] for e in row.test])
    task = Task.fit(model, train, dev=dev, task=row.task, out=out, seed=seed, overwrite=True, **options)
    records = task.predict_file(test)["predictions"] if row.files else task.predict(test)
    return [record["tags" if row.task == "tag" else "label"] for record in records]


def measure(name, variant, seed, out):
    row, began = ROWS[name](), time.monotonic()
    found = {"score": score(row, predictions(row, variant, seed, out)), "seconds": time.monotonic() - began}
    found["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    storage.write_text(out.with_suffix(".json"), json.dumps(found))


def result(name, variant, seed):
    """Each is measured in a new process, so that its peak memory is its own."""
    out = FOLDER / f"{name}-{variant}-{seed}"
    if not out.with_suffix(".json").exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(measure, name, variant, seed, out).result()
    return json.loads(out.with_suffix(".json").read_text())


def main(choices):
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| row | fit | score | seconds, with predicting | peak GB |")
    for name, *rest in (choice.split(":") for choice in choices or ROWS):
        row = ROWS[name]()
        for variant in rest[0].split(",") if rest else VARIANTS + ("xlm-r",) * (row.language == "igbo"):
            if variant in PRETRAINED:
                pretrained(row)
            found = [result(name, variant, int(seed)) for seed in rest[1:] or ([0] if variant == "usual" else SEEDS)]
            scores, seconds, gigabytes = zip(*(run.values() for run in found), strict=True)
            cell = f"{statistics.mean(scores):.1f}" + (f" ± {statistics.stdev(scores):.1f}" if scores[1:] else "")
            print(f"| {name} | {variant} | {cell} | {min(seconds):.0f} | {max(gigabytes):.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
