"""What fit says of the labels, and which examples it holds out."""

import json
import random
from collections import Counter

import pytest
from helpers.labelled import SMALL, as_csv

from elmo_cli import Task
from elmo_cli.documents.document import Document
from elmo_cli.fitting.splits import folds_of, hold_out, without_copies
from elmo_cli.tasks.example import Example


def held(labels, group=lambda _number: ""):
    examples = [Example([Document(str(n), (str(n),), group=group(n))], label) for n, label in enumerate(labels)]
    return hold_out(examples, [label.split() for label in labels], "a")


def test_the_hold_out_keeps_shares_and_whole_documents():
    assert Counter(e.gold for e in held(["rare"] * 20 + ["usual"] * 80)[1]) == {"rare": 2, "usual": 8}
    train, dev = held([""] * 90, lambda n: f"document {n // 3}")
    assert len(dev) == 9 and not {e.documents[0].group for e in train} & {e.documents[0].group for e in dev}
    assert len(held([""] * 200, lambda n: f"document {n}" if n < 20 else "")[1]) == 20


def test_copies_of_a_text_are_held_out_together():
    examples = [Example([Document(str(n % 30), (str(n % 30),))], "") for n in range(90)]
    train, dev = hold_out(examples, [[]] * 90, "a")
    assert len(dev) == 9 and not {e.texts[0].text for e in train} & {e.texts[0].text for e in dev}


def test_rare_classes_are_held_out_if_they_can_be_and_named_if_not(caplog):
    train, dev = held(["a"] * 50 + ["a few"] * 4 + ["b"] * 4 + ["once"])
    assert {e.gold for e in dev} == {"a", "a few", "b"} and "once" in {e.gold for e in train}
    assert "too rare to hold out, so the dev score leaves them out: 'once' 1" in caplog.text
    assert [e.gold for e in held(["a", "a", "b", "c", "d"])[1]] == ["a"]


def test_fit_reports_what_it_read_and_what_is_odd(elmo, model, write, tmp_path):
    labels = ["good"] * 5 + ["very bad"] * 4 + ["Good", "verybad", "None", "good "]
    train = write("a.jsonl", "".join(json.dumps({"text": f"cat {n}", "label": y}) + "\n" for n, y in enumerate(labels)))
    dev = write("b.csv", "text,label\ndog,good\ncat  3,good\n")
    run = elmo("fit", model, train, "--dev", dev, "--task", "classify", "--epochs", 1, "-o", tmp_path / "task")
    for phrase in [
        "Read 13 examples with 26 words. 3 labels: 'good' 7, 'very bad' 5, 'None' 1.",
        "uses of the label 'Good', read as 'good': 1 (first: line 10)",
        "also in --dev, not trained on: 1 (first: line 4)",
    ]:
        assert phrase in run.err
    assert "also in the training data, which inflates the score: 12" in elmo("eval", tmp_path / "task", train).err


@pytest.mark.parametrize("seed", range(5))
def test_no_wording_stands_on_both_sides_of_a_split(seed):
    chance = random.Random(seed)
    numbers = [chance.randrange(150) for _ in range(240)]
    texts = [chance.choice([str.upper, str.lower, "{} !".format])(f"Line {number}") for number in numbers]
    examples = [
        Example([Document(text, tuple(text.split()), group=str(n // 6) * (seed % 2))], number)
        for n, (text, number) in enumerate(zip(texts, numbers, strict=True))
    ]
    folds = [(without_copies(examples, fold), fold) for fold in folds_of(examples, [[]] * 240, 3, "a")]
    for train, dev in [hold_out(examples, [[]] * 240, "a"), *folds]:
        assert train and dev and not {e.gold for e in train} & {e.gold for e in dev}


def test_folds_are_scored_by_fits_that_never_saw_them(elmo, write, tmp_path):
    """Each text has a word of its own and a random label, so only a fit that has seen it can know it."""
    chance, letters = random.Random(0), "bcdfghjklm"
    path = write("a.csv", as_csv((f"say {a}{b}{a}{b}", chance.choice("xy")) for a in letters for b in letters[:6]))
    flags = ["none", path, "--task", "classify", "--baseline", "-o", tmp_path / "t", "--epochs", 8, *SMALL, "--json"]
    assert elmo("fit", *flags, "--folds", 61).refused("--folds 61 is too many for the 60 examples of", "a.csv")
    summary = elmo("fit", *flags, "--folds", 3).json
    assert len(summary["folds"]) == 3 and summary["score"] == pytest.approx(sum(summary["folds"]) / 3)
    assert (
        summary["interval"][0]
        < summary["score"]
        < summary["interval"][1]
        < 80
        < Task.load(tmp_path / "t").evaluate(path)["score"]
    )
