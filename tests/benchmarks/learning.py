"""`elmo learn` beside `train` and `fit`, with the same minutes divided by hand."""

from functools import partial

import few_labels
import treebanks
from data import PARTS, public, tagged, write_lines
from measure import Failed, elmo, predicted, pretrained, pretraining_of, workspace

MINUTES = 15
MOST_OVER = 0.05


def compare(name, task, labelled, corpus, score, *flags, by_hand=(5,)):
    """`score` takes a task's folder. `by_hand` has minutes of pretraining: the cases of few_labels.py measure ten."""
    folder, language = workspace("learn"), name.split()[0].lower()
    out = folder / "task"

    def row(method, pretraining, seconds):
        times = {"pretraining, minutes": f"{pretraining / 60:.1f}", "over time": f"{seconds / 60 / MINUTES - 1:+.1%}"}
        return {"data": name, "method": method, **times, "test score": f"{score(out):.1f}"}

    wall = elmo("learn", labelled, "--corpus", corpus, "--minutes", MINUTES, *flags, "--out", out)["wall"]
    yield row("`learn`", predicted(folder / "task-model/metrics.jsonl", "seconds")[-1], wall)
    for minutes in by_hand:
        model, rest = pretrained(language, [corpus], minutes), ("--unlabelled", corpus, "--minutes", MINUTES - minutes)
        first = pretraining_of(model)["wall"]
        second = elmo("fit", model, labelled, "--task", task, *rest, *flags, "--out", out)["wall"]
        yield row("`train`, then `fit --unlabelled`", first, first + second)
    if wall > (1 + MOST_OVER) * 60 * MINUTES:
        raise Failed(f"learn took {wall:.0f} s of {60 * MINUTES:g}.")


def problem_score(problem, task):
    out = task.with_name("out.jsonl")
    elmo("predict", task, few_labels.write_inputs("test", problem.test), "--out", out)
    return problem.score(predicted(out, "tags" if problem.task == "tag" else "label"))


def with_dev(name, folder, suffix, test):
    (train, dev, _), corpus = (public(f"{folder}/{part}.{suffix}") for part in PARTS), public(f"{folder}/raw.txt.gz")
    problem = few_labels.Problem(folder, [corpus], test, test)
    return compare(name, problem.task, train, corpus, partial(problem_score, problem), "--dev", dev)


def igbo():
    """Entities from the training file's first 300 sentences, with no dev file."""
    problem, sentences = few_labels.igbo(), public("igbo/train.txt").read_text("utf-8").split("\n\n")[:300]
    labelled = write_lines(workspace("learn") / "igbo.txt", (sentence + "\n" for sentence in sentences))
    return compare("Igbo entities, F1", "tag", labelled, problem.corpus[0], partial(problem_score, problem))


def amharic():
    """Entities from all the labels, with the dev file."""
    return with_dev("Amharic entities, F1", "amharic", "txt", tagged("amharic/test.txt"))


def hausa():
    """Sentiment from all the labels, with the dev file."""
    return with_dev("Hausa sentiment, accuracy", "hausa-sentiment", "tsv", few_labels.tweets("test"))


def maltese():
    """A parser from the whole treebank, with the dev file. It is scored from raw text."""
    train, dev, _ = treebanks.files_of("Maltese")

    def score(task):
        return float(treebanks.scored("Maltese", "", 0, partial(treebanks.parse_with, task))["LAS"])

    corpus = public("ud/mt_mudt/raw.txt.gz")
    return compare("Maltese trees, LAS", "parse", train, corpus, score, "--dev", dev, by_hand=(2.5, 7.5))
