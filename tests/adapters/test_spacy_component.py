"""The spaCy component under spaCy's own serialisation and scorer."""

import pickle
import shutil
from pathlib import Path

import pytest
import spacy
from spacy.tokens import Span
from spacy.training import Example

TASKS = Path(__file__).parents[1] / "samples"
TEXT = "The cat sees a dog. The bank likes two rivers."


def pipeline(task, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("elmo", config={"task": str(TASKS / task), **config})
    return nlp


def found(doc, key="sc"):
    return [(span.start, span.end, span.label_) for span in doc.spans[key]]


def test_a_pipeline_outlives_its_tasks_folder_however_it_is_saved(tmp_path, monkeypatch):
    shutil.copytree(TASKS / "v3/tasks/spans", tmp_path / "finder")
    monkeypatch.chdir(tmp_path)
    (nlp := spacy.blank("en")).add_pipe("elmo", config={"task": "finder"})
    monkeypatch.chdir(TASKS)
    pickled, content, expected = pickle.dumps(nlp), nlp.to_bytes(), found(nlp(TEXT))
    nlp.to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "finder")
    copies = [pickle.loads(pickled), spacy.blank("en").from_config(nlp.config).from_bytes(content)]
    copies.append(spacy.load(tmp_path / "saved"))
    shutil.rmtree(tmp_path / "saved")
    for copy in copies:
        assert found(copy(TEXT)) == expected and copy.pipe_labels == nlp.pipe_labels
    assert expected and {label for *_, label in expected} <= set(nlp.pipe_labels["elmo"])


def test_spans_join_those_that_are_there_or_go_under_another_key():
    nlp = pipeline("v3/tasks/spans")
    expected, doc = found(nlp(TEXT)), nlp.make_doc(TEXT)
    doc.spans["sc"] = [Span(doc, 2, 3, "MINE")]
    assert found(nlp(nlp(doc))) == [(2, 3, "MINE"), *expected] and len(doc.spans["sc"].attrs["scores"]) == len(
        found(doc)
    )
    doc = pipeline("v3/tasks/spans", spans_key="other")(TEXT)
    assert list(doc.spans) == ["other"] and found(doc, "other") == expected


def test_spacy_scores_spans():
    nlp = pipeline("v3/tasks/spans")
    count = len((gold := nlp(TEXT)).spans["sc"])
    gold.spans["sc"].append(Span(gold, 2, 3, "MISSED"))
    scores = nlp.evaluate([Example(nlp.make_doc(TEXT), gold)])
    assert (scores["ents_f"], scores["spans_sc_p"], scores["spans_sc_r"]) == (1, 1, pytest.approx(count / (count + 1)))


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("v3/tasks/parse", ["dep_las", "pos_acc", "lemma_acc", "sents_f"]),
        ("v2/tasks/classify", ["cats_micro_f"]),
    ],
)
def test_spacy_scores_a_components_own_output_as_right(task, names):
    nlp = pipeline(task)
    gold = nlp(TEXT)
    gold.cats = {label: float(chance >= 0.5) for label, chance in gold.cats.items()}
    scores = nlp.evaluate([Example(nlp.make_doc(TEXT), gold)])
    assert [scores[name] for name in names] == [1] * len(names)


def test_spacy_scores_each_of_several_labels():
    nlp = pipeline("v3/tasks/multilabel")
    gold = nlp.make_doc(TEXT)
    gold.cats = dict.fromkeys(nlp(TEXT).cats, 1.0)
    assert nlp.evaluate([Example(nlp.make_doc(TEXT), gold)])["cats_f_per_type"].keys() == gold.cats.keys() != set()


def test_spacy_gets_entities_span_groups_categories_tags_and_trees(spans, tmp_path):
    nlp = spacy.blank("en")
    for folder in ("v3/tasks/parse", "v2/tasks/tag", "v2/tasks/classify"):
        nlp.add_pipe("elmo", name=Path(folder).name, config={"task": str(TASKS / folder)})
    doc, empty = nlp.pipe([" The cat  sees dogs. The dog likes cats.", ""])
    assert [sentence.text.strip() for sentence in doc.sents] == ["The cat  sees dogs.", "The dog likes cats."]
    dogs = doc[5]
    assert (dogs.lemma_, dogs.pos_, str(dogs.morph), dogs.dep_, dogs.head.text, dogs.head.dep_) == (
        "dog",
        "NOUN",
        "Number=Plur",
        "obj",
        "sees",
        "ROOT",
    )
    assert (
        (doc.ents[0].text, doc.ents[0].label_) == ("The cat", "WHO")
        and sum(doc.cats.values()) == pytest.approx(1)
        and not len(empty)
    )

    (nlp := spacy.blank("en")).add_pipe("elmo", config={"task": str(spans)})
    nlp.to_disk(tmp_path / "saved")
    nlp.add_pipe("entity_ruler", first=True).add_patterns([{"label": "KEPT", "pattern": "cat"}])
    assert [entity.label_ for entity in pickle.loads(pickle.dumps(nlp))("The cat sees two dogs.").ents] == [
        "KEPT",
        "ALL",
    ]
    doc = spacy.load(tmp_path / "saved", config={"components.elmo.task": None})("The cat sees two dogs.")
    assert [span.text for span in doc.spans["sc"]] == ["The cat", "two dogs", "dogs"] and len(doc.ents) == 2
