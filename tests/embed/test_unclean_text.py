"""Vectors of text that is not as tidy as the model's was."""

import json

import numpy as np
import pytest
from helpers.commands import TINY
from numpy.testing import assert_array_equal

from elmo_cli import Elmo


def test_a_word_with_an_invisible_mark_has_the_clean_words_vector(elmo, model, write, tmp_path):
    loaded, marked = Elmo.load(model), "\u200f The gar\xadden \u061csees\u061c a\0 cat."
    expected, found, given = loaded.embed(["The garden sees a cat.", marked, marked.split()[1:]])
    assert_array_equal(found, expected)
    assert_array_equal(given, expected)
    assert_array_equal(*loaded.model.word_vectors.of(["garden", "gar\u200eden"]))
    assert elmo("embed", model, write("text", marked), "-o", tmp_path / "x.npy").code == 0
    assert np.load(tmp_path / "x.npy") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "words", "unknown"),
    [
        (
            "the shop is n't closed . ( the U.S. is , ) ...",
            "( the shop ) is n't closed . the U.S. , well-off U.N. ...",
            2,
        ),
        ("the shop closed. it closed, the shop. (the", "(the shop) isn't closed. the U.S., well-off U.N. ...", 6),
    ],
)
def test_text_is_split_as_a_word_vocabularys_was(elmo, write, tmp_path, text, words, unknown):
    model, raw = tmp_path / "model", write("raw", "(the shop) isn't closed. the U.S., well-off U.N. ...")
    corpus = write("corpus", "".join(f"{text} {number}\n" for number in range(20)))
    assert elmo("train", corpus, "--unit", "word", "--steps", 1, "--set", "vector_size=0", "-o", model, *TINY).code == 0
    run = elmo("embed", model, raw, "-o", tmp_path / "x.npy")
    assert json.loads((tmp_path / "x.words.jsonl").read_text()) == words.split()
    assert f"{unknown} of the {len(words.split())} words" in run.err


def test_a_labelled_file_is_embedded_only_once_the_user_says_how(elmo, model, write, tmp_path):
    run = elmo("embed", model, write("a.txt", "Jo B-PER\nran O\n"), "-o", tmp_path / "x.npy")
    assert run.refused("--format conll", "--format text")
