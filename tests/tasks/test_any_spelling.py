"""Tasks use case and context where they are there, and do without case where it is not."""

import random
from collections import Counter

import numpy as np
import torch

from elmo_cli import Task
from elmo_cli.documents.document import from_words
from elmo_cli.fitting.noise import Noise
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.layers import Context


def sentences(count, seed):
    """A name follows `sees`. After `likes`, only its capital tells it from a thing."""
    chance = random.Random(seed)
    for _ in range(count):
        word, verb = "".join(chance.choices("abcdefgh", k=4)), chance.choice(["sees", "finds", "likes"])
        is_name = verb == "sees" or (verb == "likes" and chance.random() < 0.5)
        words = ["The", "cat", verb, word.title() if is_name else word]
        yield {"words": words, "tags": ["O", "O", "O", "B-PER" if is_name else "O"]}


def test_a_tagger_fitted_on_cased_text_reads_lower_case_and_capitals(model, tmp_path):
    train, test = list(sentences(600, 0)), list(sentences(40, 1))
    options = {"hidden": 16, "projection": 32, "dropout": 0.1, "word_size": 0, "patience": 0}
    task = Task.fit(model, train, task="tag", out=tmp_path / "t", epochs=10, threads=1, doubtful="keep", **options)
    assert task.evaluate(test)["score"] == 100
    for style in (str.lower, str.upper):
        told = [row | {"words": list(map(style, row["words"]))} for row in test if "likes" not in row["words"]]
        assert [found["tags"] for found in task.predict([row["words"] for row in told])] == [r["tags"] for r in told]


def example(text):
    document = from_words(text.split())
    return Example([document], (), article=[document, document])


def test_noise_retypes_its_share_of_the_draws_however_many_examples_get_a_copy():
    for count in (100, 60_000):
        noise, generator = Noise([example("Zoë ran home")] * count, 0.15), np.random.default_rng(0)
        drawn = [noise.draw(index, generator) for index in generator.integers(count, size=4000)]
        texts = Counter(" ".join(each.words[0]) for each in drawn)
        assert texts.keys() == {"Zoë ran home", "zoe ran home", "ZOË RAN HOME", "Zoe ran home", "zoë ran home"}
        assert 0.13 < 1 - texts["Zoë ran home"] / 4000 < 0.17 and len(noise.copies) < 21_000
        assert not any(each.article for each in noise.copies.values())


def test_noise_leaves_residues_and_caseless_scripts_alone():
    assert not Noise([example("M K V L"), example("ሰላም ነው ።"), example("all lower")], 0.5).copies


def test_a_stripped_copy_is_a_text_of_its_own_for_the_language_models_to_read():
    examples = [example(text) for text in ("@ jo Good , day 😀", "ሰላም ነው ።", "😀 !", "all lower")]
    copies = Noise(examples, 0.5, strips=True).copies
    assert {n: copy.words for n, copy in copies.items()} == {0: [("good", "day")], 1: [("ሰላም", "ነው")]}
    assert copies[0].size == 2 and not copies[1].article


def test_a_classifier_also_trains_on_its_texts_without_their_emoji(model, tmp_path, monkeypatch):
    chance, drawn, loss = random.Random(0), [], Fitted.loss
    monkeypatch.setattr(Fitted, "loss", lambda *arguments: drawn.extend(arguments[2]) or loss(*arguments))
    rows = [
        {"text": f"the {''.join(chance.choices('abcdefgh', k=4))} sees a cat {mark}", "label": label}
        for label, mark in [("glad", "😀"), ("sad", "😭")] * 60
    ]
    Task.fit(model, rows, task="classify", out=tmp_path / "t", hidden=2, epochs=4, patience=0, threads=1)
    last_words = Counter(example.words[0][-1] for example in drawn)
    assert last_words.keys() == {"😀", "😭", "cat"} and 0.08 < last_words["cat"] / len(drawn) < 0.22


def test_a_words_input_has_its_neighbours_states_and_nothing_of_the_next_text(tagger):
    task, ctx = tagger.fitted, Context(tagger.backend)

    def encoded(*texts):
        examples = [Example([from_words(text.split())], ()) for text in texts]
        with task.scorers(examples, tagger.backend) as (scorer,), torch.no_grad():
            batch = task.batch_of(examples)
            return task.network.encode(scorer.states.inputs(batch, task.network, ctx), batch.features, ctx)

    assert task.settings.neighbours
    torch.testing.assert_close(encoded("A dog", "The cat rests", "Birds")[2:5], encoded("The cat rests"))


def test_symbols_in_both_cases_keep_their_case(model, tmp_path):
    rows = [{"text": f"{ring}{'O' * n}", "label": ring[0]} for n in range(9) for ring in ("C1CC1", "c1cc1N")]
    rows = [row | {"label": "flat" if row["label"] == "c" else "bent"} for row in rows]
    options = {"split": "characters", "hidden": 2, "epochs": 1, "threads": 1}
    settings = Task.fit(model, rows, task="classify", out=tmp_path / "t", **options).fitted.settings
    assert not (settings.noise or settings.usual_spelling)
