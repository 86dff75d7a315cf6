"""Label Studio's exports, and our predictions under its own validator."""

import json

import pytest
from helpers.labelled import SMALL, classified

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import REVIEWED
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError


def result(control, to_name="body", **value):
    return {"from_name": control, "to_name": to_name, "type": list(value)[-1], "value": value}


def task(number, text, *annotations, **others):
    listed = [{"id": number, "completed_by": 1, "result": results} for results in annotations]
    return {"id": number, "annotations": listed, "data": {"note": text}, **others}


def setup(*controls):
    return f'<View><Text name="body" value="$note"/>{"".join(controls)}</View>'


def control(tag, name, *values):
    options = "".join(f'<{tag[:-1]} value="{value}"/>' for value in values)
    return f'<{tag} name="{name}" toName="body">{options}</{tag}>'


@pytest.fixture
def read(write):
    def run(tasks, annotation, **layout):
        source = open_source(write("export.json", json.dumps(tasks)), Layout(**layout))
        return list(read_documents(source, Wanted(annotation, labelled=True))[0])

    return run


def minimal(tasks, config, write, tmp_path):
    """As Label Studio's own exporter writes them."""
    converter = pytest.importorskip("label_studio_sdk.converter").Converter(config, str(tmp_path))
    converter.convert_to_json_min(str(write("full.json", json.dumps(tasks))), str(tmp_path / "min"), is_dir=False)
    return json.loads((tmp_path / "min/result.json").read_text("utf-8"))


def test_only_what_a_person_submitted_is_a_label(read):
    name = result("who", start=0, end=3, text="Ida", labels=["PER"])
    tasks = [
        task(1, "Ida rows", [name], []),
        task(2, "Ida naps", predictions=[{"result": [name]}]),
        task(3, "Ida digs", annotations=[{"result": [name], "was_cancelled": True}]),
        task(4, "Ida hums", annotations=[{"result": []}, {"result": [name], "ground_truth": True}]),
        task(5, "Ida sews", [name, result("who", start=4, end=8, text="sews", labels=[])]),
    ]
    documents = read(tasks, RANGES)
    assert [(d.fields["id"], RANGES.of(d) and RANGES.of(d)[0][:3]) for d in documents] == [
        (1, (0, 3, "PER")),
        (1, []),
        (2, None),
        (3, None),
        (4, (0, 3, "PER")),
        (5, None),
    ]
    assert [bool(d.fields.get(REVIEWED)) for d in documents[:4]] == [True, True, False, False]
    with pytest.raises(ElmoError, match="has predictions and no annotation"):
        read(tasks[1:3], RANGES)


@pytest.mark.parametrize("annotation", [LABEL, LABELS])
def test_one_control_is_learned(read, annotation):
    answers = [result("urgent", choices=["yes"]), result("solved", choices=["no"]), result("stars", rating=2)]
    tasks = [task(1, "The pump leaks", answers), task(2, "Nobody has read this")]
    with pytest.raises(ElmoError, match=r"urgent on body.*solved on body.*stars on body, for --task regress.*--label"):
        read(tasks, annotation)
    found = [annotation.of(document) for document in read(tasks, annotation, label="solved")]
    assert found == ["no" if annotation == LABEL else ["no"], None]
    assert [VALUE.of(document) for document in read(tasks, VALUE)] == [2, None]


def test_spans_belong_to_the_text_that_their_control_labels(read):
    spans = [result("who", "title", start=0, end=3, text="Ida", labels=["PER"])]
    (document,) = read([task(1, "", spans, data={"text": "She won the race", "title": "Ida wins"})], RANGES)
    assert document.text == "Ida wins"


@pytest.mark.parametrize(
    ("annotation", "tag", "value", "expected"),
    [
        (VALUE, '<Rating name="verdict" toName="body"/>', {"rating": 4}, [4, None, None]),
        (VALUE, '<Number name="verdict" toName="body"/>', {"number": 2.5}, [2.5, None, None]),
        (LABEL, control("Choices", "verdict", "a"), {"choices": ["a"]}, ["a", None, None]),
        (LABELS, control("Choices", "verdict", "a", "b"), {"choices": ["a", "b"]}, [["a", "b"], [], None]),
    ],
)
def test_the_minimal_export_reads_as_the_full_one(read, write, tmp_path, annotation, tag, value, expected):
    tasks = [
        task(1, "The pump leaks oil", [result("verdict", **value)]),
        task(2, "It was read", []),
        task(3, "It was not"),
    ]
    for export in (tasks, minimal(tasks, setup(tag), write, tmp_path)):
        assert [annotation.of(document) for document in read(export, annotation)] == expected


@pytest.mark.parametrize("kind", ["classify", "spans"])
def test_label_studio_accepts_predictions_for_the_project_that_they_are_for(elmo, write, tmp_path, kind):
    interface = pytest.importorskip("label_studio_sdk.label_interface").LabelInterface
    rows = classified(12)
    tag, labels = ("Choices", {label for _, label in rows}) if kind == "classify" else ("Labels", {"FIRST"})

    def answer(name, text, label):
        return result(
            name, **{"choices": [label]} if kind == "classify" else {"start": 0, "end": 3, "labels": ["FIRST"]}
        )

    tasks = [task(n, text, [answer("verdict", text, label)]) for n, (text, label) in enumerate(rows)]
    flags = ["--task", kind, "--baseline", "--epochs", 20, *SMALL, "-o", tmp_path / "task"]
    assert elmo("fit", "none", write("train.json", json.dumps(tasks)), *flags).code == 0
    elsewhere = [task(1, "", [answer("other", *rows[0])], data={"memo": rows[0][0]})]
    for pool, config in [
        (write("pool.txt", rows[0][0]), setup(control(tag, "verdict", *labels))),
        (write("pool.json", json.dumps(elsewhere)), setup(control(tag, "other", *labels)).replace("$note", "$memo")),
    ]:
        (written,) = json.loads(elmo("predict", tmp_path / "task", pool, "--out-format", "label-studio").out)
        (prediction,), project = written["predictions"], interface(config)
        assert project.validate_task({"data": written["data"]})
        assert prediction["result"] and project.validate_prediction(prediction, return_errors=True) == []


def test_an_exports_texts_are_a_corpus(write):
    path = write("a.json", json.dumps([task(1, "Ida rows home", []), task(2, "Bo digs", [])]))
    assert list(running_text(path, None, Layout(text=("note",)))) == ["Ida rows home", "", "Bo digs", ""]
