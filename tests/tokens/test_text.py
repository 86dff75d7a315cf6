import bz2
import gzip
import io
import json
import lzma
import random
import sys
import unicodedata

import pytest
from helpers.text import made_up_text

from elmo_cli.documents.reading.lines import read_lines
from elmo_cli.tokens import shards
from elmo_cli.tokens.corpus import CorpusFiles, tokenize
from elmo_cli.tokens.shards import DOCUMENT_END, model_ids, open_data
from elmo_cli.tokens.tokenizer import END, UNKNOWN, load_tokenizer
from elmo_cli.tokens.words import SPLITS

SAMPLE = "Žluťoučký kůň\n\nодин\u2028два\x0cтри\n"


def encode(tokenizer, line):
    return tokenizer.encode_text([line.split()])[0][:-1].tolist()


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.encode(),
        SAMPLE.encode()[:-1],
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.encode("utf-32"),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        unicodedata.normalize("NFD", SAMPLE).encode(),
        gzip.compress(SAMPLE.encode(), mtime=0),
        bz2.compress(SAMPLE.encode()),
        lzma.compress(SAMPLE.encode("utf-16")),
    ],
)
def test_every_way_of_saving_gives_the_same_lines(write, content):
    assert list(read_lines(write("text", content))) == ["Žluťoučký kůň", "", "один\u2028два\x0cтри"]


def test_files_folders_and_standard_input_give_the_same_data(elmo, write, tmp_path, monkeypatch):
    first, second = made_up_text(30, 1), made_up_text(30, 2)
    files = [write("texts/a.txt", first), write("texts/more/b.xz", lzma.compress(second.encode()))]
    write("texts/.DS_Store", b"\0\1")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(f"{first}\n{second}".encode()))))
    for name, sources in {"files": files, "folder": [tmp_path / "texts"], "piped": ["-"]}.items():
        assert elmo("tokenize", *sources, "-o", tmp_path / name, "--json").json["lines"] == 60
    assert len({(tmp_path / name / "data.json").read_text() for name in ("files", "folder", "piped")}) == 1


def test_the_stream_knows_where_lines_and_documents_end(write, tmp_path):
    data = tokenize(CorpusFiles([write("a", "\nb a\nb\n \n\nb c"), write("b", "a\n")]), tmp_path / "data", unit="word")
    b, a, c = 2, 3, 4  # by frequency
    expected = [DOCUMENT_END, b, a, END, b, DOCUMENT_END, b, c, DOCUMENT_END, a, DOCUMENT_END]
    assert data.streams["train"].read(0, 99).tolist() == expected
    assert data.splits["train"].counts == shards.Counts(documents=3, lines=4, words=6, bytes=12, tokens=10)


def test_a_word_vocabulary_is_the_types_and_the_end_mark(elmo, write, tmp_path):
    """As in the Penn Treebank: 9,999 types, <unk> among them, make 10,000."""
    text = write("train", " ".join(["<unk>", *(f"w{number}" for number in range(9998))]))
    run = elmo(
        "tokenize", text, "--valid", write("valid", "w1 new <unk>"), "--unit", "word", "-o", tmp_path / "d", "--json"
    )
    assert (run.json["vocab_size"], run.json["unknown"], run.json["valid"]["unknown"]) == (10_000, 0, 1)
    assert "1 of the 3 valid words" in run.err


@pytest.mark.parametrize("text", ["a", "a b c", made_up_text(50), "我们是学生。他们不是。\n" * 9, "... !!! ..."])
def test_any_text_comes_back_from_its_pieces(write, tmp_path, text):
    tokenizer = tokenize(CorpusFiles([write("text", text)]), tmp_path / "data").tokenizer
    parts = [*"abThe.,()!] ▁▅\\^我。ź😀ﬁ½", "<unk>", "</s>", "<0x41>", " bank", "می\u200cخواهم"]
    chance = random.Random(0)
    for _ in range(500):
        line = " ".join("".join(chance.choices(parts, k=chance.randint(1, 12))).split())
        ids = encode(tokenizer, line)
        assert tokenizer.decode(ids) == line
        assert all(UNKNOWN < index < tokenizer.size for index in ids)


def test_raw_and_tokenised_text_meet(model):
    tokenizer = load_tokenizer(model)
    raw, spaced = (encode(tokenizer, line) for line in ("The (bank), again.", "The ( bank ) , again ."))
    assert raw != spaced
    assert tokenizer.free_standing()[raw].tolist() == spaced


def test_segmented_words_read_as_the_unsegmented_text_did(write, tmp_path):
    tokenizer = tokenize(
        CorpusFiles([write("text", "我们是学生\n他们\n是我\n学生\n" * 9)]), tmp_path / "data"
    ).tokenizer
    [(ids, counts)] = tokenizer.encode_words([["他们", "学生"]])
    assert tokenizer.decode(ids.tolist()) == "他们学生" and len(counts) == 2


def test_a_random_sequence_gets_one_piece_a_letter(write, tmp_path):
    chance = random.Random(0)
    lines = ["".join(chance.choices("ACDEFGHIKLMNPQRSTVWY", k=300)) for _ in range(100)]
    assert (
        tokenize(CorpusFiles([write("text", "\n".join(lines))]), tmp_path / "data").splits["train"].counts.tokens
        == 30_100
    )


@pytest.mark.parametrize("gap", [" ", ""])
def test_a_corpus_of_one_long_line_is_learned_to_its_end(write, tmp_path, gap):
    words = random.Random(0).choices(["alpha", "beta", "gamma", "delta"], k=40_000)
    line = gap.join(words + [part for word in words[:400] for part in ("quokks", word)])
    data = tokenize(CorpusFiles([write("text", line)]), tmp_path / "data")
    assert len(encode(data.tokenizer, "quokks")) == 1
    assert data.tokenizer.decode(model_ids(data.streams["train"].read(1, 10**6)).tolist()) == line + "\n"


def test_vocab_size_is_met_exactly_and_a_tokenizer_is_reused(elmo, corpus, model, tmp_path):
    assert elmo("tokenize", corpus, "--vocab-size", 300, "-o", tmp_path / "a", "--json").json["vocab_size"] == 300
    assert elmo("tokenize", corpus, "--tokenizer", model, "-o", tmp_path / "b").code == 0
    assert open_data(tmp_path / "b").tokenizer.fingerprint == load_tokenizer(model).fingerprint
    assert elmo("tokenize", corpus, "--tokenizer", model, "--unit", "word", "-o", tmp_path / "c").refused(
        "cannot change"
    )
    assert elmo("tokenize", corpus, "--vocab-size", 100, "-o", tmp_path / "c").refused("260 or more")


@pytest.mark.parametrize(
    ("content", "phrases"),
    [
        (b"one\ntwo\nbad \x80\n", ["second, line 3", "0x80", "--encoding"]),
        (gzip.compress(made_up_text(99).encode(), mtime=0)[:-30], ["second is cut short"]),
        (b"%PDF-1.7", ["second is a PDF"]),
        ("text".encode("utf-16-le"), ["second is full of NUL", "utf-16-le"]),
    ],
)
def test_an_unreadable_file_is_named_and_nothing_is_left(elmo, write, tmp_path, content, phrases):
    assert elmo("tokenize", write("first", "fine"), write("second", content), "-o", tmp_path / "data").refused(*phrases)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]


def test_the_named_encoding_cures_it(elmo, write, tmp_path):
    text = write("text", "5 €".encode("cp1252"))
    assert elmo("tokenize", text, "--encoding", "cp1252", "--unit", "word", "-o", tmp_path / "data").code == 0
    assert json.loads((tmp_path / "data/tokenizer.json").read_bytes())["words"] == ["5", "€"]
    assert elmo("tokenize", text, "--encoding", "klingon", "-o", tmp_path / "other").refused("klingon")


@pytest.mark.parametrize(
    ("split", "line", "words"),
    [
        ("whitespace", " a\tbank.  ", ["a", "bank."]),
        ("unicode", "(Don't pay $3.50, ok?)", ["(", "Don't", "pay", "$", "3.50", ",", "ok", "?", ")"]),
        ("unicode", "我用GPU。 हिन्दी می\u200cخواهم", ["我", "用", "GPU", "。", "हिन्दी", "می\u200cخواهم"]),
        ("characters", "MK q\u0301👩\u200d🔬🇫🇮🇸🇪", ["M", "K", "q\u0301", "👩\u200d🔬", "🇫🇮", "🇸🇪"]),
        ("characters", "\u200c", []),
    ],
)
def test_splitting(split, line, words):
    assert SPLITS[split](line) == words
