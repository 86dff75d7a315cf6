"""Tags: whether they mark spans, how they are learned, and their score."""

import itertools
import random

import numpy as np
import pytest
import seqeval.metrics
import torch
from helpers.labelled import clauses

from elmo_cli import ElmoError, Task
from elmo_cli.documents.document import Document, Place
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tags import UNKNOWN, spans_of
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import tag
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.parts.tagging import Tagged
from elmo_cli.tasks.parts.tagging_head import Tagger
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.tag.data import TagSchema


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
    assert (found.scheme, " ".join(found.labels)) == (scheme, labels)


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


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_span_f1_equals_seqeval_on_random_tags(prefixes):
    chance = random.Random(0)
    tags = ["O"] * 4 + [f"{prefix}-{label}" for prefix in prefixes for label in ("PER", "LOC", "A-B")]
    gold = [chance.choices(tags, k=chance.randint(1, 12)) for _ in range(300)]
    found = [[t if chance.random() < 0.7 else chance.choice(tags) for t in sentence] for sentence in gold]
    score = tag.KIND.score(
        [Example([], g) for g in gold], [Tagged(t, None, None) for t in found], TagSchema(scheme="BIO")
    )
    assert score.score == pytest.approx(100 * seqeval.metrics.f1_score(gold, found))
    report = seqeval.metrics.classification_report(gold, found, output_dict=True)
    for label, row in score.labels.items():
        expected = [100 * report[label][key] for key in ("precision", "recall", "f1-score")] + [
            report[label]["support"]
        ]
        assert list(row.values()) == pytest.approx(expected)


@pytest.mark.parametrize("crf", [True, False])
def test_the_loss_with_unknown_words_sums_over_all_that_agrees_with_the_known_ones(crf):
    schema, words = TagSchema(scheme="BIO", labels=["X"], crf=crf), ("a", "b", "c", "d")
    head = Tagger(5, schema, Settings(head="linear"))
    head.output = torch.nn.Identity()  # so that the input is the scores
    scores, tags = torch.randn(4, 5, generator=torch.Generator().manual_seed(0)), ["O", "B-X", "I-X", "E-X", "S-X"]
    weights = {}
    for path in itertools.product(range(5), repeat=4):
        letters = "".join(tags[n][0] for n in path)
        closed = all((a in "BI") == (b in "IE") for a, b in itertools.pairwise(f"O{letters}O"))
        weights[letters] = float(scores[range(4), path].sum().exp()) * (closed or not crf)
    agreeing = sum(
        weight for letters, weight in weights.items() if letters[0] == "O" != letters[2] and letters[3] == "O"
    )
    targets = tag.KIND.targets([Example([Document("a b c d", words)], ["O", UNKNOWN, "I-X", "O"])], schema)
    loss, terms = head.loss(scores, {"lengths": np.array([4])}, targets, Context(Backend()))
    assert terms == 3 and loss.item() == pytest.approx(-np.log(agreeing / sum(weights.values())), rel=1e-4)


def test_a_tagger_reads_a_line_of_sentences_one_at_a_time(tagger):
    sentences = [f"The {a} {verb} a {b}." for a, verb, b in clauses(10, 8)]
    (whole,), apart = tagger.predict([" ".join(sentences)]), tagger.predict(sentences)
    assert whole["confidences"] == pytest.approx([sure for row in apart for sure in row["confidences"]], abs=2e-4)
    assert [s["text"] for s in whole["spans"]] == [s["text"] for row in apart for s in row["spans"]]
    assert [(s["start_word"], s["end_word"], s["label"]) for s in whole["spans"]] == spans_of(whole["tags"])


def test_many_kinds_of_span_are_learned_and_decoded_legally(model, tmp_path):
    rows = [
        {"words": [first, f"k{chr(97 + n % 26)}{chr(97 + n // 26)}", "x"], "tags": ["O", f"B-{n}", f"I-{n}"]}
        for first in ("the", "a", "one", "this", "that")
        for n in range(70)
    ]
    small = {"hidden": 24, "projection": 0, "learning_rate": 0.03, "epochs": 8, "word_dropout": 0, "dropout": 0}
    fitted = Task.fit(model, rows[70:], dev=rows[:70], task="tag", out=tmp_path / "task", threads=1, **small)
    assert fitted.fitted.network.head.crf is None and fitted.summary["score"] > 90
