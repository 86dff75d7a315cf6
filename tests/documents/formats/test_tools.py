"""The formats of annotation tools, and the targets of spans, multilabel and regress."""

import json
from dataclasses import replace

import pytest
from helpers.labelled import as_jsonl
from helpers.reading import covered, read, written

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Document, Range
from elmo_cli.errors import ElmoError

TEXTS = {
    "😀 Zoe\u0308 left\r\nNew\r\nYork_City [x]": [("Zoe\u0308", "PER"), ("New\r\nYork_City", "LOC"), ("York", "A|B")],
    "Brennadalen 🌲 grew; it\\n did": [
        ("Brenna", "LOC"),
        ("Brennadalen 🌲", "ORG"),
        ("🌲 grew", "X"),
        ("🌲 grew", "Y"),
    ],
    "It rained": [],
}
SUFFIXES = {
    "brat": "",
    "doccano": ".jsonl",
    "label-studio": ".json",
    "pubtator": ".pubtator",
    "spacy": ".spacy",
    "webanno": ".tsv",
    "json": ".jsonl",
}
DOCUMENTS = [
    Document(
        text,
        fields={"id": f"d{n}"},
        annotations={"ranges": sorted(Range(text.index(s), text.index(s) + len(s), label) for s, label in spans)},
    )
    for n, (text, spans) in enumerate(TEXTS.items())
]


def accepted(path, format):
    """As the tool exports the file once a person has accepted it."""
    if format == "label-studio":
        path.write_text(path.read_text("utf-8").replace('"predictions"', '"annotations"'), "utf-8")
    return path


@pytest.mark.parametrize("format", SUFFIXES)
def test_spans_survive_a_round_trip_with_emoji_combining_marks_and_crlf(tmp_path, format):
    back = read(accepted(written(tmp_path / f"out{SUFFIXES[format]}", format, DOCUMENTS), format))
    assert [(d.fields["id"], RANGES.of(d)) for d in back] == [(d.fields["id"], RANGES.of(d)) for d in DOCUMENTS]
    spaced = format == "pubtator"  # which has two lines for a text
    assert [d.text.split() if spaced else d.text for d in back] == [text.split() if spaced else text for text in TEXTS]


@pytest.mark.parametrize("format", ["doccano", "label-studio", "spacy"])
def test_labels_survive_a_round_trip(tmp_path, format):
    sets = [["a b", "c"], [], ["c"]]
    documents = [
        replace(d, probabilities={"a b": 0.4}, annotations={"labels": own})
        for d, own in zip(DOCUMENTS, sets, strict=True)
    ]
    path = accepted(written(tmp_path / f"out{SUFFIXES[format]}", format, documents, LABELS), format)
    assert [(d.text, LABELS.of(d)) for d in read(path, LABELS)] == list(zip(TEXTS, sets, strict=True))


def test_webanno_counts_utf16_and_brat_cuts_a_span_at_a_line_end(tmp_path):
    assert "1-2\t3-7\tZoe\u0308\tPER[1]\t\n" in written(tmp_path / "a.tsv", "webanno", DOCUMENTS).read_text("utf-8")
    assert "T2\tLOC 13 16;18 27\tNew York_City\n" in (written(tmp_path / "b", "brat", DOCUMENTS) / "d0.ann").read_text(
        "utf-8"
    )


def test_brats_file_names_are_safe_and_its_folder_is_never_replaced(tmp_path):
    named = [Document("Jo", fields={"id": name}, annotations={"ranges": []}) for name in ("../x", "A", "a", "con", "")]
    folder = written(tmp_path / "out", "brat", named)
    assert sorted(path.stem for path in folder.glob("*.txt")) == ["000005", "A", "_x", "a~2", "con_"]
    with pytest.raises(ElmoError, match="may hold corrections"):
        written(folder, "brat", named)


SPAN = {"start": 3, "end": 5, "text": "Jo", "labels": ["PER"]}


@pytest.mark.parametrize(
    "row",
    [
        {"text": "😀 Jo ran", "label": [[2, 4, "PER"]]},
        {"text": "😀 Jo ran", "labels": [[3, 5, "PER"]]},  # UTF-16
        {"data": "😀 Jo ran", "id": 1, "label": [[1, 4, "PER"]]},  # a space at the edge
        {"text": "😀 Jo ran", "entities": [{"start_offset": 2, "end_offset": 4, "label": "PER"}], "relations": []},
        {"text": "😀 Jo ran", "ner": [SPAN], "annotator": 2},
        {"data": {"body": "😀 Jo ran"}, "annotations": [{"result": [{"value": SPAN}]}, {"was_cancelled": True}]},
        {"text": "a\r\nb Jo", "spans": [{"start": 4, "end": 6, "text": "Jo", "label": "PER"}]},  # CRLF as one
    ],
)
def test_each_tools_row_gives_the_same_span(write, row):
    assert covered(write("a.jsonl", as_jsonl([row, row]))) == [[("Jo", "PER")]] * 2


def test_what_cannot_be_learned_is_counted(write, caplog):
    write("b/a.txt", "Jo and Al ran")
    notes = "T1\tPER 0 2\tJo\nT2\tPER 0 2;7 9\tJo Al\nR1\tKnows Arg1:T1 Arg2:T2\t\n#1\tAnnotatorNotes T1\tx\n"
    path = write("b/a.ann", notes)
    for given in (path, path.parent, path.with_suffix(".txt")):
        assert covered(given) == [[("Jo", "PER")]]
    assert "discontinuous spans, which are not learned: 1 (first: line 2)" in caplog.text
    assert "relations, which are not learned: 1 (first: line 3)" in caplog.text


def test_tags_and_webannos_parts_of_words_are_spans_too(write):
    assert covered(write("a.conll", "Jo B-PER\nLi I-PER\nran O\n\nAl B-PER\n")) == [[("Jo Li", "PER")], [("Al", "PER")]]
    rows = "1-1\t0-7\tZentras\t_\t\n1-1.1\t0-6\tZentra\tORG\t\n1-2\t8-11\tOld\tLOC[1]\t\n"
    rows += "\n#Text=Town\n2-1\t12-16\tTown\tLOC[1]\t\n"
    path = write("a.tsv", f"#FORMAT=WebAnno TSV 3.3\n#T_SP=x.Name|value\n\n\n#Text=Zentras Old\n{rows}")
    assert covered(path) == [[("Zentra", "ORG"), ("Old\nTown", "LOC")]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.txt",
            "__label__food __label__sport Warm bread\nNothing much\n__label__food\tSoup\n__label__sport\tA set\n",
        ),
        ("a.csv", "text,label\nWarm bread,food#sport\nNothing much,\nSoup,food\nA set,sport\n"),
        ("a.csv", 'Text;Labels\nWarm bread;"food, sport"\nNothing much;\nSoup;food\nA set;sport\n'),
        ("a.csv", "text,tags\nWarm bread,food sport\nNothing much,\nSoup,food\nA set,sport\n"),
        ("a.csv", "id,text,food,sport\n1,Warm bread,1,1\n2,Nothing much,0,0\n3,Soup,1,0\n4,A set,0,1\n"),
        ("a.csv", "text,labels\nWarm bread,\"['food', 'sport']\"\nNothing much,[]\nSoup,['food']\nA set,['sport']\n"),
    ],
)
def test_sets_of_labels_as_people_write_them(write, name, content):
    expected = {"Warm bread": ["food", "sport"], "Nothing much": [], "Soup": ["food"], "A set": ["sport"]}
    assert {d.text: LABELS.of(d) for d in read(write(name, content), LABELS)} == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text;value\nA dull film;0,5\nI left early;-1,25\nQuite good;3\nNot seen;NA\n"),
        ("a.csv", "id,review,stars\n1,A dull film,.5\n2,I left early,-125e-2\n3,Quite good,3.0\n4,Not seen,\n"),
        (
            "a.txt",
            "__label__0.5 A dull film\n__label__-1.25 I left early\n__label__3 Quite good\n__label__nan Not seen\n",
        ),
    ],
)
def test_numbers_as_people_write_them(write, name, content):
    expected = {"A dull film": 0.5, "I left early": -1.25, "Quite good": 3, "Not seen": None}
    assert {d.text: VALUE.of(d) for d in read(write(name, content), VALUE)} == expected


def line(**row):
    return json.dumps({"text": "Jo ran", **row}) + "\n"


@pytest.mark.parametrize(
    ("name", "content", "annotation", "message"),
    [
        (
            "a.jsonl",
            line(spans=[]) + line(spans=[[4, 9, "X"]]),
            RANGES,
            "line 2: the span 4 to 9 .* outside its text",
        ),
        ("a.jsonl", line(spans=[{"start": 0, "end": 2, "label": "X", "text": "Al"}]), RANGES, "'Al', but .* is 'Jo'"),
        ("a.jsonl", line(spans=[{"start": 0, "end": "x", "label": "X"}]), RANGES, "line 1: .* is not a span"),
        (
            "a.txt",
            "7|t|Jo ran\n7|a|Al did\n7\t0\t2\tAl\tPER\t\n",
            RANGES,
            "line 3: the span 0 to 2 is said to be 'Al'",
        ),
        ("a.csv", "text,value\nJo ran,1\nAl did,good\n", VALUE, "line 3: the value 'good' is not a number"),
        ("a.csv", "text;value\nJo ran;1,250\nAl did;7\n", VALUE, "1,250, the comma could mark decimals or thousands"),
        (
            "a.csv",
            "text,labels\nJo ran,a|b\nAl did,a#c\n",
            LABELS,
            "split at '#', as in 'a#c', or at '|', as in 'a|b'",
        ),
        ("a.spacy", "not one", RANGES, "is not a DocBin"),
    ],
)
def test_a_bad_target_is_named_with_its_place(write, name, content, annotation, message):
    with pytest.raises(ElmoError, match=message.replace("|", r"\|")):
        read(write(name, content), annotation)


def test_offsets_count_a_cells_leading_space(write):
    assert covered(write("a.csv", 'text,spans\n" Mira sang","[[1,5,""P""]]"\n" =Al ran","[[2,4,""P""]]"\n')) == [
        [("Mira", "P")],
        [("Al", "P")],
    ]


def test_a_list_of_0_and_1_names_labels_by_position_and_flags_do_not_hide_named_labels(write):
    assert [LABELS.of(d) for d in read(write("a.jsonl", line(labels=[0, 1, 1]) + line(labels=[0, 0, 0])), LABELS)] == [
        ["1", "2"],
        [],
    ]
    path = write("a.csv", "text,codes,seen,urgent\nJo ran,a;b,1,0\nAl did,a,0,1\n")
    assert [LABELS.of(d) for d in read(path, LABELS)] == [["a", "b"], ["a"]]


def test_a_task_annotated_as_having_nothing_is_labelled_and_old_annotations_do_not_come_back(write, tmp_path):
    assert covered(write("a.jsonl", line(label=[[0, 2, "P"]], annotation_id=1) + line(annotation_id=2))) == [
        [("Jo", "P")],
        [],
    ]
    corrected = Document("Jo ran", fields={"entities": [[0, 2, "OLD"]]}, annotations={"ranges": [Range(3, 6, "NEW")]})
    assert covered(written(tmp_path / "b.jsonl", "doccano", [corrected])) == [[("ran", "NEW")]]


@pytest.mark.parametrize(
    ("annotation", "usual", "odd"), [(VALUE, "7", "1,200"), (VALUE, "0,5", "1.200"), (LABELS, "a", "a|b")]
)
def test_one_ambiguous_cell_in_a_long_file_is_refused(write, annotation, usual, odd):
    rows = [f"Jo ran {n};{odd if n == 1 else usual}" for n in range(5200)]
    with pytest.raises(ElmoError, match=r"line 3: .* could (be|mark)"):
        read(write("a.csv", "\n".join([f"text;{annotation.name}", *rows])), annotation)
