"""A table comes out of `predict` as it went in, by the reading of Python's own csv module, and elmo reads it again."""

import csv
import io
import json
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from elmo_cli import ElmoError, Task
from elmo_cli.documents.annotations.answers import ANSWERS, Answer
from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.marks import decisions_of
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import guarded
from elmo_cli.documents.document import PREDICTED, Document, Range
from elmo_cli.documents.files import open_source, read_documents, table_in
from elmo_cli.documents.formats.base import TaskInfo
from elmo_cli.documents.outputs import Output, writer_for
from elmo_cli.documents.source import Columns, Layout

PARTS = [
    *" \t,;|\"'\n#\\\xa0\u2028",
    "\r\n",
    "\r",
    "cat",
    "Oslo",
    "007",
    "1.10",
    "NA",
    "e\u0301",
    "北",
    "[1]",
    "=",
    "-",
    "@",
]
NAMES = ["", "ID", "note", "note", " padded ", "column_2", "a,b", "Größe", "probabilities"]


@cache
def task(name):
    return Task.load(Path(__file__).parents[1] / "samples/task-2/tasks" / name)


def save(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def load(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t"))


def as_safe(cell):
    """The one change that is allowed: a space before a formula."""
    return " " * cell.lstrip('"\t\r').startswith(tuple("=+-@")) * bool(cell.strip("-")) + cell


def any_table(chance, texts):
    def cell():
        return "".join(chance.choices(PARTS, k=chance.choice([0, 1, 2, 6]))).replace("-007", "").replace("-1", "")

    names = [*texts, "kept", *chance.sample(NAMES, chance.randint(0, 4))]
    chance.shuffle(names)
    names.append("last")
    rows = [[f"{cell()}The cat rests{cell()}" if name in texts else cell() for name in names] for _ in range(8)]
    return [names, *rows]


@pytest.mark.parametrize("name", ["classify", "pair", "multilabel", "regress", "tag", "spans", "qa"])
def test_any_table_survives_cell_for_cell(tmp_path, name):
    for seed in range(12):
        chance = random.Random(f"{name} {seed}")
        texts = {"pair": ["premise", "hypothesis"], "qa": ["question", "context"]}.get(name)
        texts = texts or chance.choice([["text"], ["Text"], ["review"], ["title", "body"]])
        rows, delimiter = any_table(chance, texts[: 1 if name == "tag" else 2]), chance.choice(",;\t")
        path, out = save(tmp_path / "in.csv", rows, delimiter), tmp_path / f"{seed}{chance.choice(['.csv', '.tsv'])}"
        task(name).predict_file(path, out, text_column=[text for text in texts if text in rows[0]])
        written = load(out)
        assert [row[: len(rows[0])] for row in written] == [list(map(as_safe, row)) for row in rows], seed
        again = open_source(out, Layout(header=True))
        table = table_in(again, Wanted())
        assert [list(row.values()) for _, row in table.rows] == written[1:] and again.format == "csv"


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize("name", ["classify", "multilabel", "regress", "tag", "spans", "srl", "coref"])
def test_elmo_reads_the_tables_that_it_writes(tmp_path, name, suffix):
    texts = [
        f"{start}The cat,\tthe dog\r\nand\t{n} birds rest." for n, start in enumerate(["@", "", "-", '"', "# "] * 2)
    ]
    path = save(tmp_path / "a.csv", [("id", "sentence"), *enumerate(texts)])
    wanted, found = (
        task(name).fitted.wanted._replace(labelled=True, training_columns=Columns([1], None, ["id", "sentence"], 2)),
        [],
    )
    for out in (tmp_path / f"b{suffix}", tmp_path / "b.jsonl"):
        task(name).predict_file(path, out)
        documents = list(read_documents(open_source(out), wanted)[0])
        assert [document.text.strip() for document in documents] == texts
        found.append([decisions_of(document, wanted.annotation) for document in documents])
    assert found[0] == found[1]


def test_a_single_column_of_odd_texts_survives(tmp_path):
    rows = [["text"], ["[1]"], ["{}"], ["text"], *([f"The cat;\t{n} rest"] for n in range(9))]
    task("tag").predict_file(save(tmp_path / "a.csv", rows), tmp_path / "b.csv")
    assert [row[:1] for row in load(tmp_path / "b.csv")] == rows


def test_tagged_raw_text_is_a_word_and_its_tag_on_each_line(write, tmp_path):
    task("tag").predict_file(write("a.txt", "The cat\n"), tmp_path / "a.tsv")
    assert [row[0] for row in load(tmp_path / "a.tsv") if len(row) == 2] == ["The", "cat"]


def predicted(path, out, annotation, change, **layout):
    """Writes each document with the prediction that `change` gives it."""
    wanted = Wanted(annotation, 1 + (annotation == ANSWERS))
    documents = read_documents(open_source(path, Layout(**layout)), wanted)[0]
    writer_for(Output(out), TaskInfo(wanted)).deliver(map(change, documents))
    header, *rows = load(out)
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.parametrize("start", ["@", "- ", "=", " @", ""])
def test_offsets_index_the_cell_as_written(tmp_path, start):
    text, at = f"{start}Ulla rows", len(start)
    path = save(tmp_path / "a.csv", [("start", "text", "gold"), (7, text, json.dumps([[at + 5, at + 9, "ACT"]]))])
    (row,) = predicted(
        path, tmp_path / "b.csv", RANGES, lambda d: replace(d, annotations={"ranges": [Range(at, at + 4, "PER")]})
    )
    (span,), (gold,) = json.loads(row["spans"]), json.loads(row["gold"])
    assert (row["text"][span["start"] : span["end"]], row["text"][gold[0] : gold[1]]) == ("Ulla", "rows")
    (read,) = read_documents(open_source(tmp_path / "b.csv"), Wanted(RANGES, 1, True))[0]
    assert [read.text[start:end] for start, end, *_ in RANGES.of(read)] == ["Ulla"] and row["start"] == "7"

    path = save(tmp_path / "c.csv", [("question", "context"), ("Who?", text)])
    answered = {"annotations": {"answers": [Answer("Ulla", at)]}, "confidences": [1.0]}
    (row,) = predicted(path, tmp_path / "d.csv", ANSWERS, lambda d: replace(d, **answered))
    assert row["context"][int(row["start"]) : int(row["end"])] == "Ulla"
    assert json.loads(row["answers"])["answer_start"] == [int(row["start"])]

    task("tag").predict_file(tmp_path / "a.csv", tmp_path / "e.csv", text_column="text")
    row = dict(zip(*load(tmp_path / "e.csv"), strict=True))
    assert [row["text"][a:b] for a, b in json.loads(row["offsets"])] == json.loads(row["words"])


def test_numbers_stay_numbers_and_formulas_become_text():
    numbers = ["-1,234.50", "-5%", "+3", "-1.234,5", "-2E-05", "-.5", "-$5", "-1 200 €", "-", "+"]
    formulas = ["-1+2", "-A1", "=1", "@x", "+1-555-0100", "\t=1", "-2+3+cmd|' /C calc'!A0", "-1e", '"=1', "-5!A1"]
    assert [guarded(cell) for cell in numbers + formulas] == numbers + [f" {cell}" for cell in formulas]


@pytest.mark.parametrize("annotation", [LABEL, RANGES])
def test_joined_columns_come_back_apart_and_are_joined_again(tmp_path, annotation):
    path = save(tmp_path / "a.csv", [("title", "label", "text"), ("@Ulla", "x", "- rows home")])
    change = (
        {"annotations": {"label": "y"}}
        if annotation == LABEL
        else {"annotations": {"ranges": [Range(1, 5, "PER")]}, "fields": {"label": "x", PREDICTED: "elmo"}}
    )
    (row,) = predicted(path, tmp_path / "b.csv", annotation, lambda d: replace(d, **change), text=("title", "text"))
    names = ["title", "input_label", "text"] if annotation == LABEL else ["title", "label", "input_text"]
    assert list(row.items())[:3] == list(zip(names, [" @Ulla", "x", " - rows home"], strict=True))
    usual = read_documents(open_source(path, Layout(text=("title", "text"))), Wanted(annotation))[1]
    (read,) = read_documents(open_source(tmp_path / "b.csv"), Wanted(annotation, 1, True, usual))[0]
    assert read.text.strip() == "@Ulla - rows home"


def test_a_key_that_comes_late_has_its_column(write, tmp_path):
    path = write("a.jsonl", '{"id": 1, "text": "a"}\n' * 5001 + '{"id": 2, "late": "x", "text": "b"}\n')
    rows = predicted(path, tmp_path / "a.csv", LABEL, lambda document: replace(document, annotations={"label": "y"}))
    assert list(rows[-1].items())[:4] == [("id", "2"), ("late", "x"), ("text", "b"), ("label", "y")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_a_row_for_each_word_survives(tmp_path, suffix):
    rows = [
        ["n", "Token", "pos", "x"],
        ["1", "The ", "DT", "_"],
        ["2", '"', " Q", "_"],
        [""] * 4,
        ["1", "cat", "NN", "_"],
    ]
    task("tag").predict_file(save(tmp_path / "a.csv", rows), out := tmp_path / f"b{suffix}")
    assert [row[:4] for row in load(out)] == rows
    read = read_documents(open_source(out), Wanted(TAGS, 1, True))[0]
    assert [document.words for document in read] == [("The", '"'), ("cat",)]


class Terminal(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("format", ["csv", "tsv", "conll", "conllu", "json"])
def test_a_terminal_gets_no_escape_and_a_pipe_gets_the_text(format):
    document = Document("a\x1b[2J\x9b", ("a\x1b[2J\x9b",), confidences=[1.0], annotations={"tags": ["O"]})
    for stream in (terminal := Terminal(), pipe := io.BytesIO()):
        writer_for(Output(stream, format), TaskInfo(Wanted(TAGS))).deliver([document])
    assert b"[2J" in terminal.getvalue() and not {"\x1b", "\x9b"} & {*terminal.getvalue().decode()}
    assert (b"\x1b" in pipe.getvalue()) == (format != "json")


def test_a_terminal_gets_no_binary_format():
    with pytest.raises(ElmoError, match="--out"):
        writer_for(Output(Terminal(), "spacy"), TaskInfo(Wanted(RANGES))).deliver([])
