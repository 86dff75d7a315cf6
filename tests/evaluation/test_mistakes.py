"""The list of errors that eval writes."""

import csv

import pytest
from helpers.labelled import as_jsonl, nested


@pytest.mark.parametrize("suffix", [".csv", ".html"])
def test_errors_are_listed_most_confident_first_and_stay_text(elmo, spans, write, tmp_path, suffix):
    rows = [
        *nested(6, 1),
        {
            "id": "=1+1",
            "text": "The cat sees two dogs. <b>",
            "label": [[0, 7, "ALL"], [8, 12, "WHO"], [13, 21, "ALL"], [17, 20, "KIND"]],
        },
    ]
    result = elmo(
        "eval", spans, write("test.jsonl", as_jsonl(rows)), "--errors", out := tmp_path / f"e{suffix}", "--json"
    ).json
    assert result["interval"][0] < result["score"] < result["interval"][1] == 100
    if suffix == ".html":
        assert "<mark>The cat</mark> sees two dogs. &lt;b&gt;" in out.read_text("utf-8")
        assert elmo("eval", spans, tmp_path / "test.jsonl", "--errors", out).refused("already exists")
        return
    found = list(csv.DictReader(out.read_text("utf-8").splitlines()))
    shown = [(row["text"], row["gold"], row["predicted"], row["place"], row["id"]) for row in found]
    assert shown[0] == ("The cat", "ALL", "WHO", "line 7", " =1+1") and shown[-1] == (
        "sees",
        "WHO",
        "",
        "line 7",
        " =1+1",
    )
    assert len(found) == result["errors"]
