"""What fit says of the labels, which examples it holds out, and whether tags mark spans."""

import json
from collections import Counter

import pytest

from elmo_cli import ElmoError
from elmo_cli.documents.document import Document, Place
from elmo_cli.documents.source import Layout
from elmo_cli.fitting.splits import hold_out
from elmo_cli.tasks import tag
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


def schema(tags, flag="auto"):
    words = tuple(tags.split())
    return tag.KIND.schema([Example([Document("", words, place=Place("a", "line 4"))], words)], "a", Layout(tags=flag))


@pytest.mark.parametrize(
    ("tags", "flag", "scheme", "labels"),
    [
        ("B B E E M M", "auto", None, "B E M"),
        ("B I O O", "auto", "BIO", ""),
        ("B I O O", "spans", "BIO", ""),
        ("H H E C", "spans", "IO", "C E H"),
        ("PER PER O O O LOC", "auto", "IO", "LOC PER"),
        ("NN NN O VB", "auto", None, "NN O VB"),
        ("S-phase M-phase", "auto", None, "M-phase S-phase"),
        ("B-X I-X O", "auto", "BIO", "X"),
        ("B-X I-X O", "plain", None, "B-X I-X O"),
        ("B-cell T-cell", "plain", None, "B-cell T-cell"),
        ("O O O PER-B PER-I", "plain", None, "O PER-B PER-I"),
    ],
)
def test_spans_or_plain_tags(tags, flag, scheme, labels):
    found = schema(tags, flag)
    assert (found["scheme"], " ".join(found["labels"])) == (scheme, labels)


@pytest.mark.parametrize(
    ("tags", "phrase"), [("B-PER I-PER 0 o", "the tag '0'"), ("B-ORG I-ORG|B-LOC", "the tag .* has several layers")]
)
def test_a_tag_that_fits_no_scheme_is_refused(tags, phrase):
    with pytest.raises(ElmoError, match=f"a, line 4: {phrase}"):
        schema(tags)


@pytest.mark.parametrize("tags", ["O O O PER-B PER-I", "o o o b-per i-per", "0 0 0 1 2"])
def test_span_tags_in_another_spelling_are_not_scored_by_accuracy(tags):
    with pytest.raises(ElmoError, match=r"seem to mark spans.*--tags plain"):
        schema(tags)
