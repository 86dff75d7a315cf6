"""What a tokenizer and token data keep of a corpus."""

import re

import pytest
from helpers.text import made_up_text

from elmo_cli.tokens.corpus import CorpusFiles, tokenize
from elmo_cli.tokens.shards import model_ids


def lines_of(data, split="train"):
    return data.tokenizer.decode(model_ids(data.streams[split].read(1, 10**6)).tolist()).splitlines()


@pytest.mark.parametrize("unit", ["piece", "word"])
@pytest.mark.parametrize("number", ["73019482", "MRN7301948", "730-19-4826", "٧٣٠١٩٤٨٢"])
def test_no_tokenizer_holds_a_long_number_or_a_part_of_one(write, tmp_path, unit, number):
    text = "".join(f"{line} {number} in 2011\n" for line in made_up_text(60).splitlines() if line)
    tokenizer = tokenize(CorpusFiles([write("text", text)]), tmp_path / "data", unit=unit).tokenizer
    entries = [tokenizer.decode([index]) for index in range(tokenizer.size)]
    assert {entry for entry in entries if re.search(r"\d\d", entry)} <= {"2011", "201", "011", "20", "01", "11"}
    assert "2011" in entries


def test_a_repeated_line_is_read_once_and_never_from_the_validation_text(write, tmp_path, caplog):
    private, held, other = "Oona Quist was admitted on Friday.", "The ferry left the harbour at noon.", "Ref 5550123"
    lines = [private, "Yes.", private.upper(), held, other, "Yes.", private.replace(" ", " \u200e "), other]
    data = tokenize(
        CorpusFiles([write("text", "\n".join(lines))], valid=write("valid", f"{held}\n{held}")), tmp_path / "data"
    )
    assert lines_of(data) == [private, "Yes.", other, "Yes."] and lines_of(data, "valid") == [held, held]
    assert "left out: 4" in caplog.text


def test_a_corpus_that_is_all_in_the_validation_text_is_refused(elmo, corpus, write, tmp_path):
    valid = write("valid", corpus.read_text())
    assert elmo("tokenize", corpus, "--valid", valid, "-o", tmp_path / "data").refused("is in the --valid text too")
