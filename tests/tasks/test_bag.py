"""The bag of n-grams that classifiers read beside the language models."""

import random
import re

import numpy as np
import pytest
from helpers.text import NOUNS

from elmo_cli import Task
from elmo_cli.documents.document import Document, from_words
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.parts.bag import BagSchema, bag_features, with_bag
from elmo_cli.tasks.parts.ngrams import are_marks, character_hashes, pair_hashes
from elmo_cli.tasks.parts.whole_text import TextSchema, text_features
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tokens.words import SPLITS


def examples_of(*texts):
    return [Example([Document(text).split(SPLITS["unicode"])], "") for text in texts]


def schema_of(*texts, labels=2):
    return with_bag(TextSchema(labels=list(map(str, range(labels)))), Rarity(examples_of(*texts), 3, False), False)


def vector(features):
    pairs = zip(features["bag_ids"].tolist(), features["bag_values"].tolist(), strict=True)
    return {row: value for row, value in pairs if value}


@pytest.mark.parametrize(
    ("written", "plain"), [("Ƙasa", "kasa"), ("ɗan’uwa", "danuwa"), ("ŁÓDŹ", "lodz"), ("ọ̀rọ̀", "oro"), ("Άλφα", "αλφα")]
)
def test_case_accents_and_hooks_change_no_run_of_characters(written, plain):
    assert character_hashes(written) == character_hashes(plain) != character_hashes(plain[::-1] + "s")


def test_a_short_number_has_runs_of_its_own_and_a_long_one_only_those_of_its_shape():
    for first, second in (("1", "5"), ("E404", "E503"), ("3ala", "7ala"), ("٣", "٧")):
        assert character_hashes(first) != character_hashes(second)
    assert set(character_hashes("E000")) < set(character_hashes("E404"))
    for number in ("12345", "555-1234", "1/2/1987"):
        assert character_hashes(number) == character_hashes(re.sub(r"\d", "0", number))
    assert pair_hashes(["555", "1234"], [False] * 2) == pair_hashes(["000", "0000"], [False] * 2)


def test_a_word_that_only_begins_with_a_mark_is_a_word():
    words = ["¿Dónde", "(muy", "#feliz", "-5", "@jo", "@", "jo", "?!", "😀"]
    assert are_marks(words) == [False] * 4 + [True] * 5


def test_the_vowel_signs_of_indic_scripts_are_not_taken_for_accents():
    assert character_hashes("किताब") != character_hashes("कताब")


def test_a_vector_is_the_one_worked_out_by_hand():
    """Of four texts, three have `δ`, `λ` and `δ λ`. A letter has three runs: ` δ`, `δ ` and ` δ `."""
    schema, idf = schema_of("δ λ x", "δ λ y", "δ λ z", "q"), 1 + np.log(5 / 4)
    twice = 1 + np.log(2)
    expected = np.array([15, 2 * idf * twice, *[idf * twice] * 3, 2 * idf, *[idf] * 3, 2 * idf])
    found = vector(text_features(examples_of("Δ λ δ"), schema))
    assert sorted(found.values()) == pytest.approx(sorted(expected / np.linalg.norm(expected)), abs=1e-3)


def test_a_name_in_two_documents_leaves_no_ngram():
    texts = [f"the {noun} rests" for noun in NOUNS[:6]]
    with_name, with_other = (
        schema_of(*texts, f"{name} rests {name}", f"the {name}") for name in ("Zwyglov", "Qujyxpk")
    )
    assert with_name.ngrams == with_other.ngrams
    assert set(character_hashes("rests")) <= with_name.ngram_rows.keys()


@pytest.mark.parametrize("number", ["219-48-9999", "4532 7193 8846 2057", "(555) 123-4567", "3. 7. 1987"])
def test_a_long_number_in_groups_leaves_none_of_its_digits(number):
    def schema(number):
        return schema_of(*(f"the {noun} of {number} gets 5 stars" for noun in NOUNS[:4]))

    assert schema(number).ngrams == schema(re.sub(r"\d", "0", number)).ngrams
    assert set(character_hashes("5")) <= schema(number).ngram_rows.keys()


def test_a_bag_is_small_or_left_out():
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefghijklmnop", k=9)) for _ in range(400)]
    texts = [" ".join(chance.sample(words, 40)) for _ in range(60)]
    assert [len(schema_of(*texts, labels=labels).row_values) for labels in (250, 251)] == [4001, 1]
    assert not schema_of("M K V", "M K A", "M K L").idf


def test_a_classifier_knows_new_words_by_their_stems(model, tmp_path):
    chance, stems = random.Random(0), {"kwaz": "a", "zwak": "b"}

    def rows(count):
        for stem in chance.choices(list(stems), k=count):
            before, after = ("".join(chance.choices("aeiklwz", k=3)) for _ in range(2))
            yield {"text": f"the {chance.choice(NOUNS)} {before}{stem}{after}", "label": stems[stem]}

    dev = [*rows(30), {"text": "the cat", "label": "not in training"}]
    task = Task.fit(model, list(rows(60)), dev=dev, task="classify", out=tmp_path / "task", hidden=4, threads=1)
    assert Task.load(tmp_path / "task").evaluate(list(rows(100)))["score"] > 95
    probe = Task.fit(model, list(rows(9)), task="classify", out=tmp_path / "probe", head="linear", epochs=1, threads=1)
    assert task.fitted.schema.bag_share > 0.5 and not probe.fitted.schema.idf


def test_a_bag_learns_values_from_large_batches_of_forms(model, tmp_path):
    form = "this is the form that every one of the {} and the {} has to fill in at the end of the day"
    rows = [{"text": form.format(a, b), "value": len(a)} for a in NOUNS[:10] for b in NOUNS[:10]]
    settings = {"baseline": True, "batch_size": 45, "epochs": 30, "hidden": 2, "word_size": 2, "threads": 1}
    task = Task.fit(model, rows, task="regress", out=tmp_path / "task", **settings)
    assert task.evaluate(rows)["rmse"] < 0.85 * np.std([row["value"] for row in rows])


def test_the_bag_of_a_stored_baseline_counts_a_word_once_wherever_it_stands():
    found = bag_features([from_words(["@", "work", "work", "fun"])], BagSchema(idf=[("work", 1.0), ("fun", 1.0)]))
    twice = 1 + np.log(2)
    assert found["bag_values"] == pytest.approx([0, twice / np.hypot(twice, 1), 1 / np.hypot(twice, 1)], abs=1e-5)
