"""What more minutes of pretraining buy, on much text and on little."""

import json
import random
import re

import few_labels
from data import CONLL, ENGLISH, lines_of, public, tagged, write_lines, write_records
from few_labels import Problem
from measure import SEEDS, elmo, mean_and_spread, predicted, pretrained, pretraining_of, workspace
from seqeval.metrics import f1_score
from sklearn.metrics import accuracy_score

LABELS = 300


def _english():
    corpus, entities = list(map(public, ENGLISH)), random.Random(0).sample(tagged(CONLL[0]), LABELS)
    return {
        "CoNLL-2003, F1": Problem("english", corpus, entities, tagged(CONLL[1])),
        "SST-5, accuracy": Problem("english", corpus, few_labels.sentiment("train"), few_labels.sentiment("dev")),
    }


def _igbo():
    whole = few_labels.igbo()
    return {"Igbo, F1": whole._replace(train=random.Random(0).sample(whole.train, LABELS), test=whole.dev, dev=None)}


def _curve(problems, budgets):
    first = next(iter(problems.values()))
    held_out = few_labels.write_inputs("held-out", first.test)
    for minutes in budgets:
        model = pretrained(first.language, first.corpus, minutes)
        config, run = json.loads((model / "config.json").read_text("utf-8")), pretraining_of(model)
        row = {
            f"minutes on {first.language.title()}": f"{minutes:g}",
            "width, cells": f"{config['width']}, {config['cells']}",
            "tokens read": f"{run['tokens'] / 1e6:.1f}M",
            "peak GB": f"{run['peak']:.2f}",
            "bits per byte": f"{elmo('eval', model, held_out)['average']['bits_per_byte']:.3f}",
        }
        for name, problem in problems.items():
            row[name] = mean_and_spread(few_labels.fit(problem, model))
            if problem.task == "tag":
                row["with `--layers 0`"] = mean_and_spread(few_labels.fit(problem, model, "--layers", 0))
        yield row


def on_english():
    """Dev scores of fits with no flags, which do not see the dev files: entities from 300 random sentences, and
    sentiment from all its labels. Bits per byte are those of CoNLL-2003's dev file.
    """
    return _curve(_english(), (2.5, 10, 30))


def on_english_for_two_hours():
    """The last point of the case `minutes-english`, on the model of `conll` and `sst`."""
    return _curve(_english(), (120,))


def on_igbo():
    """Dev scores of fits with no flags on 300 random sentences. The corpus has 1.4M words."""
    return _curve(_igbo(), (2.5, 10, 30, 60))


def _after_two_hours(train, dev, task, minutes, scorers):
    """`scorers` has a test file and a function of its predictions' file, for each row."""
    folder, model = workspace("minutes"), pretrained("english", list(map(public, ENGLISH)), 120)
    scores, runs = {name: [] for name in scorers}, []
    for seed in SEEDS:
        flags = "--task", task, "--dev", dev, "--minutes", minutes, "--seed", seed
        runs.append(elmo("fit", model, train, *flags, "--out", folder / task))
        for name, (test, score) in scorers.items():
            elmo("predict", folder / task, test, "--out", folder / "out.jsonl")
            scores[name].append(100 * score(folder / "out.jsonl"))
    longest, peak = (max(run[key] for run in runs) for key in ("wall", "peak"))
    for name, found in scores.items():
        row = {"after 120 minutes": name, "test score": mean_and_spread(found)}
        yield row | {"the longest fit, minutes": f"{longest / 60:.1f}", "its peak GB": f"{peak:.2f}"}


def entities_after_two_hours():
    """CoNLL-2003 on a model pretrained for 120 minutes on english/, with `--minutes 15` and the dev file."""
    (train, dev, test), gold = map(public, CONLL), [sentence["tags"] for sentence in tagged(CONLL[2])]
    lowered = (re.sub(r"^(?!-DOCSTART-)\S+", lambda word: word[0].lower(), line) for line in lines_of(test))

    def score(out):
        return f1_score(gold, predicted(out, "tags"))

    lower = write_lines(workspace("minutes") / "lower.conll", lowered)
    scorers = {"CoNLL-2003, F1": (test, score), "the same in lower case": (lower, score)}
    return _after_two_hours(train, dev, "tag", 15, scorers)


def sentiment_after_two_hours():
    """SST-5 on a model pretrained for 120 minutes on english/, with `--minutes 5` and the dev file."""
    train, dev, test = map(few_labels.sentiment, ("train", "dev", "test"))
    files = (write_records(workspace("minutes") / f"{n}.jsonl", rows) for n, rows in (("train", train), ("dev", dev)))

    def score(out):
        return accuracy_score([example["label"] for example in test], predicted(out, "label"))

    return _after_two_hours(*files, "classify", 5, {"SST-5, accuracy": (few_labels.write_inputs("test", test), score)})
