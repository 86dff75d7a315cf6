"""Which texts are suggested for labelling."""

import json

from helpers.labelled import nested

from elmo_cli import Task


def test_suggestions_are_doubtful_new_and_unlike_each_other_in_the_tools_format(elmo, spans, write, tmp_path):
    known, odd = (
        [row["text"] for row in nested(30, 2)],
        ["zebra , zebra quux", "zebra , zebra quux !", "two two The sees ? ink"],
    )
    pool = write("pool.txt", "\n".join([nested(1)[0]["text"], *known, *odd, odd[0], ""]))
    run = elmo("suggest", spans, pool, "--count", 2, "-o", out := tmp_path / "next.jsonl", "--json")
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    assert run.json["format"] == "doccano" and all(row.keys() == {"text", "label", "predicted_by"} for row in rows)
    assert sorted(row["text"][:3] for row in rows) == ["two", "zeb"]
    assert "texts that the task was fitted on" in run.err and "repeated texts" in run.err
    assert len(Task.load(spans).suggest(odd, count=9)["predictions"]) == 3
