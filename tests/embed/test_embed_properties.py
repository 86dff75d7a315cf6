"""What must hold for embedding, on seeded random input."""

import json
import random
import unicodedata

import numpy as np
import pytest
from helpers.random_text import SEEDS, any_lines, visible_lines

from elmo_cli import Elmo
from elmo_cli.model import encoder, sweep
from elmo_cli.tokens.words import SPLITS


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("split", SPLITS)
def test_rows_out_match_words_in(elmo, model, write, tmp_path, seed, split):
    lines = visible_lines(seed)
    assert elmo("embed", model, write("text", "\n".join(lines)), "-o", tmp_path / "x.npy", "--split", split).code == 0
    words = [json.loads(row) for row in (tmp_path / "x.words.jsonl").read_bytes().split(b"\n")[:-1]]
    assert ["".join(line) for line in words] == ["".join(unicodedata.normalize("NFC", line).split()) for line in lines]
    assert np.diff(np.load(tmp_path / "x.offsets.npy")).tolist() == list(map(len, words))
    found = np.load(tmp_path / "x.npy")
    assert len(found) == sum(map(len, words)) and np.isfinite(found).all() and found.any(2).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_batching_and_chunking_change_nothing(model, monkeypatch, seed):
    loaded, lines, chance = Elmo.load(model), any_lines(seed), random.Random(seed)
    expected, order = loaded.embed(lines), chance.sample(range(len(lines)), len(lines))
    monkeypatch.setattr(sweep, "WINDOW", chance.randint(1, 50))
    monkeypatch.setattr(encoder, "CHUNK_BYTES", 0)
    monkeypatch.setattr(encoder, "CHUNK_WORDS", chance.randint(1, 50))
    found = loaded.embed([lines[place] for place in order], batch_size=chance.randint(1, 9))
    assert all(np.array_equal(array, expected[place]) for array, place in zip(found, order, strict=True))
