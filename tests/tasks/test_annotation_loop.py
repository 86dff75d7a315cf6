"""Spans, several labels and numbers, from a tool's file to errors, suggestions and spaCy."""

import csv
import json
import pickle
import random

import pytest
from helpers.commands import run_main
from helpers.labelled import SMALL, as_conll, as_csv, as_jsonl, classified, clauses, tagged
from helpers.text import NOUNS
from helpers.treebank import treebank

from elmo_cli import Task


def nested(count, seed=0):
    """doccano's rows. A phrase holds a noun, whose span ends inside its word."""
    return [
        {
            "text": f"The {a} {verb} two {b}s.",
            "label": [[0, 4 + len(a), "WHO"], [at, at + 5 + len(b), "ALL"], [at + 4, at + 4 + len(b), "KIND"]],
        }
        for a, verb, b in clauses(count, seed)
        for at in [6 + len(a) + len(verb)]
    ]


def spans_in(record):
    return [(span["text"], span["label"]) for span in record["spans"]]


@pytest.fixture(scope="module")
def spans(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spans")
    (folder / "train.jsonl").write_text(as_jsonl(nested(80)))
    assert (
        run_main("fit", model, folder / "train.jsonl", "--task", "spans", "-o", folder / "task", "--epochs", 10, *SMALL)
        == 0
    )
    return folder / "task"


def test_nested_spans_and_parts_of_words_are_found_all_through_a_long_document(spans):
    short, long, blank = Task.load(spans).predict(["The cat sees two dogs.", "The bird likes two rivers.\n" * 30, " "])
    assert spans_in(short) == [("The cat", "WHO"), ("two dogs", "ALL"), ("dog", "KIND")] and blank["spans"] == []
    assert spans_in(long) == [("The bird", "WHO"), ("two rivers", "ALL"), ("river", "KIND")] * 30
    assert long["spans"][-1]["start"] == 29 * 27 + 19


@pytest.mark.parametrize("suffix", [".csv", ".html"])
def test_errors_are_listed_most_confident_first_and_stay_text(elmo, spans, write, tmp_path, suffix):
    rows = [
        *nested(6, 1),
        {
            "id": "=1+1",
            "text": "The cat sees two dogs. <b>",
            "label": [[0, 7, "ALL"], [8, 12, "WHO"], [13, 21, "ALL"], [17, 20, "KIND"]],
        },
    ]
    result = elmo(
        "eval", spans, write("test.jsonl", as_jsonl(rows)), "--errors", out := tmp_path / f"e{suffix}", "--json"
    ).json
    assert result["interval"][0] < result["score"] < result["interval"][1] == 100
    if suffix == ".html":
        assert "<mark>The cat</mark> sees two dogs. &lt;b&gt;" in out.read_text("utf-8")
        assert elmo("eval", spans, tmp_path / "test.jsonl", "--errors", out).refused("already exists")
        return
    found = list(csv.DictReader(out.read_text("utf-8").splitlines()))
    shown = [(row["text"], row["gold"], row["predicted"], row["place"], row["id"]) for row in found]
    assert shown[0] == ("The cat", "ALL", "WHO", "line 7", " =1+1") and shown[-1] == (
        "sees",
        "WHO",
        "",
        "line 7",
        " =1+1",
    )
    assert len(found) == result["errors"]


def test_suggestions_are_doubtful_new_and_unlike_each_other_in_the_tools_format(elmo, spans, write, tmp_path):
    known, odd = (
        [row["text"] for row in nested(30, 2)],
        ["zebra , zebra quux", "zebra , zebra quux !", "two two The sees ? ink"],
    )
    pool = write("pool.txt", "\n".join([nested(1)[0]["text"], *known, *odd, odd[0], ""]))
    run = elmo("suggest", spans, pool, "--count", 2, "-o", out := tmp_path / "next.jsonl", "--json")
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert run.json["format"] == "doccano" and all(row.keys() == {"text", "label", "predicted_by"} for row in rows)
    assert sorted(row["text"][:3] for row in rows) == ["two", "zeb"]
    assert "texts that the task was fitted on" in run.err and "repeated texts" in run.err
    assert len(Task.load(spans).suggest(odd, count=9)["predictions"]) == 3


def test_several_labels_are_learned_and_two_tasks_compared(elmo, model, write, tmp_path):
    def rows(seed):
        return as_jsonl(
            {"text": f"The {a} {verb} a {b}", "labels": sorted({a, b} & {*NOUNS[:3]})}
            for a, verb, b in clauses(150, seed)
        )

    flags = [write("train.jsonl", rows(0)), "--task", "multilabel", *SMALL, "--json", "-o"]
    summary = elmo("fit", model, *flags, tmp_path / "good", "--epochs", 10).json
    assert summary["metric"] == "micro_f1" and summary["macro_f1"] > 90
    assert elmo("fit", model, *flags, tmp_path / "poor", "--epochs", 0.1).code == 0
    both, none = Task.load(tmp_path / "good").predict(["The dog sees a cat", "The bank sees a river"])
    assert (both["labels"], none["labels"], [*none["probabilities"]]) == (["cat", "dog"], [], ["bird", "cat", "dog"])

    test = write("test.jsonl", rows(1))
    result = elmo("eval", tmp_path / "good", test, "--against", tmp_path / "poor", "--json").json
    assert result["difference"] == pytest.approx(result["score"] - Task.load(tmp_path / "poor").evaluate(test)["score"])
    assert result["p_value"] < 0.01 < result["difference_interval"][0] < result["difference"]
    assert "p = 1.000" in elmo("eval", tmp_path / "good", test, "--against", tmp_path / "good").out
    assert elmo("predict", tmp_path / "good", test, "--out-format", "brat", "-o", tmp_path / "b").refused(
        "has no place"
    )


def test_a_number_is_learned_for_a_pair(elmo, write, tmp_path):
    rows = [
        (f"The {a} {verb}", f"The {a if n % 2 else b} rests", str(1000 + n % 2))
        for n, (a, verb, b) in enumerate(clauses(80, 0))
    ]
    path = write("pairs.csv", as_csv(rows, "sentence_A,sentence_B,similarity"))
    assert (
        elmo(
            "fit",
            "none",
            path,
            "--task",
            "regress",
            "--baseline",
            "-o",
            tmp_path / "t",
            "--epochs",
            8,
            *SMALL,
            "--json",
        ).json["rmse"]
        < 0.2
    )
    same, other = Task.load(tmp_path / "t").predict(
        [("The cat sees", "The cat rests"), ("The cat sees", "The dog rests")]
    )
    assert (same["value"], other["value"]) == pytest.approx((1001, 1000), abs=0.3)
    chosen = Task.load(tmp_path / "t").suggest([("The cat sees", "The cat rests"), "New words\tMore"], count=1)
    assert [(own["text_a"], own["text_b"]) for own in chosen["predictions"]] == [("New words", "More")]
    taught = Task.fit(
        "none", path, task="regress", baseline=True, out=tmp_path / "u", epochs=0.1, unlabelled=[("A cat", "A dog")]
    )
    assert taught.predict([("A cat", "A dog")])[0]["value"] == pytest.approx(1000.5, abs=1)


def test_sequences_get_their_values_from_a_table_by_id(elmo, write, tmp_path):
    chance = random.Random(0)
    sequences = ["".join(chance.sample("W" * (n % 6) + "ACDE" * 6, 24 + n % 6)) for n in range(70)]
    fasta = write("a.fasta", "".join(f">s{n} note\n{own}\n" for n, own in enumerate(sequences)))
    table = write("a.csv", "name,fitness\n" + "".join(f"s{n},{n % 6}\n" for n in reversed(range(1, 70))))
    run = elmo(
        "fit",
        "none",
        fasta,
        table,
        "--task",
        "regress",
        "--baseline",
        "-o",
        tmp_path / "t",
        "--epochs",
        10,
        *SMALL,
        "--json",
    )
    assert "examples with no label, left out: 1" in run.err and run.json["score"] > 80
    assert elmo("eval", tmp_path / "t", fasta, table, "--json").json["pearson"] > 80
    assert elmo("predict", tmp_path / "t", fasta, "--json").json["predictions"][5]["id"] == "s5"


def test_folds_are_scored_by_fits_that_never_saw_them(elmo, write, tmp_path):
    """Each text has a word of its own and a random label, so only a fit that has seen it can know it."""
    chance, letters = random.Random(0), "bcdfghjklm"
    path = write("a.csv", as_csv((f"say {a}{b}{a}{b}", chance.choice("xy")) for a in letters for b in letters[:6]))
    flags = ["none", path, "--task", "classify", "--baseline", "-o", tmp_path / "t", "--epochs", 8, *SMALL, "--json"]
    assert elmo("fit", *flags, "--folds", 61).refused("--folds 61 is too many for the 60 examples of", "a.csv")
    summary = elmo("fit", *flags, "--folds", 3).json
    assert len(summary["folds"]) == 3 and summary["score"] == pytest.approx(sum(summary["folds"]) / 3)
    assert (
        summary["interval"][0]
        < summary["score"]
        < summary["interval"][1]
        < 80
        < Task.load(tmp_path / "t").evaluate(path)["score"]
    )


def test_spacy_gets_entities_span_groups_categories_tags_and_trees(spans, write, tmp_path):
    import spacy

    nlp, small = (
        spacy.blank("en"),
        {"baseline": True, "hidden": 16, "depth": 1, "dropout": 0.05, "learning_rate": 0.01, "epochs": 12},
    )
    for kind, content in {
        "parse": treebank(40),
        "tag": as_conll(tagged(30)),
        "classify": as_csv(classified(60)),
    }.items():
        Task.fit("none", write(kind, content), task=kind, out=tmp_path / f"{kind}-task", **small)
        nlp.add_pipe("elmo", name=kind, config={"task": str(tmp_path / f"{kind}-task")})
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


def test_documents_of_many_sentences_are_known_again_as_training_and_dev_texts(model, write, tmp_path, caplog):
    def rows(seed):
        texts = ["\n".join(row["text"] for row in nested(12, 10 * seed + n)) for n in range(2)]
        return [{"text": text, "spans": [[0, 3, "X"]]} for text in texts]

    raw = [rows(2)[0]["text"] + "\nA new one came.", rows(3)[0]["text"]]
    task = Task.fit(model, rows(1), dev=rows(2), unlabelled=raw, task="spans", out=tmp_path / "t", epochs=0.2, hidden=4)
    assert task.fitted.settings.document_context  # which the students' examples need too
    assert "unlabelled sentences that are also dev examples, left out: 12" in caplog.text
    assert [
        own["text"] for own in task.suggest([*(row["text"] for row in rows(1)), "New."], count=3)["predictions"]
    ] == ["New."]
    assert task.predict_file(write("a.conll", as_conll(tagged(3))))["examples"] == 3
