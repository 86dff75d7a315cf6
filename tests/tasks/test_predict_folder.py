"""`predict` on a folder, beside `Task.predict` on each file's text."""

import gzip
import json
import os
import shutil
from functools import cache
from pathlib import Path

import pytest
from helpers.labelled import as_conll, tagged

from elmo_cli import ElmoError, Task
from elmo_cli.storage.ledger import Ledger

TASKS = Path(__file__).parents[1] / "samples/task-3/tasks"
TEXTS = {
    "a.txt": "The cat sees a dog.\r\n\r\nThe bird likes a river.\r\n",
    "a.md": "\ufeff# The cafe\u0301\n\nThe sailor\tfinds a bank",
    "a": "The dog avoids a cat.",
    "ward 1/a.txt": "The farmer paints\na garden.\n",
    "ward 1/old/empty.txt": "",
}


@cache
def task(name="tag"):
    return Task.load(TASKS / name, threads=1)


@pytest.fixture
def notes(write, tmp_path):
    for name, text in {**TEXTS, ".hidden/a.txt": "Stale"}.items():
        write(f"notes/{name}", text)
    return tmp_path / "notes"


def outputs(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in folder.rglob("[!.]*") if path.is_file()
    }


def rounded(value):
    return json.loads(json.dumps(value), parse_float=lambda number: pytest.approx(float(number), abs=2e-4))


@pytest.mark.parametrize("name", ["tag", "spans", "classify", "parse", "coref", "srl"])
def test_each_file_is_a_document_with_an_output_of_its_own(notes, tmp_path, name):
    result = task(name).predict_file(notes, tmp_path / "out")
    found = {file: json.loads(content) for file, content in outputs(tmp_path / "out").items()}
    assert found == {f"{f}.jsonl": rounded({"file": f, **task(name).predict([text])[0]}) for f, text in TEXTS.items()}
    assert (result["files"], result["failed"]) == (5, [])
    if name in ("tag", "spans"):
        spans = [(TEXTS[record["file"]], span) for record in found.values() for span in record["spans"]]
        assert spans and all(text[span["start"] : span["end"]] == span["text"] for text, span in spans)


def test_files_share_batches(notes, tmp_path, monkeypatch):
    batches, predict_batch = [], task("classify").fitted.predict_batch
    monkeypatch.setattr(
        task("classify").fitted, "predict_batch", lambda *given: batches.append(1) or predict_batch(*given)
    )
    assert task("classify").predict_file(notes, tmp_path / "out")["files"] == 5 and len(batches) == 1


def test_other_formats_are_read_as_if_given_alone(write, tmp_path):
    files = [write(f"in/{n}.conll", "-DOCSTART- O\n\n" + as_conll(tagged(3, n))) for n in range(2)]
    files += [write("in/rows.csv", "id,text\n1,The cat sees a dog\n2,The dog\n")]
    write("in/page.html", "<html><p>The <b>cat</b></p><p>A dog</p></html>")
    write("in/z.txt.gz", gzip.compress(b"The cat\r\nsees"))
    task().predict_file(tmp_path / "in", tmp_path / "out")
    found = {name: list(map(json.loads, text.splitlines())) for name, text in outputs(tmp_path / "out").items()}
    for path in files:
        alone = task().predict_file(path)["predictions"]
        assert found[f"{path.name}.jsonl"] == rounded([{"file": path.name, **record} for record in alone])
    assert [found[f"{name}.jsonl"][0]["text"] for name in ("page.html", "z.txt.gz")] == [
        "The cat\n\nA dog",
        "The cat\r\nsees",
    ]


def test_a_bad_file_is_named_and_the_rest_are_done(elmo, notes, write, tmp_path):
    bad = {"0.pdf": b"%PDF-1.7", "b.txt": b"caf\xe9", "c.csv": b'text\n"The cat\n', "d.txt": b"The dog"}
    for name, content in bad.items():
        write(f"notes/{name}", content)
    write("out/d.txt.jsonl", "Mine")
    run = elmo("predict", TASKS / "tag", notes, "--out", tmp_path / "out", "--overwrite", "--json")
    assert run.code == 1 and "4 files failed" in run.err and all(name in run.err for name in bad)
    assert sorted(failure["file"] for failure in json.loads(run.out)["failed"]) == list(bad)
    found = outputs(tmp_path / "out")
    assert found.pop("d.txt.jsonl") == "Mine" and found.keys() == {f"{name}.jsonl" for name in TEXTS}


@pytest.mark.parametrize("out", ["out", "out.conllu"])
def test_a_sentence_past_the_limit_or_a_locked_folder_fails_alone(write, tmp_path, monkeypatch, out):
    for name in ("a.txt", "lost+found/a.txt", "z.txt"):
        write(f"in/{name}", TEXTS["a"])
    write("in/long.conllu", "".join(f"{n}\tcat" + "\t_" * 8 + "\n" for n in range(1, 1002)) + "\n")
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: "lost+found" not in str(path) and access(path, mode))
    result = task("parse").predict_file(tmp_path / "in", tmp_path / out)
    assert result["files"] == 2 and [each["file"] for each in result["failed"]] == ["long.conllu", "lost+found"]
    write("in/a.ann", "")
    with pytest.raises(ElmoError, match="found cannot be read"):
        task().predict_file(tmp_path / "in")


def test_a_line_of_too_many_given_words_fails_alone(write, tmp_path):
    write("in/a.txt", "cat " * 1001), write("in/b.txt", TEXTS["a"])
    result = task("parse").predict_file(tmp_path / "in", tmp_path / "out", pretokenized=True)
    assert result["files"] == len(result["failed"]) == 1


def test_a_file_of_comments_alone_fails_alone(write, tmp_path):
    write("in/a.conllu", "# newdoc\n"), write("in/b.txt", TEXTS["a"])
    result = task().predict_file(tmp_path / "in", tmp_path / "out", out_format="conllu")
    assert result["files"] == len(result["failed"]) == 1


def test_a_task_is_not_taken_for_the_one_that_replaced_it(notes, tmp_path):
    loaded = Task.load(shutil.copytree(TASKS / "tag", live := tmp_path / "live"), threads=1)
    shutil.rmtree(live), shutil.copytree(TASKS / "classify", live, copy_function=shutil.copy)
    assert loaded.summary["task"] == "tag"
    loaded.predict_file(notes, tmp_path / "out")
    with pytest.raises(ElmoError, match="another task"):
        Task.load(live, threads=1).predict_file(notes, tmp_path / "out")


def test_a_stopped_batch_goes_on_where_it_was(notes, tmp_path, monkeypatch):
    task().predict_file(notes, tmp_path / "whole")
    out, write = notes / "out", Ledger.write

    def stop_at_the_third(ledger, *given):
        if len(outputs(out)) == 2:
            raise KeyboardInterrupt
        return write(ledger, *given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "write", stop_at_the_third)
        task().predict_file(notes, out)
    with (out / ".elmo-outputs.jsonl").open("ab") as file:  # as after a power cut
        file.write(b'["a.tx')
    (out / "a.jsonl").write_bytes((out / "a.jsonl").read_bytes()[:40] + b"\0\0")
    result = task().predict_file(notes, out)
    assert (result["files"], result["done_before"]) == (4, 1)
    whole, resumed = ({k: json.loads(v) for k, v in outputs(folder).items()} for folder in (tmp_path / "whole", out))
    assert resumed == rounded(whole) and task().predict_file(notes, out)["done_before"] == 5


def test_a_changed_input_or_task_is_never_taken_as_done(notes, tmp_path):
    task().predict_file(notes, out := tmp_path / "out")
    (notes / "a").write_text("The cat avoids a dog.")
    (notes / "a.md").write_bytes(b"%PDF-")
    (out / "a.txt.jsonl").write_text("Corrected")
    result, found = task().predict_file(notes, out), outputs(out)
    assert (result["files"], result["done_before"], len(result["failed"])) == (1, 3, 1)
    assert "The cat avoids" in found["a.jsonl"] and found["a.txt.jsonl"] == "Corrected" and "a.md.jsonl" not in found
    assert task().predict_file(notes, out, overwrite=True)["files"] == 0 and outputs(out) == found
    for other, options in ((task("classify"), {}), (task(), {"pretokenized": True})):
        with pytest.raises(ElmoError, match="another task, or of other options"):
            other.predict_file(notes, out, **options)
    assert task("classify").predict_file(notes, out, overwrite=True)["files"] == 4
    assert all("label" in json.loads(content) for content in outputs(out).values())
    for inputs in (notes, notes / "ward 1"):
        with pytest.raises(ElmoError, match="holds the input"):
            task().predict_file(notes, inputs)


def test_an_output_whose_end_was_deleted_counts_as_edited(elmo, notes, tmp_path):
    run = elmo("predict", TASKS / "tag", notes, "--out", out := tmp_path / "out", "--out-format", "conll")
    assert run.err.count("no room") == 1
    (path := out / "a.txt.conll").write_text(first := path.read_text().splitlines(keepends=True)[0])
    run = elmo("predict", TASKS / "tag", notes, "--out", out, "--out-format", "conll")
    assert run.out == "Passed over 5 files that had been done before.\n" and path.read_text() == first


def test_the_encoding_is_for_the_files_that_are_not_utf8(write, tmp_path):
    for encoding in ("utf-8", "cp1252"):
        write(f"mixed/{encoding}", "The café".encode(encoding))
    write("mixed/z.txt.gz", gzip.compress("The café".encode())), write("mixed/coloured", "The café\x1b[0m")
    folder, out = tmp_path / "mixed", tmp_path / "out"
    assert "--encoding cp1252" in task().predict_file(folder, out)["failed"][0]["error"]
    assert task().predict_file(folder, out, encoding="cp1252")["files"] == 1
    assert [json.loads(content)["text"][:8] for content in outputs(out).values()] == ["The café"] * 4


@pytest.mark.parametrize(("format", "suffix"), [("csv", ".csv"), ("conll", ".conll"), ("label-studio", ".json")])
def test_the_outputs_may_have_any_format(notes, tmp_path, format, suffix):
    assert not task().predict_file(notes, tmp_path / "out", out_format=format)["failed"]
    assert outputs(tmp_path / "out").keys() == {name + suffix for name in TEXTS}


def test_one_output_tells_the_files_apart(write, tmp_path):
    for name in ("smith", "jones"):
        write(f"tables/{name}.csv", "id,file,input_file,text\n1,scan.pdf,old,The cat sees a dog\n")
        write(f"letters/{'department/' * 6}{name}.txt", TEXTS["a"])
    found = task().predict_file(tmp_path / "tables")["predictions"]
    assert [record["file"] for record in found] == ["jones.csv", "smith.csv"]
    assert (found[0]["input_input_file"], found[0]["input_file"]) == ("scan.pdf", "old")
    task().predict_file(tmp_path / "tables", tmp_path / "rows", out_format="brat")
    assert {path.stem for path in (tmp_path / "rows").glob("*.ann")} == {"jones_csv-1", "smith_csv-1"}
    task().predict_file(tmp_path / "letters", tmp_path / "brat", out_format="brat")
    assert {path.stem[-9:] for path in (tmp_path / "brat").glob("*.ann")} == {"jones_txt", "smith_txt"}


def test_a_folder_may_have_one_output_and_brats_is_read_as_before(notes, write, tmp_path):
    assert {record["file"]: record["text"] for record in task().predict_file(notes)["predictions"]} == TEXTS
    write("brat/a.txt", TEXTS["a.txt"]), write("brat/a.ann", ""), write("brat/annotation.conf", "[entities]")
    assert [record["id"] for record in task().predict_file(tmp_path / "brat")["predictions"]] == ["a"]
    task().predict_file(tmp_path / "brat", tmp_path / "each")
    task().predict_file(tmp_path / "brat", tmp_path / "again", out_format="brat")
    assert list(outputs(tmp_path / "each")) == ["a.txt.jsonl"]
    assert sorted(outputs(tmp_path / "again")) == ["a.ann", "a.txt", "annotation.conf"]
