"""What must hold for tokenizing, on seeded random input."""

import unicodedata

import pytest
from helpers.random_text import SEEDS, visible_lines

from elmo_cli.documents.source import Layout
from elmo_cli.tokens import encoding
from elmo_cli.tokens.corpus import CorpusFiles, tokenize
from elmo_cli.tokens.shards import model_ids


@pytest.mark.parametrize("seed", SEEDS)
def test_tokenizing_gives_any_text_back(write, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(encoding, "CHUNK_BYTES", 1 + 50 * seed)
    lines = visible_lines(seed, 300)
    data = tokenize(CorpusFiles([write("text", "\n".join(lines))], layout=Layout("text")), tmp_path / "data")
    expected = [" ".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    assert data.tokenizer.decode(model_ids(data.streams["train"].read(1, 10**6)).tolist()).split("\n")[:-1] == list(
        filter(None, expected)
    )
    assert data.splits["train"].counts.documents == sum(
        bool(a) and not b for a, b in zip(expected, [*expected[1:], ""], strict=True)
    )
