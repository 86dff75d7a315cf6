"""`make bench-few-labels`: what raw text and a few hundred labels buy, beside the usual tools: few_labels.py [ROW]...

Each row has one pretrained model, and three seeds of each fit. No dev file is given: a fit sees only its labels.
Test files are scored by seqeval and scikit-learn. Finished work is kept under runs/few-labels.
"""

import csv
import json
import statistics
import subprocess
import sys
from typing import NamedTuple

import pycrfsuite
import seqeval.metrics
from corpora import RUNS, public
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from tasks import untrained

from elmo_cli import Task, storage
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.source import Wanted

FOLDER, SEEDS, FIT_MINUTES = RUNS / "few-labels", range(3), 5


class Row(NamedTuple):
    task: str
    train: list  # of {"words", "tags"} or {"text", "label"}
    test: list
    corpus: list  # to pretrain on
    minutes: int
    unlabelled: object = None  # if not the corpus


def tagged(name):
    documents = read_documents(open_source(public(name)), Wanted("tags", labelled=True))[0]
    return [{"words": list(document.words), "tags": document.tags} for document in documents]


def igbo(count=None):
    return Row("tag", tagged("igbo/train.txt")[:count], tagged("igbo/test.txt"), [public("igbo/raw.txt.gz")], 10)


def maltese():
    train, test = (tagged(f"ud/mt_mudt/mt_mudt-ud-{part}.conllu") for part in ("train", "test"))
    return Row("tag", train[:200], test, [public("ud/mt_mudt/raw.txt.gz")], 10)


def news():
    with public("agnews/test.csv").open(encoding="utf-8", newline="") as file:
        rows = [{"text": f"{title} {body}", "label": label} for label, title, body in csv.reader(file)]
    corpus = sorted(public("english").glob("*.txt.gz"))
    return Row("classify", rows[:200], rows[-2000:], corpus, 30, [row["text"] for row in rows[200:-2000]])


ROWS = {"igbo-300": lambda: igbo(300), "igbo-all": igbo, "maltese-200": maltese, "news-200": news}


def score(row, predicted):
    if row.task == "classify":
        return 100 * accuracy_score([example["label"] for example in row.test], predicted)
    gold = [example["tags"] for example in row.test]
    if any("O" in tags for tags in gold):
        return 100 * seqeval.metrics.f1_score(gold, predicted)
    return 100 * accuracy_score([tag for tags in gold for tag in tags], [tag for tags in predicted for tag in tags])


def features(words):
    """The usual ones: the word, its shape and affixes, and its two neighbours."""

    def of(word):
        return [f"word={word.lower()}", f"title={word.istitle()}", f"upper={word.isupper()}", f"digit={word.isdigit()}"]

    padded = ["<s>", *words, "</s>"]
    return [
        ["bias", *of(word), *(f"-1{f}" for f in of(before)), *(f"+1{f}" for f in of(after))]
        + [feature for n in (1, 2, 3) for feature in (f"prefix={word[:n].lower()}", f"suffix={word[-n:].lower()}")]
        for before, word, after in zip(padded, words, padded[2:], strict=False)
    ]


def usual_tool(row):
    """CRFsuite, or TF-IDF with a linear SVM. Neither depends on a seed."""
    if row.task == "classify":
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
        model.fit([example["text"] for example in row.train], [example["label"] for example in row.train])
        return model.predict([example["text"] for example in row.test])
    trainer, tagger = pycrfsuite.Trainer(verbose=False), pycrfsuite.Tagger()
    trainer.set_params({"c1": 0.05, "c2": 0.05, "max_iterations": 100, "feature.possible_transitions": True})
    for example in row.train:
        trainer.append(features(example["words"]), example["tags"])
    trainer.train(str(FOLDER / "crfsuite"))
    tagger.open(str(FOLDER / "crfsuite"))
    return [tagger.tag(features(example["words"])) for example in row.test]


def pretrained(name, row):
    model = RUNS / "english" if row.task == "classify" else FOLDER / name.partition("-")[0]
    if not (model / "summary.json").exists():
        command = ["train", *row.corpus, "-o", model, "--minutes", row.minutes, "--resume"]
        subprocess.run([sys.executable, "-m", "elmo_cli", *map(str, command)], check=True)
    return model


def fitted_score(name, row, variant, seed):
    model, out = pretrained(name, row), FOLDER / f"{name}-{variant.replace(' ', '-')}-{seed}"
    if not out.with_suffix(".json").exists():
        options = {
            "self-trained": {"unlabelled": row.unlabelled or row.corpus, "minutes": FIT_MINUTES},
            "top layer": {"layers": "top"},
            "baseline": {"baseline": True},
        }.get(variant, {})
        model = untrained(model) if variant == "untrained" else model
        task = Task.fit(model, row.train, task=row.task, out=out, seed=seed, overwrite=True, progress=False, **options)
        records = task.predict([example.get("words") or example["text"] for example in row.test])
        found = score(row, [record["tags" if row.task == "tag" else "label"] for record in records])
        storage.write_text(out.with_suffix(".json"), json.dumps({"score": found, "seconds": task.summary["seconds"]}))
    return json.loads(out.with_suffix(".json").read_text())["score"]


def main(names):
    FOLDER.mkdir(parents=True, exist_ok=True)
    variants = ("self-trained", "mix", "top layer", "untrained", "baseline")
    print(f"| row | {' | '.join(variants)} | CRFsuite or TF-IDF |")
    for name in names or ROWS:
        row = ROWS[name]()
        scores = ([fitted_score(name, row, variant, seed) for seed in SEEDS] for variant in variants)
        cells = [f"{statistics.mean(found):.1f} ± {statistics.stdev(found):.1f}" for found in scores]
        print(f"| {name} | {' | '.join(cells)} | {score(row, usual_tool(row)):.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
