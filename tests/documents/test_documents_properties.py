"""What must hold for tags and tables, on seeded random input."""

import csv
import random
from itertools import pairwise

import pytest
from helpers.random_text import SEEDS, any_lines

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.document import Span
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats.delimited import read_table
from elmo_cli.documents.tags import scheme_of, spans_of, tags_of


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
