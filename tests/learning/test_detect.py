"""The task is told from the labels, or asked for where they could be read in two ways."""

import openpyxl
import pytest
from helpers import labelled
from helpers.labelled import as_conll, as_jsonl
from helpers.treebank import treebank

from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.learning.detect import task_of

TEXTS = [f"The {a} {verb} a {b} on day {n}" for n, (a, verb, b) in enumerate(labelled.clauses(60, 0))]


def table(labels, header="text,label", mark=","):
    """The labels recur in turn."""
    rows = (f'{text}{mark}"{labels[n % len(labels)]}"' for n, text in enumerate(TEXTS))
    return "\n".join([header, *rows]) + "\n"


def columns(header, *cells):
    rows = (",".join([text, *(str(column[n % len(column)]) for column in cells)]) for n, text in enumerate(TEXTS))
    return "\n".join([header, *rows]) + "\n"


PRICES = [n * 37 % 101 * 10 for n in range(60)]
GAPS = ["a", "", "", "b", ""]
THEMES = ["Problem with the bill", "Late or missing delivery", "", "", "Staff were not helpful"]
PLAIN = {
    "words": ("a.csv", table(["good", "bad", "neither"]), "classify"),
    "mostly unlabelled": ("a.csv", table([""] * 50 + ["good", "bad"] * 5), "classify"),
    "a letter for each word": ("a.csv", table(["positive", "negative", "none"]), "classify"),
    "a tag for each residue": ("a.csv", "sequence,label\n" + f"{'MKVLA' * 5},{'HHECC' * 5}\n" * 4, "tag"),
    "0, 1 and unsure": ("a.csv", table([0, 1, 0, 1, "unsure"]), "classify"),
    "long names of classes": ("a.csv", columns("feedback,day,theme", range(1000, 1060), THEMES), "classify"),
    "0 and 1": ("a.csv", table([0, 1]), "classify"),
    "numbered classes": ("a.csv", table([1, 2, 3, 4], "text,Class Index"), "classify"),
    "codes": ("a.csv", table([f"{letter}{n}" for letter in "ABCDEF" for n in range(40, 45)]), "classify"),
    "a comma in a name": ("a.csv", table(["Food, drink", "Sport"]), "classify"),
    "a year beside": ("a.csv", columns("text,year,label", range(1990, 2020), ["a", "b"]), "classify"),
    "one-hot": ("a.csv", columns("text,a,b,c", [1, 0, 0], [0, 1, 0], [0, 0, 1]), "classify"),
    "multi-hot": ("a.csv", columns("text,a,b,c", [1, 0, 1], [0, 1, 1], [0, 0, 1, 1]), "multilabel"),
    "flags without zeros": ("a.csv", columns("text,a,b", [1, 0, 1], [1, 1, "", ""]), "multilabel"),
    "separated": ("a.csv", table(["joy", "joy;fear", "fear"]), "multilabel"),
    "lists": (
        "a.jsonl",
        as_jsonl({"text": t, "labels": ["a", "b"][n % 3 :]} for n, t in enumerate(TEXTS)),
        "multilabel",
    ),
    "fractions": ("a.csv", table([n / 7 for n in range(30)]), "regress"),
    "prices and a note": ("a.csv", columns("text,price,note", PRICES, ["checked"]), "regress"),
    "scores that recur": ("a.csv", table([n / 4 for n in range(15)], "text,mean_score"), "regress"),
    "prices": ("a.csv", table(PRICES, "text,price"), "regress"),
    "a unit, for regress to refuse": ("a.csv", table([f"{n} kg" for n in PRICES]), "regress"),
    "decimal commas": ("a.csv", table([f"{n},5" for n in range(60)], "text;value", ";"), "regress"),
    "unclear thousands": ("a.csv", table([350, 700, *(f"1.{n:03}" for n in PRICES)], "text;value", ";"), "regress"),
    "codes with a point": ("a.csv", table([f"{250 + n * 1.1:.1f}" for n in range(14)], "text,code"), "classify"),
    "an analyst's names": (
        "a.csv",
        columns("What they said,Ticket,Theme", [f"T{n}" for n in range(60)], ["Sport", "World"]),
        "classify",
    ),
    "a few notes beside": ("a.csv", columns("text,label,note", ["a", "b"], ["", "", "hm", "", "ask"]), "classify"),
    "pairs": ("a.csv", labelled.as_csv(labelled.paired(20), "premise,hypothesis,label"), "pair"),
    "a few hypotheses": ("a.csv", columns("premise,hypothesis,label", THEMES[:2], "abc"), "pair"),
    "a survey": ("a.csv", columns("Comment,Question,Theme", THEMES[:2], "abc"), "classify"),
    "one-hot beside a prompt": ("a.csv", columns("text,prompt,a,b", THEMES[:2], [1, 0, 0], [0, 1, 1]), "classify"),
    "lists that seldom have two": ("a.csv", table([*["[1, 0]", "[0, 1]"] * 29, "[1, 1]"]), "multilabel"),
    "a few remarks": ("a.csv", columns("text,category,remark", "ab", [*"uvwxyz", *[""] * 54]), "classify"),
    "CoNLL": ("a.txt", as_conll(labelled.tagged(20)), "tag"),
    "CoNLL with a bad line": ("a.conll", "The\n" + as_conll(labelled.tagged(20)), "tag"),
    "lists of tags": ("a.jsonl", as_jsonl({"tokens": w, "ner_tags": t} for w, t in labelled.tagged(20)), "tag"),
    "spans": ("a.jsonl", as_jsonl([{"text": "Nothing.", "label": []}, *labelled.nested(20)]), "spans"),
    "trees": ("a.conllu", treebank(5), "parse"),
    "roles": ("a.conll", labelled.roles(10), "srl"),
    "questions": ("a.jsonl", as_jsonl(labelled.questions(3)), "qa"),
    "clusters": ("a.jsonl", as_jsonl(labelled.documents(3)), "coref"),
}
UNCLEAR = {
    "ratings": (table([1, 2, 3, 4, 5]), "5 numbers from 1 to 5.*--task regress.*--task classify"),
    "parts that recur": (table(["a,x", "a,y", "b,x"]), "--task classify.*--task multilabel"),
    "half stars": (table(["3", "3,5", "5"], "text;label", ";"), "'3,5'.*--task regress.*--task multilabel"),
    "two columns": (columns("text,shop,score", ["north", "south"], PRICES), "'shop' or 'score'.*--label"),
    "many numbered classes": (table(range(40)), "40 numbers from 0 to 39.*--task regress.*--task classify"),
    "no pair": (columns("comment,region,theme", ["north", "south"], ["a", "b", "c"]), "not clear.*--label"),
    "a full column beside one with gaps": (columns("text,category,theme", ["x", "y"], GAPS), "'theme' or 'category'"),
    "ratings beside one with gaps": (columns("text,stars,theme", [1, 2, 5], GAPS), "'theme' or 'stars'"),
    "flags beside one with gaps": (columns("text,open,paid,theme", [0, 1], [1, 1, 0], GAPS), "'theme' or in those"),
    "a full flag beside one with gaps": (
        columns("text,paid,angry", [0, 1], [1, "", 0, ""]),
        "'angry'.*'paid'.*--label",
    ),
    "remarks in most rows": (
        columns("Feedback,Theme,Comment", "abc", [f"ask Jo {n}" * bool(n % 4) for n in range(60)]),
        "which column has the text.*--text-column",
    ),
    "a few gaps": (columns("text,category,theme", ["x", "y"], ["a", "b", "c", ""]), "'theme' or 'category'"),
    "gaps in both": (columns("text,category,theme", [*"xyxyxy", ""], GAPS), "'theme' or 'category'"),
    "long names with gaps": (columns("text,category,theme", ["x", "y"], THEMES), "'theme' or 'category'"),
    "long names beside short": (columns("feedback,region,theme", ["N", "S"], THEMES[:2]), "not clear.*--label"),
    "a legend": (columns("text,theme,category", GAPS, ["a", "b", *[""] * 58]), "'theme' or 'category'"),
    "an amount beside two columns": (columns("text,shop,theme,total", "NS", "abc", PRICES), "'shop' or 'total'"),
    "one slip": (table([*"ab" * 29, "a", "a, b"]), "'a, b'.*--task classify.*--task multilabel"),
    "codes with a point": (table([f"{a}.{b}" for a in "1234" for b in "123"]), "12 numbers.*--task classify"),
    "words among numbers": (table([*PRICES[:5], "skip"]), "'skip'.*--task regress.*--task classify"),
    "a codebook": (table([f"theme {a}{b}" for a in "abcdef" for b in "abcdefghij"]), "codebook"),
    "no labels": (table([""]), "--label"),
}


@pytest.mark.parametrize("case", PLAIN)
def test_the_labels_tell_the_task(write, case):
    name, content, task = PLAIN[case]
    assert task_of([write(name, content)], Layout(), None) == task


@pytest.mark.parametrize("case", UNCLEAR)
def test_two_readings_are_both_named(write, case):
    content, message = UNCLEAR[case]
    with pytest.raises(ElmoError, match=f"(?s){message}"):
        task_of([write("a.csv", content)], Layout(), None)


def test_the_label_flag_chooses_the_column_and_so_the_task(write):
    path = write("a.csv", UNCLEAR["two columns"][0])
    assert [task_of([path], Layout(label=name), None) for name in ("shop", "score")] == ["classify", "regress"]
    assert task_of([write("a.conllu", treebank(5))], Layout(label="upos"), None) == "tag"


def test_raw_text_in_the_place_of_labels_is_named(corpus):
    with pytest.raises(ElmoError, match="--corpus"):
        task_of([corpus], Layout(), None)


def test_labels_typed_in_a_workbooks_next_free_column_are_not_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for row in [["text", "region"], *([text, "NS"[n % 2], GAPS[n % 5] or None] for n, text in enumerate(TEXTS))]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(ElmoError, match="--label"):
        task_of([path], Layout(), None)
    assert task_of([path], Layout(label="3"), None) == "classify"
