"""`make bench-annotation`: spans, several labels, numbers and `suggest`: annotation.py [ROW[:quick]]...

`quick` fits without --minutes. Test files are scored by `elmo eval`, whose metrics the tests hold to scikit-learn's
and SciPy's. Finished pretraining is kept under runs/annotation.
"""

import csv
import gzip
import random
import re
import statistics
import sys

from corpora import RUNS, public
from few_labels import igbo, pretrained

from elmo_cli import Elmo, Task

FOLDER = RUNS / "annotation"


def model_of(name, corpus, minutes):
    folder = RUNS / name if name == "english" else FOLDER / f"{name}-model"
    if not (folder / "summary.json").exists():
        Elmo.train(corpus, out=folder, minutes=minutes, resume=True)
    return folder


def english():
    return model_of("english", sorted(public("english").glob("*.txt.gz")), 30)


def table(name, delimiter=","):
    with (gzip.open if name.endswith(".gz") else open)(public(name), "rt", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def ncbi():
    """Published scores count the four kinds of mention as one."""
    files = [FOLDER / f"ncbi-{part}.txt" for part in ("train", "dev", "test")]
    for path in files:
        content = public(f"ncbi-disease/{path.name[5:]}").read_text("utf-8")
        path.write_text(re.sub(r"(?m)^((?:[^\t\n]*\t){4})[^\t\n]*", r"\1Disease", content), "utf-8")
    raw = public("ncbi-disease/raw.txt.gz")
    return model_of("ncbi", [raw, files[0]], 20), files, {"task": "spans"}, {"minutes": 10, "unlabelled": raw}


def emotions():
    files = [public(f"goemotions/{part}.tsv") for part in ("train", "dev", "test")]
    return english(), files, {"task": "multilabel"}, {"minutes": 10}


def sick():
    files = [public(f"sick/SICK_{part}.txt") for part in ("train", "trial", "test_annotated")]
    return english(), files, {"task": "regress"}, {"minutes": 5}


def gb1():
    rows = table("protein/gb1-three-vs-rest.csv")
    parts = [[], [], []]
    for row in rows:
        parts[2 if row["set"] == "test" else bool(row["validation"])].append(
            {key: row[key] for key in ("sequence", "target")}
        )
    model = model_of("gb1", [" ".join(row["sequence"]) for row in parts[0]], 1)  # they differ at only four sites
    return model, parts, {"task": "regress"}, {"minutes": 5}


def structure():
    """It learns from every residue, and is scored on the resolved ones."""
    train, dev, test = (table(f"protein/secondary-structure-{part}.tsv.gz", "\t") for part in ("train", "dev", "test"))

    def score(task):
        found = task.predict([list(row["sequence"]) for row in test])
        rows = (
            zip(own["tags"], row["labels"], row["resolved"], strict=True) for own, row in zip(found, test, strict=True)
        )
        return {"score": 100 * statistics.mean(a == b for row in rows for a, b, resolved in row if resolved == "1")}

    labelled = [
        [{"words": list(row["sequence"]), "tags": list(row["labels"])} for row in part] for part in (train, dev)
    ]
    model = model_of("structure", [" ".join(row["sequence"]) for row in train], 20)
    return model, [*labelled, score], {"task": "tag", "tags": "plain"}, {"minutes": 15}


def suggestions():
    """From 100 random sentences of Igbo, with the other training sentences as the pool."""
    row, found = igbo(), {}
    for seed in range(3):
        examples = random.Random(seed).sample(row.train, len(row.train))

        def fit(name, more, seed=seed, first=examples[:100]):
            task = Task.fit(
                pretrained(row), first + more, task="tag", out=FOLDER / "suggest", seed=seed, overwrite=True
            )
            found.setdefault(name, []).append((task.evaluate(row.test)["score"], sum(len(e["words"]) for e in more)))
            return task

        chosen = []
        task = fit("no more", chosen)
        for count in (100, 200):
            pool = [
                {"id": n, "words": example["words"]}
                for n, example in enumerate(examples)
                if n >= 100 and example not in chosen
            ]
            chosen += [examples[own["id"]] for own in task.suggest(pool, count=100)["predictions"]]
            task = fit(f"{count} suggested", chosen)
        for count in (200, 400):
            fit(f"{count} at random", examples[100 : 100 + count])
    for name, runs in found.items():
        scores, words = zip(*runs, strict=True)
        print(f"{name}: {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}, {sum(words) // 3:,} words")


def flat():
    """`spans` beside `tag`, on the first 2,000 sentences of CoNLL-2003."""
    sentences = public("conll2003/eng.train").read_text("utf-8").split("\n\n")[:2000]
    (train := FOLDER / "flat.conll").write_text("\n\n".join(sentences) + "\n", "utf-8")
    for name in ("tag", "spans"):
        fits = (Task.fit(english(), train, task=name, out=FOLDER / "flat", seed=n, overwrite=True) for n in range(3))
        results = [task.evaluate(public("conll2003/eng.testb")) for task in fits]
        print(name, *(f"{own['score']:.2f} (calibration error {own['calibration_error']:.3f})" for own in results))


ROWS = {"ncbi": ncbi, "emotions": emotions, "sick": sick, "gb1": gb1, "structure": structure}
COMPARISONS = {"suggest": suggestions, "flat": flat}


def main(choices):
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, _, quick in (choice.partition(":") for choice in choices or [*ROWS, *COMPARISONS]):
        if name in COMPARISONS:
            COMPARISONS[name]()
            continue
        model, (train, dev, test), options, budget = ROWS[name]()
        task = Task.fit(
            model, train, dev=dev, out=FOLDER / name, overwrite=True, **options, **({} if quick else budget)
        )
        result = test(task) if callable(test) else task.evaluate(test)
        shown = {key: result[key] for key in ("score", "interval", "macro_f1", "calibration_error") if key in result}
        print(
            name, quick, f"{task.summary['seconds']:.0f} s; dev {task.summary['score']:.1f}; test {shown}", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
