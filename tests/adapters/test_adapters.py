"""Other libraries' interfaces, with those libraries. `make test-flair` installs Flair for its test."""

import pickle
import re
import sys

import numpy as np
import pytest
from helpers.labelled import classified, tagged

import elmo_cli
from elmo_cli import Elmo, ElmoEmbedding, ElmoError


def test_the_transformer_works_in_a_pipeline_under_cross_validation(model):
    import pandas
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    texts, labels = zip(*classified(150), strict=True)
    pipeline = make_pipeline(elmo_cli.ElmoTransformer(model), LogisticRegression(C=100, max_iter=500))
    search = GridSearchCV(pipeline, {"elmotransformer__layers": ["0", "all"]}, cv=3).fit(texts, labels)
    without_context, with_context = search.cv_results_["mean_test_score"]
    assert without_context < 0.7 and with_context > 0.9  # both classes have the same words
    restored = pickle.loads(pickle.dumps(search.best_estimator_))
    expected = np.reshape(Elmo.load(model).embed(texts, pool="mean", split="unicode"), (len(texts), -1))
    assert np.array_equal(restored[0].transform(pandas.DataFrame({"text": texts})), expected)
    assert len(restored[0].get_feature_names_out()) == 3 * 48
    with pytest.raises(ElmoError, match="one string"):
        restored[0].transform("a text")


def test_the_transformer_passes_scikit_learns_checks_and_changes_only_when_fitted(model):
    from sklearn.utils import estimator_checks, get_tags

    transformer, texts = elmo_cli.ElmoTransformer(str(model), layers="all"), ["a cat", "The dog rests"]
    with pytest.warns(match="Can't test estimator"):  # most checks feed numbers, and the tags rule them out
        estimator_checks.check_estimator(transformer)
    for name in (
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
    ):
        getattr(estimator_checks, f"check_{name}")("ElmoTransformer", transformer)
    assert get_tags(transformer).input_tags.string
    before = transformer.fit(texts).transform(texts)
    assert np.array_equal(transformer.set_params(layers="top").transform(texts), before) and before.shape == (2, 3 * 48)
    assert np.array_equal(transformer.fit(texts).transform(texts), before[:, -48:])


def test_a_flair_tagger_learns_is_saved_and_loads(model, tmp_path):
    pytest.importorskip("flair")
    from flair.data import Corpus, Sentence
    from flair.models import SequenceTagger
    from flair.trainers import ModelTrainer

    def sentence(words, tags=()):
        made = Sentence(words)
        for token, tag in zip(made, tags, strict=False):
            token.add_label("role", tag.replace("-", "").lower())
        return made

    embeddings = elmo_cli.ElmoFlairEmbeddings(model)
    (embedded,) = embeddings.embed(sentence(["The", "bank", "."]))
    assert np.array_equal(embedded[1].embedding.cpu(), Elmo.load(model).embed(["The bank ."])[0][1].ravel())
    corpus = Corpus(*([sentence(*pair) for pair in tagged(60, seed)] for seed in range(3)))
    tagger = SequenceTagger(embeddings, corpus.make_label_dictionary("role"), "role", hidden_size=16, use_crf=False)
    ModelTrainer(tagger, corpus).train(tmp_path, max_epochs=8, mini_batch_size=4, learning_rate=0.5)
    assert SequenceTagger.load(tmp_path / "final-model.pt").evaluate(corpus.test, "role").main_score > 0.9


@pytest.mark.parametrize("parts", ["ab", "ba", "ca", "ac", "oa", "bco", "obca"])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_flair_stack_keeps_its_order_when_saved_and_loaded(model, tmp_path, parts, numbered):
    """Flair's character and one-hot embeddings do not save their names, by which a stack is ordered."""
    pytest.importorskip("flair")
    from flair.data import Dictionary, Sentence
    from flair.embeddings import CharacterEmbeddings, OneHotEmbeddings, StackedEmbeddings
    from flair.models import SequenceTagger

    def vector(tagger):
        tagger.embeddings.embed(sentence := Sentence(["The", "bank"]))
        return sentence[1].get_embedding(tagger.embeddings.get_names()).detach()

    items = Dictionary()
    for item in ["bank", *"Thebank"]:
        items.add_item(item)
    make = {
        "a": lambda: elmo_cli.ElmoFlairEmbeddings(model, "average"),
        "b": lambda: elmo_cli.ElmoFlairEmbeddings(model, "top"),
        "c": lambda: CharacterEmbeddings(items),
        "o": lambda: OneHotEmbeddings(items, embedding_length=5),
    }
    stack = StackedEmbeddings([make[part]() for part in parts], overwrite_names=numbered)
    (tagger := SequenceTagger(stack, items, "role", hidden_size=4, use_crf=False)).save(tmp_path / "tagger.pt")
    loaded = SequenceTagger.load(tmp_path / "tagger.pt")
    assert type(loaded.embeddings) is StackedEmbeddings and np.array_equal(vector(loaded), vector(tagger))


def test_flair_embeddings_that_were_saved_without_a_name_load(model):
    pytest.importorskip("flair")
    saved = {"model": str(model), "layers": "top", "precision": "auto"}
    assert elmo_cli.ElmoFlairEmbeddings.from_params(saved).embedding_length == 48


@pytest.mark.parametrize("batch", [list, tuple, iter])
@pytest.mark.parametrize("other", ["我们是学生", ["我们是学生"], list("我们是学生")])
def test_the_transformer_reads_each_text_by_itself(model, batch, other):
    text, words = "The cat rests.", ["The", "cat", "rests", "."]
    transformer, expected = elmo_cli.ElmoTransformer(model).fit([]), Elmo.load(model).embed([words])[0].mean((0, 1))
    for row in (text, [text], (text,), words):
        alone, together = transformer.transform(batch([row])), transformer.transform(batch([row, *[other] * 20]))
        np.testing.assert_array_equal(alone[0], together[0])
        np.testing.assert_allclose(alone[0], expected, atol=1e-6)


def test_the_transformer_takes_a_polars_column(model):
    polars, transformer = pytest.importorskip("polars"), elmo_cli.ElmoTransformer(model).fit([])
    table = polars.DataFrame({"text": ["a cat", "The dog"]})
    for given in (table, table["text"]):
        np.testing.assert_array_equal(transformer.transform(given), transformer.transform(["a cat", "The dog"]))


def test_the_embedding_pads_masks_and_trains_only_its_mix(model):
    elmo = Elmo.load(model)
    layer, sentences = ElmoEmbedding(elmo), [["The", "bank", "closed"], "a cat", ""]
    vectors, mask = layer(sentences)
    assert vectors.shape == (3, 3, layer.dimension) and mask.tolist() == [[1, 1, 1], [1, 1, 0], [0, 0, 0]]
    np.testing.assert_allclose(vectors[mask].detach(), np.concatenate(elmo.embed(sentences)).mean(1), atol=1e-6)
    assert not vectors[~mask].any()
    vectors.square().sum().backward()
    assert list(layer.state_dict()) == ["mix.scalars", "mix.gamma"] and all(w.grad.any() for w in layer.parameters())
    assert all(weight.grad is None for weight in elmo.model.network.parameters())


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("ElmoTransformer", "scikit_learn", "sklearn"), ("ElmoFlairEmbeddings", "flair", "flair")],
)
def test_each_is_optional(monkeypatch, name, module, extra):
    """That importing elmo_cli needs neither is tested with the API."""
    monkeypatch.delitem(sys.modules, f"elmo_cli.adapters.{module}", raising=False)
    for loaded in [extra, *(key for key in sys.modules if key.startswith(f"{extra}."))]:
        monkeypatch.setitem(sys.modules, loaded, None)
    with pytest.raises(ElmoError, match=re.escape(f"pip install '.[{extra}]'")):
        getattr(elmo_cli, name)
