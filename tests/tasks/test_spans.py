"""Spans that nest, or that end inside a word, in documents of any length."""

from helpers.labelled import as_conll, nested, tagged

from elmo_cli import Task


def spans_in(record):
    return [(span["text"], span["label"]) for span in record["spans"]]


def test_nested_spans_and_parts_of_words_are_found_all_through_a_long_document(spans):
    short, long, blank = Task.load(spans).predict(["The cat sees two dogs.", "The bird likes two rivers.\n" * 30, " "])
    assert spans_in(short) == [("The cat", "WHO"), ("two dogs", "ALL"), ("dog", "KIND")] and blank["spans"] == []
    assert spans_in(long) == [("The bird", "WHO"), ("two rivers", "ALL"), ("river", "KIND")] * 30
    assert long["spans"][-1]["start"] == 29 * 27 + 19


def test_documents_of_many_sentences_are_known_again_as_training_and_dev_texts(model, write, tmp_path, caplog):
    def rows(seed):
        texts = ["\n".join(row["text"] for row in nested(12, 10 * seed + n)) for n in range(2)]
        return [{"text": text, "spans": [[0, 3, "X"]]} for text in texts]

    raw = [rows(2)[0]["text"] + "\nA new one came.", rows(3)[0]["text"]]
    task = Task.fit(model, rows(1), dev=rows(2), unlabelled=raw, task="spans", out=tmp_path / "t", epochs=0.2, hidden=4)
    assert task.fitted.settings.document_context  # which the students' examples need too
    assert "unlabelled sentences that are also dev examples, left out: 12" in caplog.text
    assert [
        row["text"] for row in task.suggest([*(row["text"] for row in rows(1)), "New."], count=3)["predictions"]
    ] == ["New."]
    assert task.predict_file(write("a.conll", as_conll(tagged(3))))["examples"] == 3
