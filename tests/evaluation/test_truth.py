"""Unlabelled rows, copies and uncorrected predictions change neither what is learned nor the score."""

import random

import pytest
from helpers.labelled import as_conll, as_jsonl, clauses, tagged

from elmo_cli import ElmoError, Task

TARGETS = {
    "classify": lambda a, b: {"label": "early" if a < b else "late"},
    "multilabel": lambda a, b: {"labels": [a, b]},
    "regress": lambda a, b: {"value": len(a) + len(b) / 7},
    "spans": lambda a, _b: {"spans": [{"start": 4, "end": 4 + len(a), "label": "WHO"}]},
}


def rows(task, count, seed):
    return [{"text": f"The {a} {verb} a {b} {seed}", **TARGETS[task](a, b)} for a, verb, b in clauses(count, seed)]


def fitted(model, examples, task, out, **more):
    settings = {"hidden": 8, "projection": 0, "epochs": 1, "threads": 1} | more
    return Task.fit(model, examples, task=task, out=out, **settings)


@pytest.mark.parametrize("kind", TARGETS)
def test_additions_that_say_nothing_new_change_nothing(model, tmp_path, kind):
    train, test, chance = rows(kind, 40, 1), rows(kind, 20, 2), random.Random(3)
    task = fitted(model, train, kind, tmp_path / "clean")

    def with_additions(given, seed):
        texts, mixed = [row["text"] for row in rows(kind, 30, seed)], list(given)
        for extra in [*({"text": text} for text in texts[:15]), *task.predict([*texts[15:], given[0]["text"]])]:
            mixed.insert(chance.randint(0, len(mixed)), extra)
        return mixed + chance.choices(given, k=25)

    fitted(model, with_additions(train, 4), kind, tmp_path / "mixed")
    clean, mixed = (
        [path.read_bytes() for path in (tmp_path / name).glob("*.safetensors")] for name in ("clean", "mixed")
    )
    assert clean and clean == mixed
    assert {task.evaluate(with_additions(test, seed))["score"] for seed in (5, 6, 7)} == {task.evaluate(test)["score"]}


@pytest.fixture(scope="module")
def classifier(model, tmp_path_factory):
    return fitted(model, rows("classify", 40, 1), "classify", tmp_path_factory.mktemp("truth") / "task")


@pytest.mark.parametrize("name", ["found.jsonl", "found.csv", "found.tsv"])
def test_predictions_are_not_scored_against_themselves(classifier, write, tmp_path, name):
    test = write("test.jsonl", as_jsonl(rows("classify", 30, 2)))
    classifier.predict_file(test, tmp_path / name)
    with pytest.raises(ElmoError, match=r"none has been corrected.*--label input_label"):
        classifier.evaluate(tmp_path / name)
    assert (
        classifier.evaluate(tmp_path / name, label="input_label")["score"] == classifier.evaluate(test)["score"] < 100
    )
    assert classifier.evaluate(tmp_path / name, doubtful="keep")["score"] == 100


@pytest.mark.parametrize(
    ("name", "format"),
    [("a.jsonl", "auto"), ("a.csv", "auto"), ("a.conll", "auto"), ("a.tsv", "auto"), ("a.jsonl", "doccano")],
)
def test_suggestions_are_not_fitted_on_as_they_are(model, tagger, tmp_path, name, format):
    tagger.suggest([" ".join(words) for words, _ in tagged(40, 5)], tmp_path / name, count=12, out_format=format)
    with pytest.raises(ElmoError, match="none has been corrected"):
        fitted(model, tmp_path / name, "tag" if format == "auto" else "spans", tmp_path / "task")


def test_a_correction_accepts_the_predictions_before_it(classifier):
    found = classifier.predict([f"The cat rests {n}" for n in range(60)])

    def corrected(numbers):
        other = {"early": "late", "late": "early"}
        return [row | {"label": other[row["label"]]} if n in numbers else row for n, row in enumerate(found)]

    result = classifier.evaluate(corrected([2, 9]))
    assert (result["examples"], result["score"]) == (10, 80)
    with pytest.raises(ElmoError, match="40 predictions in a row are unchanged"):
        classifier.evaluate(corrected([*range(15), 55]))


def test_a_faultless_score_far_above_the_dev_score_is_refused(classifier):
    found = classifier.predict([f"The cat rests {n}" for n in range(60)])
    poor = Task.load(classifier.folder)
    poor.summary["interval"] = [50, 80]
    with pytest.raises(ElmoError, match=r"at best 80, so the labels seem to be its own predictions"):
        poor.evaluate([{"text": row["text"], "label": "other" if row is found[0] else row["label"]} for row in found])


def test_texts_of_the_dev_file_are_not_trained_on_and_eval_scores_new_texts_apart(model, tmp_path):
    every = [{"text": f"The cat rests {n}", "label": "odd" if n % 2 else "even"} for n in range(40)]
    dev = [row | {"text": row["text"].upper()} for row in every[20:]]
    task = fitted(model, every[:30], "classify", tmp_path / "task", dev=dev)
    assert (task.summary["train_examples"], task.summary["dev_examples"]) == (20, 20)
    assert task.evaluate(every[10:])["unseen_score"] == task.evaluate(every[20:])["score"]


def test_words_with_a_dash_are_neither_learned_nor_scored(model, tagger, write, tmp_path):
    sentences = [(words, ["-" if tag == "B-WHOM" else tag for tag in tags]) for words, tags in tagged(30, 3)]
    path = write("a.conll", as_conll(sentences))
    result = tagger.evaluate(path)
    assert list(result["labels"]) == ["WHO"] and result["score"] == 100
    assert fitted(model, path, "tag", tmp_path / "task").fitted.schema.labels == ["WHO"]


def test_the_text_beside_brats_annotations_is_an_input_too(tagger, write):
    text, annotations = write("d.txt", "The cat sees a dog."), write("d.ann", "")
    with pytest.raises(ElmoError, match="input"):
        tagger.predict_file(annotations, text, out_format="pubtator", overwrite=True)
    assert text.read_text() == "The cat sees a dog."


def test_predictions_are_known_under_another_name_or_kind_or_after_a_second_pass(classifier, model, tmp_path):
    found = classifier.predict([f"The cat rests {n}" for n in range(20)])
    renamed = [{"text": row["text"], "mood": row["label"], "predicted_by": row["predicted_by"]} for row in found]
    for given, label in ((renamed, "mood"), (classifier.predict(found), "input_label")):
        with pytest.raises(ElmoError, match="none has been corrected"):
            classifier.evaluate(given, label=label)
    with pytest.raises(ElmoError, match="none has been corrected"):
        fitted(model, [row | {"label": [row["label"], "x"]} for row in found], "multilabel", tmp_path / "task")
    assert classifier.evaluate([row | {"annotation_id": 7} for row in found])["examples"] == 20


def test_training_texts_are_known_in_another_case(classifier, caplog):
    classifier.evaluate([row | {"text": row["text"].upper() + "!"} for row in rows("classify", 5, 1)])
    assert "also in the training data, which inflates the score: 5" in caplog.text


def test_two_columns_of_tags_stay_two_columns_and_brat_needs_a_folder(tagger, write, tmp_path):
    sentences = tagged(3)
    path = write("a.conll", as_conll((words, ["O"] * len(words)) for words, _ in sentences))
    tagger.predict_file(path, tmp_path / "found.tsv")
    assert (tmp_path / "found.tsv").read_text() == as_conll(sentences).replace(" ", "\t")
    with pytest.raises(ElmoError, match="--out-format brat"):
        tagger.predict_file(path, tmp_path / "found.ann")
