"""Odd files, faults, strangers' folders and limits."""

import bz2
import datetime
import errno
import gzip
import io
import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow
import pytest
import safetensors.torch
from conftest import TINY, made_up_text
from labelled import as_conll, tagged
from stopping import FLAGS, KILLED_AT_RENAME, interrupt

from elmo_cli import ElmoError, storage
from elmo_cli.kernels import choose
from elmo_cli.tasks.datasets import read_labelled
from elmo_cli.tasks.example import Reading
from elmo_cli.tasks.kind import kind_named
from elmo_cli.text import read
from elmo_cli.text.source import Layout


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), "text")
    return content.getvalue()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (zipped("word/document.xml"), "is a Word file"),
        (zipped("notes.txt"), "is a zip archive"),
        (zipped("xl/workbook.xml"), "damaged workbook"),
        (b"{\\rtf1\\ansi text}", "rich text"),
        (b"\x89PNG\r\n\x1a\n\0\0", "is an image"),
        (b"\x7fELF\2\1\1\0\0\0\0\0\xb0", "binary file"),
        (b"a fixed-width export\0\n", "Take it out"),
        (gzip.compress(b"%PDF-1.4", mtime=0), "is a PDF"),
        (zstd(made_up_text(99).encode())[:-30], "cut short"),
        ("text\n".encode("utf-16-be"), "--encoding utf-16-be"),
        ("Le café est fermé, et l’hôtel aussi.\n".encode("cp1252"), "--encoding cp1252"),
        ("Кошка спит дома, а собака гуляет во дворе и ждёт хозяина.\n".encode("cp1251") * 3, "--encoding cp1251"),
        (
            "吾輩は猫である。名前はまだ無い。どこで生れたかとんと見当がつかぬ。\n".encode("shift_jis") * 3,
            "--encoding cp932",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_named_for_what_it_is(elmo, write, tmp_path, content, phrase):
    assert elmo("tokenize", write("corpus.txt", content), "-o", tmp_path / "data").refused("corpus.txt", phrase)


def test_zstd_is_read(write):
    assert list(read.read_lines(write("a.zst", zstd("é\nb\n".encode()) + zstd(b"c")))) == ["é", "b", "c"]


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:  # after the empty one that a new workbook has
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def examples(task, path):
    found = read_labelled(kind_named(task), path, Layout(), None, Reading(str.split)).examples
    return [(example.place, example.texts[0].string, example.gold) for example in found]


def test_a_workbook_is_read_as_it_is_shown(tmp_path, caplog):
    rows = [["Survey"], [], ["Label", "Text", "Note"], [1, '"Fine"\nthanks'], [2.5, 1984, "x"], []]
    rows += [[True, datetime.datetime(2020, 1, 2)], ["NA", " a, b "]]
    assert examples("classify", workbook(tmp_path / "a.xlsx", rows, [["other"]])) == [
        ("line 4", '"Fine" thanks', "1"),
        ("line 5", "1984", "2.5"),
        ("line 7", "2020-01-02", "TRUE"),
        ("line 8", "a, b", "NA"),
    ]
    assert "has 2 sheets" in caplog.text
    rows = [["word", "tag"], ['"', "O"], ["Jo", "B-PER"], [], ["26 000", "O"]]
    expected = [("line 2", '" Jo', ["O", "B-PER"]), ("line 5", "26 000", ["O"])]
    assert examples("tag", workbook(tmp_path / "b.xlsx", rows)) == expected


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.txt", "a\n" + "b " * 501, "line 2, is longer than the limit"),
        ("a.txt", "a\n" + "b " * 500 + "\nc", None),
        ("a.jsonl", '{"text": "a", "b": ' + "[" * 100 + "]" * 100 + "}", "nested past the limit of 100"),
        ("a.jsonl", '{"text": "a", "b": ' + "[" * 99 + "]" * 99 + "}", None),
    ],
    ids=["long line", "longest line", "deep", "deepest"],
)
def test_limits_hold_at_their_edges(elmo, write, tmp_path, monkeypatch, name, text, phrase):
    monkeypatch.setattr(read, "MOST_LINE", 1000)
    monkeypatch.setattr(read, "MOST_WORD", 1000)
    run = elmo("tokenize", write(name, text), "-o", tmp_path / "data")
    assert run.refused(phrase) if phrase else run.code == 0


def test_an_endless_line_a_huge_word_and_deep_json_are_refused_under_a_cap_on_memory(write, tmp_path):
    resource = pytest.importorskip("resource")
    files = {
        "longer than the limit of 128,000,000": write("line.gz", gzip.compress(b"a " * 2**22, mtime=0) * 400),
        "a word longer than the limit": write("word.gz", gzip.compress(b"a" * 5_000_000, mtime=0)),
        "nested past the limit": write("deep.json", '{"a": ' + "[" * 10**6),
    }
    for phrase, path in files.items():
        done = subprocess.run(
            [sys.executable, "-m", "elmo_cli", "tokenize", path, "-o", tmp_path / "data"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 1 and phrase in done.stderr


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ["tokenize", "train", "embed", "fit"])
def test_a_full_disk_is_named_and_the_old_output_stays(elmo, model, corpus, write, tmp_path, monkeypatch, command):
    arguments = {
        "tokenize": [corpus],
        "train": [corpus, "--steps", 2, *TINY],
        "embed": [model, corpus],
        "fit": [model, write("a.conll", as_conll(tagged(20))), "--task", "tag", "--epochs", 1],
    }[command] + ["-o", tmp_path / "out.npy", "--overwrite"]
    assert elmo(command, *arguments).code == 0
    before, real, calls = contents(tmp_path), os.fsync, iter([True, True, False])

    def fsync(descriptor):
        if not next(calls, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    assert elmo(command, *arguments).refused("out.npy", "No space left", "Free some space")
    assert contents(tmp_path) == before


def test_an_output_that_cannot_be_written_is_named(elmo, corpus, write):
    assert elmo("tokenize", corpus, "-o", write("a file", "") / "data").refused("a file", "Check the path")


def killed(count, target, *arguments):
    command = [sys.executable, "-c", KILLED_AT_RENAME, str(count), target, *map(str, arguments)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


def test_a_kill_between_the_two_moves_of_an_overwrite_loses_no_folder(elmo, corpus, write, tmp_path):
    other, out = write("texts/other", "other words"), tmp_path / "place/out"
    assert elmo("tokenize", corpus, "-o", out).code == 0
    before = contents(out.parent)
    killed(1, str(out), "tokenize", other, "-o", out, "--overwrite")
    assert not out.exists()
    assert elmo("tokenize", other, "-o", out).refused("already exists")
    assert contents(out).items() == before.items()


def test_vectors_never_stand_beside_another_runs_offsets(elmo, model, corpus, write, tmp_path):
    assert elmo("embed", model, corpus, "-o", tmp_path / "x.npy").code == 0
    killed(1, "x.npy", "embed", model, write("other", "a cat"), "-o", tmp_path / "x.npy", "--overwrite")
    assert not (tmp_path / "x.npy").exists()
    assert elmo("embed", model, corpus, "-o", tmp_path / "x.npy", "--overwrite").code == 0
    assert not list(tmp_path.glob(".*"))


def test_a_closed_pipe_leaves_no_traceback(model):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "elmo_cli", "info", model]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.stderr == ""


def test_one_changed_bit_in_a_checkpoint_falls_back_to_the_one_before(elmo, corpus, tmp_path, monkeypatch):
    interrupt(elmo, monkeypatch, corpus, "-o", tmp_path / "model", *FLAGS)
    content = bytearray((newest := max((tmp_path / "model/checkpoints").iterdir())).read_bytes())
    content[-5000] ^= 1
    newest.write_bytes(content)
    run = elmo("train", corpus, "-o", tmp_path / "model", "--resume", "--steps", 20)
    assert "damaged" in run.err and "Resuming from step 15" in run.err


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer.model", "weights.safetensors"])
def test_a_model_reads_nothing_outside_its_folder(elmo, model, corpus, tmp_path, name):
    path = shutil.copytree(model, tmp_path / "copy") / name
    path.unlink()
    path.symlink_to(model / name)
    assert elmo("eval", path.parent, corpus).refused(name, "leads out of its folder")


def test_token_data_names_no_file_outside_its_folder(elmo, corpus, tmp_path):
    assert elmo("tokenize", corpus, "-o", tmp_path / "data").code == 0
    shutil.copy(tmp_path / "data/train-00000.npy", tmp_path)
    (manifest := tmp_path / "data/data.json").write_text(manifest.read_text().replace('"train"', '"../train"'))
    assert elmo("info", tmp_path / "data").refused("damaged")


@pytest.mark.parametrize(
    "change", [{"layers": 10**9}, {"cells": 2**62}, {"encoder": "characters", "highways": 10**9}, {"version": [1]}]
)
def test_a_strangers_sizes_are_checked_before_anything_is_built(elmo, model, corpus, tmp_path, change):
    path = shutil.copytree(model, tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert elmo("eval", path.parent, corpus).refused("copy")


def test_weights_that_are_not_numbers_give_no_vectors(elmo, model, corpus, tmp_path):
    path = shutil.copytree(model, tmp_path / "copy") / "weights.safetensors"
    tensors = safetensors.torch.load(path.read_bytes())
    tensors["backward_lm.layers.1.bias"][3] = np.nan
    safetensors.torch.save_file(tensors, path)
    assert elmo("embed", path.parent, corpus, "-o", tmp_path / "x.npy").refused("not finite")


@pytest.mark.parametrize("kind", storage.VERSIONS)
def test_every_format_asks_for_an_upgrade_past_its_version(kind, tmp_path):
    with pytest.raises(ElmoError, match="Upgrade elmo"):
        storage.unstamp(kind, json.dumps({"format": kind, "version": storage.VERSIONS[kind] + 1}), tmp_path)


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_streams_end_to_end_are_read_whole_or_refused(write, compress):
    one, padding = compress(b"a\n" * 30_000), b"\0" * 8 * (compress is lzma.compress)
    assert len(list(read.read_lines(write("a", one + padding + one + padding)))) == 60_000
    for rest in (b"\xff" + one[1:], one[:-9], b"more"):
        with pytest.raises(ElmoError, match="cut short or damaged"):
            list(read.read_lines(write("a", one + rest)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_a_legacy_encoding_leaves_the_other_files_alone(write, encoding):
    assert list(read.read_lines(write("a", "a\ncafé\n\x1a".encode(encoding)), "cp1252")) == ["a", "café"]


def test_a_full_disk_under_hdf5_is_a_message(model, corpus, tmp_path):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-m", "elmo_cli", "embed", model, corpus, "-o", tmp_path / "x.hdf5", "--backend", "reference"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Free some space" in done.stderr and not list(tmp_path.iterdir())


def test_sigterm_is_not_taken_for_a_fault_of_the_kernels(elmo, model, corpus, monkeypatch):
    monkeypatch.setattr(choose, "_compare_with_reference", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert elmo("eval", model, corpus).code == 128 + signal.SIGTERM


def test_a_changed_corpus_does_not_cost_a_stopped_run_its_text(elmo, corpus, tmp_path, monkeypatch):
    text, out = shutil.copy(corpus, tmp_path / "text"), tmp_path / "model"
    interrupt(elmo, monkeypatch, text, "-o", out, *FLAGS)
    text.write_text("other words")
    assert elmo("train", text, "-o", out, "--resume").refused("not what", out / "tokens")
    data = shutil.copytree(out / "tokens", tmp_path / "data")
    assert elmo("train", data, "-o", out, "--resume", "--steps", 20, "--accumulate", 2, "--json").json["steps"] == 20
