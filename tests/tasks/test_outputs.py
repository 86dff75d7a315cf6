"""Predictions line up with their inputs, keep their other columns, and can be read back."""

import csv
import json
import shutil
from pathlib import Path

import datasets
import pandas
import polars
import pytest
from helpers import labelled
from helpers.reading import as_tuples, examples_in

from elmo_cli import Elmo, ElmoError, Task
from elmo_cli.model.folder import save_model

RECORD = Path(__file__).parents[1] / "samples/0.1.0"


def task(name):
    return Task.load(RECORD / "tasks" / name)


def rows_of(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize("name", ["tag", "classify", "pair", "srl", "qa", "coref"])
def test_every_row_comes_out_with_its_other_columns(write, tmp_path, name, suffix):
    texts = {"pair": "text_a,text_b", "qa": "question,context"}.get(name, "text")
    filled, empty = ",".join(["The cat rests."] * (texts.count(",") + 1)), "," * texts.count(",")
    path = write("a.csv", f"note,{texts},ID,confidence\nn1,{filled},7,x\n,{empty},,\nn3,{filled},9,y\n")
    out = tmp_path / f"out{suffix}"
    assert task(name).predict_file(path, out)["examples"] == 3
    rows = rows_of(out) if suffix == ".csv" else list(map(json.loads, out.read_text().splitlines()))
    assert [(row["ID"] or "", row["note"] or "") for row in rows] == [("7", "n1"), ("", ""), ("9", "n3")]
    assert rows[2]["input_confidence" if name in ("classify", "pair", "qa") else "confidence"] == "y"


@pytest.mark.parametrize("name", ["tag", "classify", "pair", "srl", "qa", "coref"])
def test_a_table_of_predictions_reads_back_as_json_lines_do(tmp_path, name):
    (path,) = (RECORD / "inputs").glob(f"{name}.*")
    for suffix in (".jsonl", ".csv"):
        task(name).predict_file(path, tmp_path / f"out{suffix}")
    table, lines = (examples_in(name, tmp_path / f"out{suffix}", doubtful="keep") for suffix in (".csv", ".jsonl"))
    assert as_tuples(table) == as_tuples(lines)


def test_words_in_rows_come_out_in_rows(write, tmp_path):
    path = write("a.csv", "sentence_id,word,pos\ns1,The,DT\ns1,cat,NN\ns2,=A1,X\n")
    task("tag").predict_file(path, tmp_path / "out.csv")
    found = [(row["sentence_id"], row["word"], row["pos"]) for row in rows_of(tmp_path / "out.csv")]
    assert found == [("s1", "The", "DT"), ("s1", "cat", "NN"), ("s2", " =A1", "X")]


@pytest.mark.parametrize("out", ["out.tsv", "out.csv"])
@pytest.mark.parametrize("name", ["tag", "classify"])
def test_no_cell_is_a_formula(write, tmp_path, name, out):
    row = {"words": ["=1+1", "@home", "-x", "+y", "="], "=SUM(A1)": "@cell"}
    task(name).predict_file(write("a.jsonl", json.dumps(row)), tmp_path / out)
    with (tmp_path / out).open(newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter="," if "csv" in out else "\t") for cell in row]
    assert any("=1+1" in cell for cell in cells) and not any(cell.startswith(tuple("=@+-")) for cell in cells)


def test_coreference_keeps_the_names_and_parts_that_its_scorer_pairs_documents_by(write, tmp_path):
    marks = ["#begin document (bc/a_1); part 003", "#begin document (bc/b); part 000"]
    parts = ("bc/a_1 3 0 It -\nbc/a_1 3 1 is -", "bc/b 0 0 We -\nbc/b 0 1 go -")
    text = "".join(f"{mark}\n{rows}\n\n#end document\n" for mark, rows in zip(marks, parts, strict=True))
    task("coref").predict_file(write("a.conll", text), tmp_path / "out.conll")
    lines = (tmp_path / "out.conll").read_text().splitlines()
    assert lines[::5] == marks and lines[1].split("\t")[:4] == ["bc/a_1", "3", "0", "It"]


def test_roles_are_written_as_their_scorer_takes_them(write, tmp_path):
    task("srl").predict_file(write("a.conll", "cats - (A0*)\nsaw see (V*)\n"), tmp_path / "out.props")
    rows = [line.split("\t") for line in (tmp_path / "out.props").read_text().splitlines()]
    assert rows[0][0] == "-" and rows[1:] == [["see", "(V*)"], [""]]


@pytest.mark.parametrize("make", [dict, pandas.DataFrame, polars.DataFrame, datasets.Dataset.from_dict])
def test_a_table_in_memory_is_predicted_by_its_text_column(make):
    found = task("classify").predict(make({"row": [4, 5], "text": ["The cat rests.", None]}))
    assert found[0] == task("classify").predict(["The cat rests."])[0] | {"row": 4}
    assert (found[1]["row"], found[1]["label"]) == (5, None)


def test_class_numbers_in_a_data_set_are_read_as_their_names(model, tmp_path):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"]))
    rows = datasets.Dataset.from_dict({"text": [f"cat {n}" for n in range(8)], "label": [0, 1] * 4}, features)
    fitted = Task.fit(model, rows, task="classify", out=tmp_path / "task", epochs=1)
    assert list(fitted.predict(["cat"])[0]["probabilities"]) == ["no", "yes"]


def test_a_task_knows_its_model(tmp_path):
    rows = [{"words": words, "tags": tags} for words, tags in labelled.tagged(9)]
    Task.fit(RECORD / "models/zero", rows, task="tag", out=tmp_path / "task", epochs=1)
    other = Elmo.load(RECORD / "models/zero").model
    next(other.network.parameters()).data += 1
    shutil.rmtree(tmp_path / "task/model")

    save_model(tmp_path / "task/model", other)
    with pytest.raises(ElmoError, match="not the model that this task was fitted on"):
        Task.load(tmp_path / "task")


def test_a_mix_splits_text_as_its_task_does_unless_told_otherwise():
    tagger, elmo = task("tag"), Elmo.load(RECORD / "tasks/tag/model")
    assert len(elmo.embed(["A cat, too!"], mix=tagger)[0]) == len(tagger.predict(["A cat, too!"])[0]["words"]) == 5
    assert (
        len(elmo.embed(["A cat, too!"], mix=tagger, split="whitespace")[0]) == len(elmo.embed(["A cat, too!"])[0]) == 3
    )
