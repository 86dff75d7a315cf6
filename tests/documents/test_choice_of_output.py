"""Which format a prediction is written in."""

from pathlib import Path

import pytest

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.formats import FORMATS
from elmo_cli.documents.formats.base import TaskInfo, format_named
from elmo_cli.documents.outputs import Output, writer_for
from elmo_cli.errors import ElmoError


def name_for(out, annotation, stated="auto", preferred=(), texts=1):
    task = TaskInfo(Wanted(annotation, texts), marks_spans=annotation == RANGES)
    return writer_for(Output(out and Path(out), stated), task, preferred).name


def test_the_table_and_each_format_agree():
    for name, entry in FORMATS.items():
        format = format_named(name)
        can = bool(format.read or format.read_table), bool(format.write or format.write_folder)
        assert (format.name, *can) == (name, entry.reads, entry.writes)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("a.txt", LABEL), "jsonl"),
        (("a.TSV", RANGES), "tsv"),
        (("a.conll", TAGS), "conll"),
        (("a.conll", TREES), "conllu"),
        (("a", TREES, "conll"), "conllu"),
        (("a.props", FRAMES), "props"),
        (("a.csv", RANGES, "webanno"), "webanno"),
        (("a.tsv", RANGES, "auto", ["csv", "webanno"]), "webanno"),
        (("a.tsv", LABEL, "auto", ["webanno"]), "tsv"),
        (("a", RANGES, "auto", ["doccano", "brat"]), "brat"),
        ((None, RANGES, "auto", ["brat"]), "jsonl"),
        (("a.jsonl", LABEL, "auto", ["doccano"], 2), "jsonl"),
    ],
)
def test_the_flag_wins_and_then_a_tool_that_suits_the_name(arguments, expected):
    assert name_for(*arguments) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a.xlsx", LABEL), r"cannot write \.xlsx\. End --out in \.jsonl or \.csv"),
        (("a.conllu", FRAMES), r"\.conll or .*\.props"),
        (("a", TAGS, "brat"), "brat's format has no place"),
        ((None, LABEL, "csv"), "Add --out"),
    ],
)
def test_a_format_without_room_for_the_prediction_is_refused(arguments, message):
    with pytest.raises(ElmoError, match=message):
        name_for(*arguments)
