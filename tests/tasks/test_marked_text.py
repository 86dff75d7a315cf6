"""A task predicts for marked or wrapped text what it does for the clean text, with offsets into what was given."""

import json
import textwrap
from pathlib import Path

import pytest

from elmo_cli import Task
from elmo_cli.documents.document import Document
from elmo_cli.documents.reading.visible import clean
from elmo_cli.tasks.spans import data as spans
from elmo_cli.tokens.words import SPLITS

STORED = Path(__file__).parents[1] / "samples/task-2/tasks"
PLAIN = "The farmer sees Ann Lee near the garden. Bob likes the river."
MARKED = (
    "\u200fThe far\xadmer sees \u2067Ann\u2069 \u200e Lee near the gar-\nden\u200f. B\u200bob likes\0 the river.\u061c"
)


def as_seen(value, text):
    """A prediction with clean strings, and with the text between offsets in their place."""
    if isinstance(value, dict):
        between = {"between": text[value["start"] : value["end"]]} if "start" in value else {}
        kept = {key: item for key, item in value.items() if key not in ("start", "end", "offsets", "predicted_by")}
        return {key: as_seen(item, text) for key, item in (kept | between).items()}
    if isinstance(value, list):
        return [as_seen(item, text) for item in value]
    return " ".join(clean(value).split()) if isinstance(value, str) else value


@pytest.mark.parametrize("name", ["bag", "classify", "coref", "multilabel", "parse", "regress", "spans", "tag"])
def test_marks_and_a_broken_word_change_no_prediction(name):
    task = Task.load(STORED / name)
    assert as_seen(task.predict([MARKED]), MARKED) == as_seen(task.predict([PLAIN]), PLAIN)


def test_a_parser_keeps_an_address_whole():
    addresses = ["https://example.org/a-b?c=1,2&d=it's", "jo.lee@example.org", "example.co.uk"]
    (found,) = Task.load(STORED / "parse").predict(["See ({}), {} or {}.".format(*addresses)])
    assert {word["form"] for sentence in found["sentences"] for word in sentence["words"]} > {*addresses}


@pytest.mark.parametrize(("name", "suffix"), [("tag", "conll"), ("tag", "conllu"), ("parse", "conllu")])
def test_a_broken_word_is_written_whole(elmo, write, tmp_path, name, suffix):
    text, out = write("a.jsonl", json.dumps({"text": "The gar-\nden rests"})), tmp_path / f"out.{suffix}"
    assert elmo("predict", STORED / name, text, "-o", out).code == 0
    assert "garden\t" in out.read_text()


def test_a_name_across_a_lines_end_stays_in_one_sentence():
    sentence = "Then the night nurse telephoned Ada Lindqvist about the results."
    for width in range(40, 80, 3):
        document = Document(textwrap.fill(" ".join([sentence] * 8), width)).split(SPLITS["unicode"])
        assert [" ".join(e.documents[0].text.split()) for e in spans.examples([document])] == [sentence] * 8


def test_a_task_reads_only_the_text_of_markup(elmo, write):
    page = write("page.html", "<html><title>x</title><p>The <b>farmer</b> rests</p></html>")
    (found,) = elmo("predict", STORED / "tag", page, "--json").json["predictions"]
    assert found["words"] == ["The", "farmer", "rests"]
