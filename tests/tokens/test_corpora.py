"""Large corpora: data sets, streaming, encoding on several cores, and continuing."""

import csv
import json
import os
import shutil
import subprocess
import sys
from itertools import islice

import datasets
import numpy as np
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest
from helpers.commands import TINY
from helpers.text import made_up_text

from elmo_cli import Elmo
from elmo_cli.documents import files
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import Layout
from elmo_cli.tokens import encoding
from elmo_cli.tokens.corpus import CorpusFiles, tokenize

DOCUMENTS = [text.strip() for text in made_up_text(60).split("\n\n")]
COLUMNS = {"number": list(range(len(DOCUMENTS))), "note": DOCUMENTS}


def save(form, columns, path):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if form == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    elif form in ("csv", "tsv"):
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="," if form == "csv" else "\t").writerows([columns, *map(dict.values, rows)])
    elif form == "parquet":
        pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=3)
    elif form == "arrow":
        pyarrow.feather.write_feather(pyarrow.table(columns), path)
    elif form == "saved":
        datasets.Dataset.from_dict(columns).save_to_disk(path, num_shards=2)
    else:
        other = datasets.Dataset.from_dict(columns)
        datasets.DatasetDict({"test": other.select([0]), "train": other}).save_to_disk(path)
    return path


@pytest.mark.parametrize("form", ["jsonl", "csv", "tsv", "parquet", "arrow", "saved", "splits"])
def test_every_kind_of_data_set_is_its_text(elmo, model, write, tmp_path, monkeypatch, form):
    monkeypatch.setattr(files, "STREAMED_ROWS", 25)
    path, plain = save(form, COLUMNS, tmp_path / f"[a] notes.{form}"), write("plain", "\n\n".join(DOCUMENTS))
    assert elmo("tokenize", path, "--text-column", "note", "-o", tmp_path / "a").code == 0
    assert elmo("tokenize", plain, "-o", tmp_path / "b").code == 0
    assert (tmp_path / "a/data.json").read_text() == (tmp_path / "b/data.json").read_text()
    assert (
        elmo("eval", model, path, "--text-column", "note", "--json").json == elmo("eval", model, plain, "--json").json
    )
    assert elmo("embed", model, path, "--text-column", "note", "--pool", "max", "-o", tmp_path / "x.npy").code == 0
    assert np.array_equal(np.load(tmp_path / "x.npy"), Elmo.load(model).embed(DOCUMENTS, pool="max"))
    assert elmo("train", path, "--text-column", "body", "-o", tmp_path / "m").refused(
        "no column body", "number", "note"
    )


@pytest.mark.parametrize(
    ("name", "row", "lines"),
    [
        ("a.jsonl", '{"text": "a b"}\n', ["a b", ""]),
        ("a.csv", '1,"a b, c d"\n', ["a b, c d", ""]),
        ("a.conll", "a O\nb O\n\n", ["a b", "a b"]),
    ],
)
def test_rows_come_before_the_end_of_the_file_is_read(write, name, row, lines):
    path = write(name, row.encode() * 20_000 + b"\xff")
    assert list(islice(running_text(path, None, Layout()), 2)) == lines


def test_null_rows_are_counted_and_keep_their_place_and_others_are_refused(elmo, model, tmp_path):
    path = save("parquet", {"text": ["a cat", None, "a dog", None], "raw": [b"a"] * 4}, tmp_path / "a.parquet")
    run = elmo("embed", model, path, "-o", tmp_path / "x.npy")
    assert run.err.count("null or missing: 2 (first: row 2)") == 1
    assert np.load(tmp_path / "x.offsets.npy").tolist() == [0, 2, 2, 4, 4]
    assert elmo("tokenize", path, "--text-column", "raw", "-o", tmp_path / "d").refused("row 1", "not text")
    path = save("jsonl", {"text": ["a cat", 1984, {"a": 1}]}, tmp_path / "a.jsonl")
    assert elmo("tokenize", path, "-o", tmp_path / "d").refused("line 3", "not text")


def test_a_data_sets_class_numbers_are_their_names(elmo, model, tmp_path):
    tags = datasets.Sequence(datasets.ClassLabel(names=["O", "B-PER"]))
    features = datasets.Features({"tokens": datasets.Sequence(datasets.Value("string")), "ner_tags": tags})
    found = datasets.Dataset.from_dict(
        {"tokens": [[name, "ran"] for name in "ABCDEFGHI"], "ner_tags": [[1, 0]] * 9}, features
    )
    found.to_parquet(tmp_path / "a.parquet")
    run = elmo("fit", model, tmp_path / "a.parquet", "--task", "tag", "--epochs", 1, "-o", tmp_path / "t", "--json")
    assert list(run.json["labels"]) == ["PER"]


@pytest.mark.parametrize("form", ["parquet", "arrow", "saved"])
def test_a_damaged_shard_of_a_data_set_is_named(elmo, tmp_path, form):
    path = save(form, COLUMNS, tmp_path / f"notes.{form}")
    shard = max(path.glob("*.arrow")) if path.is_dir() else path
    os.truncate(shard, shard.stat().st_size * 3 // 4)
    assert elmo("tokenize", path, "-o", tmp_path / "data").refused(shard.name, "damaged")
    assert list(tmp_path.iterdir()) == [path]


def test_plain_text_does_not_import_the_data_engines(corpus, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "elmo_cli", "tokenize", corpus, "-o", tmp_path / "data"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "sentencepiece" in imported and not imported & {
        "datasets",
        "pyarrow",
        "openpyxl",
        "huggingface_hub",
        "torch",
    }


@pytest.fixture
def small_shards(monkeypatch):
    for name, size in {"SHARD_TOKENS": 500, "CHUNK_BYTES": 300, "BYTES_PER_WORKER": 100}.items():
        monkeypatch.setattr(encoding, name, size)


@pytest.mark.parametrize("workers", [1, 2])
def test_shards_and_workers_change_no_id(corpus, tmp_path, request, workers):
    whole = tokenize(CorpusFiles([corpus]), tmp_path / "whole")
    request.getfixturevalue("small_shards")
    cut = tokenize(CorpusFiles([corpus]), tmp_path / "cut", workers=workers)
    assert len(cut.splits["train"].shards) > 5
    assert (cut.splits["train"].counts, cut.splits["train"].sha256) == (
        whole.splits["train"].counts,
        whole.splits["train"].sha256,
    )
    for start in range(0, len(whole.streams["train"]), 311):
        assert np.array_equal(*(data.streams["train"].read(start, start + 1200) for data in (cut, whole)))


@pytest.mark.parametrize("changed", [False, True])
def test_an_interrupted_tokenize_continues_unless_the_text_changed(corpus, tmp_path, small_shards, changed, caplog):
    text, shares = shutil.copy(corpus, tmp_path / "text"), []

    def stop(_what, share):
        if share and share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tokenize(CorpusFiles([text]), tmp_path / "data", advance=stop)
    assert not (tmp_path / "data").exists()
    if changed:
        text.write_text(made_up_text(400, seed=1))
    tokenize(CorpusFiles([text]), tmp_path / "data", advance=lambda _what, share: share and shares.append(share))
    assert (min(shares) > 0.5) == ("Continuing" in caplog.text) == (not changed)
    tokenize(CorpusFiles([text]), tmp_path / "unbroken")
    files = [{path.name: path.read_bytes() for path in (tmp_path / name).iterdir()} for name in ("data", "unbroken")]
    assert files[0] == files[1] and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(("place", "byte"), [(-11, 0x7F), (-12, 0x01), (3, 0x00)])
def test_a_damaged_token_shard_is_named(elmo, corpus, tmp_path, place, byte):
    tokenize(CorpusFiles([corpus]), tmp_path / "data")
    content = bytearray((shard := tmp_path / "data/train-00000.npy").read_bytes())
    content[place] ^= byte or content[place]
    shard.write_bytes(content)
    assert elmo("train", tmp_path / "data", "-o", tmp_path / "m", "--steps", 2, *TINY).refused(shard.name, "damaged")


def test_embed_knows_its_size_and_float16_halves_it(elmo, model, corpus, tmp_path, monkeypatch):
    assert elmo("embed", model, corpus, "-o", tmp_path / "a.npy").code == 0
    usage = shutil.disk_usage(tmp_path)._replace(free=(tmp_path / "a.npy").stat().st_size * 3 // 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: usage)
    assert elmo("embed", model, corpus, "-o", tmp_path / "b.npy").refused("GB free", "--dtype float16")
    assert not list(tmp_path.glob("*b.*"))
    assert elmo("embed", model, corpus, "-o", tmp_path / "b.npy", "--dtype", "float16").code == 0
    half = np.load(tmp_path / "b.npy")
    assert half.dtype == np.float16 and np.array_equal(half, np.load(tmp_path / "a.npy").astype(np.float16))


def test_a_folder_of_shards_may_have_empty_ones_odd_columns_and_notes(elmo, write, tmp_path):
    write("shards/_SUCCESS", ""), write("shards/README.md", "Not the corpus.")
    save("parquet", {"text": ["a cat"], "when": np.array([10**18], "datetime64[ms]")}, tmp_path / "shards/0.parquet")
    save("parquet", {"text": []}, tmp_path / "shards/1.parquet")
    assert (
        elmo("tokenize", tmp_path / "shards", "--text-column", "text", "-o", tmp_path / "d", "--json").json["words"]
        == 2
    )


def test_a_late_cell_of_several_lines_and_stray_quotes(write):
    tabbed = write("a.tsv", "id\ttext\n" + "1\ta b\n" * 2500 + '2\t"c\nd"\n3\t"e f\n4\tg"\n')
    assert list(running_text(tabbed, None, Layout()))[-7:] == ["c", "d", "", '"e f', "", 'g"', ""]
    assert next(running_text(write("a.csv", 'id,text\n1,"Hi" she said\n'), None, Layout())) == '"Hi" she said'
    rows = "".join(f"question\tis it {n} now\nstatement\tit is {n}\n" for n in range(3))  # a label, and no header
    assert next(running_text(write("b.tsv", rows), None, Layout())) == "is it 0 now"


@pytest.mark.parametrize(
    ("name", "text", "flags", "words"),
    [
        ("a.csv", 'text\na b\n""\ntext\n\n', ["--text-column", "text"], [["a", "b"], [], ["text"]]),
        ("a.txt", "Jo B-PER\nran O\n\nOh O\nno O\n", ["--text-column", "1"], [["Jo", "ran"], ["Oh", "no"]]),
        ("a.conllu", "# text = 1 2\n1\t1 2" + "\t_" * 8 + "\n", ["--format", "conllu"], [["1 2"]]),
        ("a.fa", ">a\nmk\n", [], [["M", "K"]]),
        ("a.fa", "سلام\n", [], [["سلام"]]),
        ("a.txt", "Jo B-PER\nran O\n", ["--format", "text"], [["Jo", "B-PER"], ["ran", "O"]]),
    ],
)
def test_embed_keeps_every_row(elmo, model, write, tmp_path, name, text, flags, words):
    write("x.ids.jsonl", '"old"\n')
    run = elmo("embed", model, write(name, text), "-o", tmp_path / "x.npy", "--overwrite", *flags)
    assert list(map(json.loads, (tmp_path / "x.words.jsonl").read_bytes().splitlines())) == words
    assert run.code == 0
    assert (tmp_path / "x.ids.jsonl").read_text() == ('"a"\n' if text.startswith(">") else '"old"\n')
