"""The API gives what the commands give, on files and on data in memory."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import Dataset
from helpers.commands import TINY
from helpers.labelled import as_csv, classified

from elmo_cli import Elmo, ElmoError, Task, api

SETTINGS = {"width": 24, "batch_size": 8, "window": 12, "steps": np.int64(4)}
QUICK = {"task": "classify", "head": "linear", "epochs": 2}
TABLES = {
    "dicts": list,
    "generator": iter,
    "columns": lambda rows: {key: [row[key] for row in rows] for key in rows[0]},
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "dataset": Dataset.from_list,
}
ROWS = [{"text": text, "label": label} for text, label in classified(40)]


class Recorder(api.Progress):
    def __init__(self):
        self.fractions, self.lines = [], []

    def update(self, text, fraction=None):
        self.fractions.append(fraction)

    def say(self, text):
        self.lines.append(text)


@pytest.fixture(scope="module")
def task(model, tmp_path_factory):
    (table := tmp_path_factory.mktemp("api") / "table.csv").write_text(as_csv(classified(40)))
    return Task.fit(model, table, out=table.with_name("task"), **QUICK)


def test_training_on_strings_gives_the_commands_model(elmo, corpus, tmp_path, capsys):
    printed = elmo("train", corpus, "-o", tmp_path / "command", "--steps", 4, *TINY, "--json").json
    expected = Elmo.load(tmp_path / "command").embed(["The cat rests"])[0]
    with corpus.open() as lines:  # a stream whose lines keep their ends
        for name, source in {"paths": [str(corpus)], "list": corpus.read_text().splitlines(), "file": lines}.items():
            trained = Elmo.train(source, tmp_path / name, progress=(heard := Recorder()), **SETTINGS)
            np.testing.assert_array_equal(trained.embed(["The cat rests"])[0], expected)
            assert trained.summary["valid_loss"] == printed["valid_loss"] and trained.folder == tmp_path / name
            assert heard.fractions[-1] == 1 and heard.lines[0].startswith("Plan: ")
    assert capsys.readouterr() == ("", "")


def test_evaluate_gives_what_the_command_prints(elmo, model, corpus):
    printed, loaded = elmo("eval", model, corpus, "--context", "line", "--json").json, Elmo.load(model)
    assert loaded.evaluate(corpus, context="line") == printed
    assert loaded.evaluate(pd.Series(corpus.read_text().splitlines()), context="line") == printed


def test_a_long_stream_is_read_whole_and_its_format_is_never_guessed(model):
    lines = (f'{{"text": "cat", "n": {n}}}' for n in range(1200))
    scores = Elmo.load(model).evaluate(lines)
    assert (scores["lines"], scores["words"]) == (1200, 4800)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ([], "corpus is empty"),
        (["", " "], "corpus has no words"),
        (["a cat", None], "Item 1 of corpus"),
        (["a cat", "\ud800"], "Item 1 of corpus"),
        (["gone.txt", "data/lost"], "'gone.txt' does not exist"),
        ([__file__, "gone.txt"], "no file 'gone.txt'"),
        (pd.DataFrame(ROWS), "corpus is a table"),
    ],
)
def test_a_corpus_that_is_not_clearly_paths_or_text_is_refused(tmp_path, text, message):
    with pytest.raises(ElmoError, match=message):
        api.tokenize(text, tmp_path / "data")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_rows_in_memory_fit_the_same_task_as_their_file(model, task, tmp_path, make):
    fitted, texts = Task.fit(Elmo.load(model), make(ROWS), out=tmp_path / "task", **QUICK), ["The cat sees a dog"]
    assert fitted.mix == task.mix and fitted.predict(texts) == task.predict(texts)
    assert fitted.evaluate(make(ROWS)) == task.evaluate(task.folder.with_name("table.csv"))


@pytest.mark.parametrize("name", TABLES)
def test_a_tables_column_names_are_never_taken_for_its_text(model, task, name):
    for call in (Elmo.load(model).embed, task.predict):
        try:
            assert len(call(TABLES[name](ROWS))) == len(ROWS)
        except ElmoError:
            continue


def test_the_other_commands_print_what_the_api_returns(elmo, model, task, write, tmp_path):
    loaded, text = api.load(model), write("text.txt", "The cat rests\nThe dog sees a cat\n")
    assert isinstance(api.load(task.folder), Task)
    assert loaded.sample("The", lines=2) == elmo("sample", model, "--prompt", "The", "-n", 2, "--json").json
    assert loaded.neighbors(text, "a [cat]", top=1) == elmo("neighbors", model, text, "a [cat]", "-k1", "--json").json
    assert api.tokenize(text, tmp_path / "a") == elmo("tokenize", text, "-o", tmp_path / "b", "--json").json
    assert loaded.embed_file(text, tmp_path / "x.npy", layers=[1], mix=None)["words"] == 8
    in_memory = np.concatenate(loaded.embed(text.read_text().splitlines(), layers=1))
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), in_memory)
    with (tmp_path / "unbuffered").open("wb", buffering=0) as raw:  # as stdout is under python -u
        task.predict_file(text, raw)
    task.predict_file(text, stream := io.BytesIO())
    assert (
        stream.getvalue() == (tmp_path / "unbuffered").read_bytes() == elmo("predict", task.folder, text).out.encode()
    )
    assert task.predict_file(text)["predictions"] == list(map(json.loads, stream.getvalue().splitlines()))


def test_an_output_never_replaces_the_loaded_folders_files(model, task, corpus):
    with pytest.raises(ElmoError, match="input"):
        Elmo.load(model).evaluate(corpus, per_line=model / "metrics.jsonl", overwrite=True)
    with pytest.raises(ElmoError, match="input"):
        task.predict_file(corpus, task.folder / "metrics.jsonl", overwrite=True)


def test_progress_is_shown_unasked_in_a_notebook_but_not_in_a_log(model, task, tmp_path, capsys, monkeypatch):
    Task.fit(model, ROWS, out=tmp_path / "log", **QUICK)
    assert "Plan: " not in capsys.readouterr().err
    monkeypatch.setattr(api.console(), "is_jupyter", True)
    monkeypatch.setattr("elmo_cli.training.progress.find_spec", lambda _name: None)  # without ipywidgets
    monkeypatch.setattr("rich.jupyter.display", lambda _segments, text: cells.append(text))
    cells = []
    Task.fit(model, ROWS, out=tmp_path / "hidden", progress=False, **QUICK)
    assert not cells
    Task.fit(model, ROWS, out=tmp_path / "shown", **QUICK)
    assert any(cell.startswith("Plan: ") for cell in cells)


def test_importing_the_api_loads_neither_torch_nor_an_extra():
    script = "import sys; from elmo_cli import Elmo, Task; assert not {'torch', 'sklearn', 'flair'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_dev_rows_are_scored_and_nothing_is_held_out(model, tmp_path):
    rows = [row | {"text": f"{row['text']} {'very ' * number}well"} for number, row in enumerate(ROWS)]  # no copies
    summary = Task.fit(model, rows[:20], dev=pd.DataFrame(rows[20:27]), out=tmp_path / "task", **QUICK).summary
    assert (summary["train_examples"], summary["dev_examples"], summary["held_out"]) == (20, 7, False)


def test_vectors_never_replace_a_file_of_the_mix(model, task, corpus, tmp_path):
    (tmp_path / "x.words.jsonl").symlink_to(task.folder / "metrics.jsonl")
    with pytest.raises(ElmoError, match="input"):
        Elmo.load(model).embed_file(corpus, tmp_path / "x.npy", mix=task, overwrite=True)
