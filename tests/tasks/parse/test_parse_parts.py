import itertools
import random

import numpy as np
import pytest
from helpers.treebank import conllu, official_scores

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.kernels.arborescence import best_tree
from elmo_cli.tasks.parse.characters import Index, Lexicon, characters_of, features, span_hashes
from elmo_cli.tasks.parse.data import TreesSchema
from elmo_cli.tasks.parse.score import compare
from elmo_cli.tasks.parts.scripts import Scripts, commonest, script_for, scripts_for


def is_tree(heads):
    def depth(word, steps=0):
        return word == 0 or (steps < len(heads) and depth(heads[word - 1], steps + 1))

    return heads.count(0) == 1 and all(map(depth, range(1, len(heads) + 1)))


@pytest.mark.parametrize("size", range(1, 6))
def test_the_decoder_equals_brute_force(size):
    trees = np.array([heads for heads in itertools.product(range(size + 1), repeat=size) if is_tree(heads)])
    assert len(trees) == size ** (size - 1)  # Cayley's formula
    generator, words = np.random.default_rng(size), np.arange(size)
    for number in range(150):
        scores = generator.normal(size=(size, size + 1)) if number % 2 else generator.integers(3, size=(size, size + 1))
        heads = best_tree(scores := scores + np.eye(1, size + 1) * (number % 3))
        assert is_tree(heads.tolist()) and scores[words, heads].sum() == pytest.approx(
            scores[words, trees].sum(1).max()
        )


def test_every_script_restores_its_lemma_and_is_found_for_its_word():
    chance = random.Random(0)
    pairs = [tuple("".join(chance.choices("abABİıßé'-中", k=chance.randint(1, 7))) for _ in "ab") for _ in range(1500)]
    pairs += [("went", "go"), ("New York", "New York"), ("gemacht", "machen"), ("x" * 200 + "s", "x" * 200)]
    scripts = Scripts(commonest(scripts_for(pairs).values()))
    for form, lemma in pairs:
        assert script_for(form, lemma).apply(form) == lemma and lemma in scripts.fitting(form)[1]
    assert script_for("Gemacht", "machen").apply("gesagt") == "sagen" and script_for("dogs", "dog").apply("cat") is None


def random_treebank(text, chance):
    """Any cut of `text` into sentences, tokens and words, with any tree."""
    sentences, rest = [], text
    while rest:
        tokens = []
        for _ in range(chance.randint(1, 4)):
            size = chance.randint(1, 2)
            tokens, rest = tokens + [rest[:size]] * bool(rest), rest[size:]
        words = [chance.choices("aAb", k=chance.randint(2, 3)) if chance.random() < 0.3 else [t] for t in tokens]
        order = chance.sample(range(1, sum(map(len, words)) + 1), sum(map(len, words)))
        heads, rows, number = {word: chance.choice(order[:n] or [0]) for n, word in enumerate(order)}, [], 0
        for token, forms in zip(tokens, words, strict=True):
            rows += [(f"{number + 1}-{number + len(forms)}", token, *"______")] * (len(forms) > 1)
            for number, word in enumerate(forms, number + 1):  # noqa: B020
                cells = map(chance.choice, ("ab_", ["NOUN", "X"], ["_", "Case=Nom", "Case=Nom|Typo=Yes"]))
                rows.append((number, word, *cells, heads[number], chance.choice(["obj", "obl", "obl:x"]), "_"))
        sentences.append(conllu(rows))
    return "".join(sentences)


def test_the_scores_equal_the_official_ones_whatever_the_cuts(write):
    chance, schema = (
        random.Random(0),
        TreesSchema(has_heads=True, labels=["obj"], root_labels=[], columns={}, lemmas=[]),
    )
    for _ in range(120):
        text = "".join(chance.choices("ab", k=25))
        sides = [random_treebank(text, chance) for _ in range(2)]
        read = (read_documents(open_source(write("a.conllu", side)), Wanted(TREES, labelled=True))[0] for side in sides)
        gold, found = ([TREES.of(document)[0] for document in documents] for documents in read)
        score = compare(gold, found, schema)
        assert score.others["scores"] == pytest.approx(official_scores(*sides))
        assert score.of_sample(np.ones(len(gold))) == pytest.approx(score.score)


def test_a_quote_with_spaces_around_it_looks_different_after_an_opening_one():
    def last_quote(text):
        return features([characters_of(text + ' long ago. " Then')], Lexicon(*np.zeros((2, 0), np.int64)))[-5].tolist()

    assert last_quote('He said "so') == last_quote('She wrote "it') != last_quote('"He said" so')


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
def test_the_index_finds_what_a_dictionary_does(count):
    hashes = np.random.default_rng(count).integers(-(2**63), 2**63 - 1, 2 * count + 3)
    known = np.sort(hashes[:count])
    places = {value: place for place, value in enumerate(known.tolist(), 1)}
    asked = np.append(hashes, 0)
    assert Index(known).find(asked).tolist() == [places.get(value, 0) for value in asked.tolist()]


def test_a_text_has_the_same_features_beside_others():
    texts = list(map(characters_of, ['He said "ab', "c", 'ab" so.', "天天向上", 'ab "']))
    words = Lexicon(
        np.sort([span_hashes(characters_of(word).keys, np.array([0]))[0] for word in ("ab", "abc", "cab")]), np.zeros(0)
    )
    assert np.array_equal(features(texts, words), np.concatenate([features([text], words) for text in texts]))
