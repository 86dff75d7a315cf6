"""Other libraries' interfaces, with those libraries. `make test-flair` installs Flair for its test."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from labelled import classified, tagged

import elmo_cli
from elmo_cli import Elmo, ElmoError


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


def test_each_is_optional():
    script = "import sys; sys.modules.update(sklearn=None, flair=None); import elmo_cli; elmo_cli.{}"
    for name, extra in {"ElmoTransformer": "sklearn", "ElmoFlairEmbeddings": "flair"}.items():
        done = subprocess.run([sys.executable, "-c", script.format(name)], capture_output=True, text=True)
        assert f"pip install '.[{extra}]'" in done.stderr
