"""A model's static word vectors: what they learn, and how they are stored."""

import dataclasses
import pickle
import random
import shutil
import unicodedata
import zlib

import numpy as np
import pytest
import torch
from helpers.commands import TINY
from helpers.text import NOUNS, VERBS

from elmo_cli import Elmo, ElmoError, Task
from elmo_cli.config import Architecture
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import load_model, save_word_vectors
from elmo_cli.model.language_model import BiLM
from elmo_cli.model.word_vectors import WordVectors, rows_of
from elmo_cli.pretrain import plan
from elmo_cli.pretrain.initialise import count_tokens, initialise
from elmo_cli.pretrain.word_vectors import learn_word_vectors
from elmo_cli.tokens.shards import Stream, open_data
from elmo_cli.tokens.word_stream import read_words

ROWS = [{"text": f"The {noun} {verb} a dog", "label": verb} for noun in NOUNS for verb in VERBS[:2]]


@pytest.fixture
def tokenized(elmo, write, tmp_path):
    def make(text, *flags):
        assert elmo("tokenize", write("text.txt", text), "--out", tmp_path / "data", *flags).code == 0
        data = open_data(tmp_path / "data")
        return data.streams["train"], data.tokenizer

    return make


def test_a_words_rows_are_those_that_stored_tables_were_learned_with():
    whole = [zlib.crc32(b"<cat>", 1), zlib.crc32(b">tac<", 1)] * 3
    ngrams = map(zlib.crc32, [b"<ca", b"cat", b"at>", b"<cat", b"cat>", b"<cat>"])
    assert rows_of("cat", 1000) == [code % 1000 for code in (*whole, *ngrams)]
    assert rows_of("cat", 1000, is_folded=False) == rows_of("cat", 1000)
    assert rows_of("cât", 1000)[6:] == rows_of("cat", 1000)[6:] != rows_of("cât", 1000, is_folded=False)[6:]
    assert rows_of("ሰላ", 1000)[-1] == zlib.crc32(b"salaa>") % 1000
    assert len(rows_of("a" * 100_000, 1000)) < 150


@pytest.mark.parametrize("flags", [("--vocab-size", 300), ("--unit", "word")])
def test_the_words_of_token_data_are_those_of_the_text(tokenized, flags):
    words = ["unbelievable", "café", "ọnụ", "Unbelievable", "believable"] * 40
    forms, ids, _ = read_words(*tokenized(" ".join(words) + "\n", *flags), 1 << 30)
    assert [forms[index] for index in ids[1:-1]] == words


def test_a_word_is_cut_where_the_token_data_has_it_cut(tokenized):
    stream, tokenizer = tokenized("The U.S. well-known (cat) sat, 日本語.\n" * 30)
    forms, ids, _ = read_words(stream, tokenizer, 1 << 30)
    line = [part for word in "The U.S. well-known (cat) sat, 日本語.".split() for part in tokenizer.parts(word)]  # noqa: SIM905
    assert [forms[index] for index in ids[1 : len(line) + 1]] == line and line[1:5] == ["U", ".", "S", "."]


def test_words_that_are_used_alike_get_like_vectors(corpus, tmp_path):
    elmo = Elmo.train(corpus, out=tmp_path / "model", steps=1, width=24, vector_updates=50_000)
    nouns, verbs = (elmo.model.word_vectors.of(words).astype(np.float32)[:, :24] for words in (NOUNS, VERBS))
    assert np.square(nouns).mean(1) == pytest.approx(1, abs=1e-2)
    assert (nouns @ verbs.T).max() < min(np.median(nouns @ nouns.T), np.median(verbs @ verbs.T))


def test_the_vectors_do_not_depend_on_the_cores(model, corpus, tokenized):
    config = dataclasses.replace(load_model(model).config, vector_updates=5000)
    stream, tokenizer = tokenized(corpus.read_text())
    one, two = (learn_word_vectors(stream, tokenizer, config, workers) for workers in (1, 2))
    other = learn_word_vectors(stream, tokenizer, dataclasses.replace(config, seed=1), 2)
    assert all(map(np.array_equal, one, two)) and not any(map(np.array_equal, one, other))


def test_a_tokens_vector_is_the_mean_direction_of_the_words_that_it_occurs_in(model, tokenized):
    words = ["walking", "Walking", "talking", "talking", "talks", "ọnụ", "ing"]
    stream, tokenizer = tokenized(" ".join(words * 20) + "\n", "--vocab-size", 275)
    config = dataclasses.replace(load_model(model).config, vector_updates=1000)
    table, of_tokens = learn_word_vectors(stream, tokenizer, config, 1)
    directions = WordVectors(table, tokenizer).of(words).astype(np.float32) / config.vector_size**0.5
    ids, lengths = tokenizer.encode_words([words])[0]
    assert lengths.max() > 1
    for token in range(1, tokenizer.size):
        found = directions.repeat(lengths, 0)[ids == token]
        mean = found.sum(0) / max(len(found), 1)  # a million updates would count in full
        assert 1000 * of_tokens[token].numpy() == pytest.approx(mean, abs=2e-3)


def test_embeddings_start_alike_where_only_the_static_vectors_do():
    """Ids 2 to 9 have the same neighbours."""
    stream = Stream([np.array([[0, word] for word in range(2, 10)] * 20, np.uint16).ravel()])
    network = BiLM(Architecture(10, 4, 4, 1))
    initialise(network, stream, count_tokens(stream, 10), 0, Backend(), torch.eye(2).repeat(5, 1))
    distances = torch.cdist(*[network.forward_lm.embedding[2:]] * 2)
    assert distances[::2, ::2].max() < distances[::2, 1::2].min() / 2


def test_case_digits_and_composition_do_not_change_a_vector(model):
    vectors = pickle.loads(pickle.dumps(load_model(model).word_vectors))
    assert np.array_equal(vectors.of(["Café19"]), vectors.of([unicodedata.normalize("NFD", "café20")]))
    assert np.isfinite(vectors.of(["New York", "\x00", "😀", "a" * 5000, "."])).all()


@pytest.mark.parametrize("letters", ["ACDEFGHIKLMNPQRSTVWY", "日本語中文字我你他是不了"])
def test_text_without_spaces_gets_a_vector_for_each_letter(write, tmp_path, letters):
    chance = random.Random(0)
    text = write("text.txt", "".join("".join(chance.choices(letters, k=80)) + "\n" for _ in range(100)))
    found = Elmo.train(text, out=tmp_path / "model", steps=2, width=8).model.word_vectors.of(list(letters))
    assert np.isfinite(found).all() and len(np.unique(found, axis=0)) == len(letters)


def test_a_task_reads_them_unless_told_not_to(model, tmp_path):
    def fit(name, **settings):
        return Task.fit(model, ROWS, task="classify", out=tmp_path / name, epochs=1, **settings)

    task, negated = fit("default"), Task.load(tmp_path / "default")
    vectors = task.fitted.model.word_vectors
    negated.fitted.model.word_vectors = type(vectors)(-vectors.table, task.fitted.model.tokenizer)
    assert negated.predict(["a cat"]) != task.predict(["a cat"])
    for unread in (fit("without", model_vectors=False), fit("probe", head="linear")):
        assert unread.fitted.model.word_vectors is None and unread.predict(["a cat"])


def test_a_task_refuses_swapped_vectors(model, tmp_path):
    task = Task.fit(model, ROWS, task="classify", out=tmp_path / "task", epochs=1)
    task.fitted.model.word_vectors.table *= -1
    save_word_vectors(tmp_path / "task/model", task.fitted.model.word_vectors)
    with pytest.raises(ElmoError, match="not the model that this task was fitted on"):
        Task.load(tmp_path / "task")


def test_adapting_keeps_them_and_size_0_has_none(elmo, model, corpus, tmp_path):
    assert elmo("train", corpus, "--from", model, "--out", tmp_path / "adapted", "--steps", 2).code == 0
    assert (tmp_path / "adapted/words.safetensors").read_bytes() == (model / "words.safetensors").read_bytes()
    assert elmo("train", corpus, "--out", tmp_path / "none", "--steps", 2, *TINY, "--set", "vector_size=0").code == 0
    assert load_model(tmp_path / "none").word_vectors is None


def test_adapting_can_drop_them_or_learn_them_again(model, corpus, tmp_path):
    def adapted(name, **settings):
        return Elmo.train(corpus, out=tmp_path / name, start_from=model, steps=2, **settings).model.word_vectors

    assert adapted("none", vector_size=0) is None and adapted("narrow", vector_size=4).size == 8
    assert not np.array_equal(adapted("again", vector_updates=100).table, load_model(model).word_vectors.table)


def test_a_config_with_another_budget_plans_the_updates_again(model, corpus, tmp_path):
    again = Elmo.train(corpus, out=tmp_path / "again", config=model / "config.json", steps=4).model.config
    assert again.vector_updates == pytest.approx(load_model(model).config.vector_updates / 100, abs=1)


def test_the_updates_of_a_budget_in_minutes_do_not_grow_with_the_speed_of_a_gpu():
    situation = plan.Situation("piece", 32_000, 200_000_000, 1, gpu=True)
    slow, fast = (plan.plan({"minutes": 5}, situation, work).vector_updates for work in (1e13, 1e15))
    assert slow == fast < 5_000_000


@pytest.mark.parametrize("table", [None, np.zeros((4, 2, 5), np.float16), np.full((4, 2, 24), np.nan, np.float16)])
def test_missing_or_damaged_vectors_are_named(model, tmp_path, table):
    copy = shutil.copytree(model, tmp_path / "model")
    (copy / "words.safetensors").unlink()
    if table is not None:
        save_word_vectors(copy, WordVectors(table, None))
    with pytest.raises(ElmoError, match=r"words\.safetensors"):
        load_model(copy)
