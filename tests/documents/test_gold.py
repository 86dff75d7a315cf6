"""What nobody labelled, and what was only predicted, is not taken as the truth. Copies count once."""

import random

import pytest
from helpers.labelled import as_conll, as_csv, as_jsonl

from elmo_cli import ElmoError
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.files import open_source
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.datasets import read_gold
from elmo_cli.tasks.kind import Schema, kind_named

NAMES = ["Ife", "Bruno", "Keiko", "Salma", "Tariq"]


def gold(task, *paths, known=None, **layout):
    sources = [open_source(path, Layout(**layout)) for path in paths]
    return read_gold(kind_named(task), sources, schema=known and Schema(labels=known)).documents


def visit(number, done=True):
    name = NAMES[number % 5]
    return {"text": f"{name} came on day {number}.", "label": [[0, len(name), "PER"]] * done}


def weather(number):
    return {"text": f"It rained on day {number}.", "label": []}


def finished_rows(count):
    return [weather(n) if n % 4 == 1 else visit(n) for n in range(count)]


def test_true_empty_texts_among_the_others_are_kept(write):
    found = gold("spans", write("a.jsonl", as_jsonl(finished_rows(40))))
    assert [len(RANGES.of(document)) for document in found] == [1, 0, 1, 1] * 10


@pytest.mark.parametrize("order", ["first", "last", "shuffled"])
def test_a_half_finished_project_is_refused_with_both_readings(write, order):
    done, left = finished_rows(40), [visit(n, done=False) for n in range(40, 70)]
    rows = {"first": left + done, "last": done + left, "shuffled": random.Random(1).sample(done + left, 70)}[order]
    path = write("a.jsonl", as_jsonl(rows))
    with pytest.raises(ElmoError, match=r"(?s)nothing labelled.*--doubtful keep.*--doubtful skip"):
        gold("spans", path)
    assert len(gold("spans", path, doubtful="keep")) == 70
    assert len(gold("spans", path, doubtful="skip")) == 30


def test_unfinished_tags_and_unfinished_cells_are_refused_too(write):
    tagged = [([NAMES[n % 5], f"left{n}"], ["B-PER" if n < 20 else "O", "O"]) for n in range(40)]
    with pytest.raises(ElmoError, match="line 61: from here, 20 texts in a row"):
        gold("tag", write("a.conll", as_conll(tagged)))
    cells = [(f"text number {n}", ["red", "red|blue", "blue"][n % 3] * (n < 30)) for n in range(45)]
    with pytest.raises(ElmoError, match="line 32: from here, 15 texts in a row"):
        gold("multilabel", write("a.csv", as_csv(cells, "text,labels")))


def test_a_file_for_each_annotator_gives_each_text_once(write, caplog):
    files = [[visit(n, done=n // 12 == person) for n in range(24)] for person in (2, 0, 1)]
    files[0][3]["label"] = files[2][3]["label"] = [[6, 10, "ACT"]]
    found = gold("spans", *(write(f"{n}.jsonl", as_jsonl(rows)) for n, rows in enumerate(files)))
    assert [[d.text[r.start : r.end] for r in RANGES.of(d)] for d in found] == [
        ["came" if n == 3 else NAMES[n % 5]] for n in range(24)
    ]
    assert "labelled differently, given the labels that most agree on, or the first: 1 (first: line 4)" in caplog.text


def test_copies_are_settled_by_the_most_votes_or_by_the_median(write):
    rows = [("a b", "x"), ("c d", "x"), ("a  b", "y"), ("a b", "y"), ("c d", "y"), ("A b", "x")]
    found = gold("classify", write("a.csv", as_csv(rows)))
    assert [(" ".join(d.text.split()), LABEL.of(d)) for d in found] == [("a b", "y"), ("c d", "x"), ("A b", "x")]
    rows = [("a b", "1.5"), ("a b", "9"), ("a b", "2.5"), ("c d", "4")]
    assert [VALUE.of(d) for d in gold("regress", write("b.csv", as_csv(rows, "text,value")))] == [2.5, 4]


def test_a_sentence_may_recur_in_documents_but_a_document_counts_once(write):
    def article(name):
        return "-DOCSTART- O\n\n" + as_conll([(["Sport"], ["O"]), ([name, "won"], ["B-PER", "O"])])

    found = gold("tag", write("a.conll", article("Ife") + article("Bruno")), write("b.conll", article("Ife")))
    assert [document.text for document in found] == ["Sport", "Ife won", "Sport", "Bruno won"]


def test_documents_of_two_files_stay_apart(write):
    files = [write(f"{n}.conll", f"-DOCSTART- O\n\n{name} B-PER\nwon O\n") for n, name in enumerate(NAMES)]
    assert len({document.group for document in gold("tag", *files)}) == 5


def test_only_what_prodigy_accepted_is_read(write):
    answers = ["accept", "reject", "ignore"] + ["accept"] * 20
    rows = [visit(n, done=n < 4) | {"answer": answer} for n, answer in enumerate(answers)]
    assert [len(RANGES.of(d)) for d in gold("spans", write("a.jsonl", as_jsonl(rows)))] == [1, 1] + [0] * 19


@pytest.mark.parametrize("task", ["classify", "multilabel"])
@pytest.mark.parametrize(
    ("labels", "doubtful", "kept"),
    [
        ("x y #N/A null _ - NaN ? unlabeled", "auto", "x y"),
        ("+ - x", "auto", "+ - x"),
        (". ! ?", "auto", ". ! ?"),
        ("x -", "auto", "x -"),
        ("x y None", "auto", "x y None"),
        ("x y NA ?", "keep", "x y NA ?"),
        ("x y NA ?", "skip", "x y"),
        ("good Good GOOD good bad Am AM", "auto", "good good good good bad Am AM"),
    ],
)
def test_placeholders_are_left_out_and_spellings_joined(write, task, labels, doubtful, kept):
    path = write("a.csv", as_csv((f"text number {n}", label) for n, label in enumerate(labels.split())))
    assert [LABEL.of(d) or LABELS.of(d)[0] for d in gold(task, path, doubtful=doubtful)] == kept.split()


def test_na_has_two_readings_and_a_task_knows_its_own_spelling(write):
    path = write("a.csv", as_csv([("a b", "EUROPE"), ("c d", "asia"), ("e f", "NA")]))
    with pytest.raises(ElmoError, match=r"line 4: the label 'NA' could be a class.*--doubtful keep.*--doubtful skip"):
        gold("classify", path)
    assert [LABEL.of(d) for d in gold("classify", path, known=["Asia", "Europe", "NA"])] == ["Europe", "Asia", "NA"]


@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_a_class_is_the_same_however_its_number_was_saved(write, task):
    path = write("a.csv", as_csv([("a b", "1.0"), ("c d", "0.0"), ("e f", "2.50"), ("g h", "TRUE")]))
    found = gold(task, path, known=["0", "1", "2.5", "True"])
    assert [LABEL.of(d) or LABELS.of(d)[0] for d in found] == ["1", "0", "2.5", "True"]


def test_a_class_that_nobody_chose_is_no_label(write):
    rows = [{"text": f"text number {n}", "label": [["x", "y"][n % 2]] * (n < 4)} for n in range(30)]
    assert [LABEL.of(d) for d in gold("classify", write("a.jsonl", as_jsonl(rows)))] == ["x", "y", "x", "y"]


def test_bare_tags_mark_spans_of_one_kind(write):
    (found,) = gold("spans", write("a.conll", "a O\ndry B\ncough I\nand O\nfever B\n"))
    assert [(found.text[start:end], label) for start, end, label, _ in RANGES.of(found)] == [
        ("dry cough", "SPAN"),
        ("fever", "SPAN"),
    ]


def test_rows_with_one_item_each_add_up(write):
    rows = [("a b", "red"), ("c d", "red"), ("a b", "blue")]
    assert [LABELS.of(d) for d in gold("multilabel", write("a.csv", as_csv(rows)))] == [["red", "blue"], ["red"]]
    rows = [{"text": "Ife in Oslo", "spans": [span]} for span in ([7, 11, "LOC"], [0, 3, "PER"])]
    (found,) = gold("spans", write("b.jsonl", as_jsonl(rows)))
    assert [span.label for span in RANGES.of(found)] == ["PER", "LOC"]
    rows = [("Where?", "Ife is in Oslo", answer) for answer in ("", "Oslo", "in Oslo")]
    (found,) = gold("qa", write("c.csv", as_csv(rows, "question,context,answer")))
    assert [answer.text for answer in found.annotations["answers"]] == ["Oslo", "in Oslo"]


def test_texts_whose_labels_depend_on_another_column_are_refused(write):
    rows = [(f"meal number {n}", aspect, label) for n in range(15) for aspect, label in (("food", "x"), ("price", "y"))]
    with pytest.raises(ElmoError, match="14 others come again with other labels"):
        gold("classify", write("a.csv", as_csv(rows, "text,aspect,label")))


def test_a_partial_copy_yields_to_a_whole_one(write):
    copies = [(["Ife", "in", "Oslo"], ["B-PER", "O", last]) for last in ("-", "B-LOC")]
    assert [d.annotations["tags"][2] for d in gold("tag", write("a.conll", as_conll(copies)))] == ["B-LOC"]


def test_a_short_unfinished_end_is_refused_and_evenly_spread_negatives_are_not(write):
    done = write("a.csv", as_csv((f"text number {n}", "red|blue" if n % 2 else "red") for n in range(400)))
    with pytest.raises(ElmoError, match="12 texts in a row"):
        gold("multilabel", done, write("b.jsonl", as_jsonl({"text": f"more {n}", "label": []} for n in range(12))))
    sparse = write("c.csv", as_csv((f"text number {n}", "" if n % 5 else "red|blue") for n in range(100)))
    assert len(gold("multilabel", sparse)) == 100
    questions = [(f"Who is {n}?", "Ife is here", "Ife" * (n < 20)) for n in range(50)]
    with pytest.raises(ElmoError, match="30 texts in a row"):
        gold("qa", write("d.csv", as_csv(questions, "question,context,answer")))


def test_codes_keep_their_case_and_a_tables_answer_is_just_a_column(write):
    rows = [("a b", "reject", "AM7"), ("c d", "accept", "Am7"), ("e f", "accept", "Na"), ("g h", "accept", "??")]
    found = gold("classify", write("a.csv", as_csv(rows, "text,answer,label")))
    assert [LABEL.of(document) for document in found] == ["AM7", "Am7", "Na"]
    path = write("b.csv", as_csv([("a b", "True"), ("c d", "False")]))
    assert [LABEL.of(document) for document in gold("classify", path, known=["0", "1"])] == ["1", "0"]


def test_a_burst_of_sentences_without_names_is_not_unfinished_work(write):
    rows = [*map(visit, range(60)), *map(weather, range(25)), *map(visit, range(60, 90)), *map(weather, range(25, 45))]
    assert len(gold("spans", write("a.jsonl", as_jsonl(rows)))) == 135
    stories = [row | {"text": row["text"] + " And then it rained." * 30} for row in rows[54:69]]
    with pytest.raises(ElmoError, match="9 texts in a row"):
        gold("spans", write("b.jsonl", as_jsonl(stories)))


def test_yes_and_no_have_any_case_and_other_short_labels_are_named(write, caplog):
    labels = ["No", "No", "no", "Yes", "Yes", "YES", "HR", "HR", "hr"]
    found = gold("classify", write("a.csv", as_csv((f"text {'a' * n}", label) for n, label in enumerate(labels))))
    assert [LABEL.of(document) for document in found] == [*["No"] * 3, *["Yes"] * 3, "HR", "HR", "hr"]
    assert "'hr', kept apart from 'HR'" in caplog.text


ANSWERS = [(f"The parcel came {n} days late", ["Billing", "Staff"][n % 2]) for n in range(40)]


def test_a_column_with_a_familiar_name_and_few_values_is_not_the_text(write):
    rows = [(["Video", "Photo"][n // 3 % 2], *row) for n, row in enumerate(ANSWERS)]
    found = gold("classify", write("a.csv", as_csv(rows, "Content,Post,Label")))
    assert [(document.text, LABEL.of(document)) for document in found] == ANSWERS


def test_a_named_text_that_many_people_labelled_is_not_joined_with_their_reasons(write):
    rows = [(*row, f"I think so because of {n} and {row[0]}") for row in ANSWERS[:10] for n in range(5)]
    found = gold("classify", write("a.csv", as_csv(rows, "sentence,label,reason")))
    assert [(document.text, LABEL.of(document)) for document in found] == ANSWERS[:10]


def test_a_title_above_a_table_that_starts_in_the_second_column(write):
    content = ",Survey 2024,\n,,\n" + as_csv((("", *row) for row in ANSWERS), ",Feedback,Label")
    assert [(document.text, LABEL.of(document)) for document in gold("classify", write("a.csv", content))] == ANSWERS
