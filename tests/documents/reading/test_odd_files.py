"""Files that are not plain UTF-8 text, and limits."""

import bz2
import datetime
import gzip
import io
import lzma
import subprocess
import sys
import zipfile

import datasets
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from helpers.reading import examples_in
from helpers.text import made_up_text

from elmo_cli import ElmoError
from elmo_cli.documents.reading import lines as read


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
        (b"\x7fELF\2\1\1\0\0\0\0\0\xb0\0>\0@\08\0", "NUL byte"),
        ("привет мир\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (gzip.compress(b"%PDF-1.4", mtime=0), "is a PDF"),
        (zstd(made_up_text(99).encode())[:-30], "cut short"),
        ("text\n".encode("utf-16-be"), "--encoding utf-16-le or utf-16-be"),
        ("Le café est fermé, et l’hôtel aussi.\n".encode("cp1252"), "--encoding cp1252"),
        (b"a\r\n" * 9000 + b"b\xe9\n", "line 9001: the byte 0xe9"),
        (b"a\rb\r\xe9\r", "line 3: the byte 0xe9"),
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
    return [(e.place.where, e.texts[0].text, e.gold) for e in examples_in(task, path)]


def test_a_workbook_is_read_as_it_is_shown(tmp_path, caplog):
    rows = [["Survey"], [], ["Label", "Text", "Note"], [1, '"Fine"\nthanks'], [2.5, 1984, "x"], []]
    rows += [[True, datetime.datetime(2020, 1, 2)], ["EU", " a, b "]]
    assert examples("classify", workbook(tmp_path / "a.xlsx", rows, [["other"]])) == [
        ("line 4", '"Fine"\nthanks', "1"),
        ("line 5", "1984", "2.5"),
        ("line 7", "2020-01-02", "TRUE"),
        ("line 8", "a, b", "EU"),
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


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_streams_end_to_end_are_read_whole_or_refused(write, compress):
    one, padding = compress(b"a\n" * 30_000), b"\0" * 8 * (compress is lzma.compress)
    assert len(list(read.read_lines(write("a", one + padding + one + padding)))) == 60_000
    for rest in (b"\xff" + one[1:], one[:-9], b"more"):
        with pytest.raises(ElmoError, match="cut short or damaged"):
            list(read.read_lines(write("a", one + rest)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_only_a_byte_order_mark_overrules_the_stated_encoding(write, encoding):
    assert list(read.read_lines(write("a", "a\ncafé\n\x1a".encode(encoding)), "cp1252")) == ["a", "café"]


def test_the_stated_encoding_wins_over_valid_utf8(write):
    assert list(read.read_lines(write("a", "é"), "latin-1")) == ["Ã©"]


def test_the_systems_own_files_in_a_folder_are_passed_over(write, tmp_path):
    for name in ("Thumbs.db", "Desktop.ini", ".DS_Store", "~$notes.xlsx", "__MACOSX/a.txt", "a.ann", "a.txt"):
        write(f"corpus/{name}", "text")
    assert read.files_in([tmp_path / "corpus"]) == [tmp_path / "corpus/a.txt"]


def test_a_workbooks_escapes_stand_for_their_characters(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["text", "label"], ["a_x000B_b_x000D_c", "x"]])
    assert examples("classify", path) == [("line 2", "a\x0bb\rc", "x")]


def test_a_workbook_with_one_far_cell_is_refused_quickly(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "text", "far"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ElmoError, match="spreads over more than"):
        examples("classify", tmp_path / "a.xlsx")


def test_an_arrow_stream_cut_between_batches_is_refused(write):
    batch = pyarrow.record_batch({"text": ["a"], "label": ["x"]})
    with pyarrow.ipc.new_stream(content := io.BytesIO(), batch.schema) as writer:
        writer.write(batch)
        first = content.getvalue()
    with pytest.raises(ElmoError, match="cut short"):
        examples("classify", write("a.arrow", first))


def test_parquet_from_a_newer_writer_is_not_called_damaged(tmp_path, monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table({"text": ["a"], "label": ["x"]}), tmp_path / "a.parquet")

    def refuse(*_, **__):
        raise OSError("Unknown encoding type.")

    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", refuse)
    with pytest.raises(ElmoError, match=r"a feature that pyarrow .* cannot read.*--upgrade"):
        examples("classify", tmp_path / "a.parquet")


def test_a_saved_data_set_is_read_whatever_may_be_kept_in_memory(tmp_path, monkeypatch):
    datasets.Dataset.from_dict({"text": ["a"], "label": ["x"]}).save_to_disk(tmp_path / "set")
    monkeypatch.setattr(datasets.config, "IN_MEMORY_MAX_SIZE", 1e9)
    assert examples("classify", tmp_path / "set") == [("row 1", "a", "x")]
