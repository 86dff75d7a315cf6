"""What must hold for any text, on seeded random text."""

import csv
import json
import random
import unicodedata
from itertools import pairwise

import numpy as np
import pytest

from elmo_cli import Elmo
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats.delimited import read_table
from elmo_cli.documents.source import Layout, Wanted
from elmo_cli.documents.tags import Span, scheme_of, spans_of, tags_of
from elmo_cli.model import encoder, sweep
from elmo_cli.tokens import encoding
from elmo_cli.tokens.corpus import tokenize
from elmo_cli.tokens.shards import plain
from elmo_cli.tokens.words import SPLITS

AWKWARD = [*" \t\x0b\x0c\x1c\x85\xa0\u2028\u200c\u200d\u0301▁▅.,'\"(", "The", "cat", "<unk>", "<0x41>"]
SEEDS = range(5)


def any_line(chance):
    def part():
        point = chance.choice(
            [chance.randrange(1, 0x800), chance.randrange(0xD800), chance.randrange(0xE000, 0x110000)]
        )
        return chance.choice(AWKWARD) if chance.random() < 0.6 or chr(point) in "\0\r\n\ufeff" else chr(point)

    return "".join(part() for _ in range(chance.choice([0, 1, 3, 10, 40])))


def any_lines(seed, count=60):
    chance = random.Random(seed)
    return ["The cat", *(any_line(chance) for _ in range(count)), "The end"]


@pytest.mark.parametrize("seed", SEEDS)
def test_tokenizing_gives_any_text_back(write, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(encoding, "_CHUNK_BYTES", 1 + 50 * seed)
    lines = any_lines(seed, 300)
    data = tokenize([write("text", "\n".join(lines))], tmp_path / "data", layout=Layout("text"))
    expected = [" ".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    assert data.tokenizer.decode(plain(data.streams["train"].read(1, 10**6)).tolist()).split("\n")[:-1] == list(
        filter(None, expected)
    )
    assert data.splits["train"].counts.documents == sum(
        bool(a) and not b for a, b in zip(expected, [*expected[1:], ""], strict=True)
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("split", SPLITS)
def test_rows_out_match_words_in(elmo, model, write, tmp_path, seed, split):
    lines = any_lines(seed)
    assert elmo("embed", model, write("text", "\n".join(lines)), "-o", tmp_path / "x.npy", "--split", split).code == 0
    words = [json.loads(row) for row in (tmp_path / "x.words.jsonl").read_bytes().split(b"\n")[:-1]]
    assert ["".join(own) for own in words] == ["".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    assert np.diff(np.load(tmp_path / "x.offsets.npy")).tolist() == list(map(len, words))
    found = np.load(tmp_path / "x.npy")
    assert len(found) == sum(map(len, words)) and np.isfinite(found).all() and found.any(2).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_batching_and_chunking_change_nothing(model, monkeypatch, seed):
    loaded, lines, chance = Elmo.load(model), any_lines(seed), random.Random(seed)
    expected, order = loaded.embed(lines), chance.sample(range(len(lines)), len(lines))
    monkeypatch.setattr(sweep, "_WINDOW", chance.randint(1, 50))
    monkeypatch.setattr(encoder, "_CHUNK_BYTES", 0)
    monkeypatch.setattr(encoder, "_CHUNK_WORDS", chance.randint(1, 50))
    found = loaded.embed([lines[place] for place in order], batch_size=chance.randint(1, 9))
    assert all(np.array_equal(own, expected[place]) for own, place in zip(found, order, strict=True))


@pytest.mark.parametrize("joiner", "-_")
@pytest.mark.parametrize("scheme", ["IOB1", "BIO", "BIOES", "BILOU", "BMES"])
def test_tag_schemes_give_any_spans_back(scheme, joiner):
    chance, sequences = random.Random(0), []
    for _ in range(300):
        cuts = sorted({0, 9, *chance.sample(range(9), chance.randint(0, 8))})
        spans = [Span(a, b, chance.choice(["X", "B-Y"])) for a, b in pairwise(cuts) if chance.random() < 0.7]
        sequences.append(tags_of(spans, 9, scheme, joiner))
        assert spans_of(sequences[-1]) == spans
    assert scheme_of(sequences, joiner) == scheme


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("streamed", [False, True])
def test_any_table_that_python_writes_is_read_back(tmp_path, seed, delimiter, streamed):
    lines = any_lines(seed)
    rows = [
        [f"label {n % 3}", f"a{line}\n{lines[n - 1]}b" if n % 4 == 1 else f"a{line}b"] for n, line in enumerate(lines)
    ]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([["label", "text"], *rows])
    table = read_table(open_source(tmp_path / "a.csv", streamed=streamed), Wanted())
    assert [list(row.values()) for _, row in table.rows] == rows
