"""A task is one folder and a format is one file, each with one line elsewhere."""

import ast
import json
import re
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest
from helpers.commands import Result
from helpers.labelled import SMALL, classified

import elmo_cli
from elmo_cli.api.types import TaskName

PACKAGE = Path(elmo_cli.__file__).parent
TASKS = typing.get_args(TaskName)
ORDINARY_WORDS = {"tag", "spans", "pair", "parse"}  # which also name columns, variables and functions

TOY_TASK = """
import numpy as np

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.tasks.kind import Kind, Schema, label_set
from elmo_cli.tasks.metrics import accuracy
from elmo_cli.tasks.settings import Settings


class MoodSchema(Schema, kw_only=True):
    moods: list[str]


class Mood(Kind):
    annotation = Annotation("mood")
    schema_type = MoodSchema
    defaults = Settings()

    def schema(self, examples, name, layout):
        return MoodSchema(moods=label_set((example.gold for example in examples), name))

    def targets(self, examples, schema):
        return {"moods": np.array([schema.moods.index(example.gold) for example in examples])}

    def decode(self, examples, scores, schema, rescore):
        return [(schema.moods[row.argmax()], float(row.max())) for row in scores["moods"]]

    def annotate(self, example, prediction, schema):
        mood, confidence = prediction or (None, 0.0)
        return [self.annotation.put(example.documents[0], mood, confidences=[confidence])]

    def score(self, examples, predictions, schema):
        return accuracy([example.gold for example in examples], [found and found[0] for found in predictions])


KIND = Mood()
"""
TOY_HEAD = """
from torch import nn

from elmo_cli.tasks.layers import BiLSTM, Head, pool


class MoodHead(Head):
    def __init__(self, width, schema, settings):
        super().__init__()
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(self.context.width, len(schema.moods))

    def forward(self, x, features, ctx):
        lengths = features["lengths"]
        return {"moods": self.output(pool(self.context(x, lengths, ctx), lengths, "max")).softmax(1)}

    def loss(self, x, features, targets, ctx):
        logs = self(x, features, ctx)["moods"].log()
        return nn.functional.nll_loss(logs, ctx.tensor(targets["moods"]), reduction="sum"), len(logs)


build = MoodHead
"""
TOY_FORMAT = """
from elmo_cli.documents.formats.base import Format
from elmo_cli.documents.tables.table import table_of


def _rows(source):
    for number, line in enumerate(source.lines, 1):
        label, _, text = line.strip().partition(" ~ ")
        yield source.line(number), {"label": label, "text": text}


def _write(documents, task):
    return (f"{task.annotation.of(document)} ~ {document.text}\\n" for document in documents)


FORMAT = Format(
    name="tilde",
    description="lines with a tilde",
    suffixes=(".tilde",),
    read_table=lambda source, wanted: table_of(source, _rows(source)),
    write=_write,
)
"""
COMMANDS = """
import contextlib, io, json, sys
from elmo_cli.cli.app import main
results = []
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try: main(arguments)
        except SystemExit as end: results.append([end.code, out.getvalue(), err.getvalue()])
print(json.dumps(results))
"""


def insert(path, after, text):
    source = path.read_text("utf-8")
    assert source.count(after) == 1
    path.write_text(source.replace(after, after + text), "utf-8")


def as_tildes(rows):
    return "".join(f"{label} ~ {text}\n" for text, label in rows)


def test_a_toy_task_and_a_toy_format_are_fitted_scored_suggested_and_predicted(model, write, tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "elmo_cli")
    shutil.copytree(PACKAGE.parent / "configs", package / "configs")  # where the wheel has them
    write("elmo_cli/tasks/mood/__init__.py", TOY_TASK)
    write("elmo_cli/tasks/mood/head.py", TOY_HEAD)
    insert(package / "api/types.py", "TaskName = Literal[", '"mood", ')
    write("elmo_cli/documents/formats/tilde.py", TOY_FORMAT)
    insert(package / "documents/formats/__init__.py", "FORMATS = {\n", '    "tilde": Entry(f"{__name__}.tilde"),\n')

    rows = list(dict(classified(300)).items())
    train, test = rows[:-20], rows[-20:]
    write("train.tilde", as_tildes(train))
    write("test.tilde", as_tildes(test))
    write("wrong.tilde", as_tildes([*test[1:], (test[0][0], {"first": "second", "second": "first"}[test[0][1]])]))
    write("raw.txt", "".join(f"{text}\n" for text, _ in test))
    write("pool.txt", "".join(f"{text}\n" for text, _ in [*train[:5], *test]))
    commands = [
        ["fit", str(model), "train.tilde", "--task", "mood", "-o", "task", "--epochs", "12", *SMALL],
        ["eval", "task", "test.tilde"],
        ["eval", "task", "wrong.tilde", "--format", "tilde", "--errors", "errors.csv"],
        ["suggest", "task", "pool.txt", "--count", "3", "-o", "next.tilde", "--out-format", "tilde"],
        ["predict", "task", "raw.txt"],
        ["predict", "task", "raw.txt", "-o", "found.tilde"],
    ]
    commands = [[*command, "--json", "--threads", "1", "--backend", "reference"] for command in commands]
    script = [sys.executable, "-c", COMMANDS, json.dumps(commands)]  # it imports the copy, in its working directory
    printed = subprocess.run(script, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    fitted, right, wrong, _, predicted, _ = (Result(*result).json for result in json.loads(printed))

    assert (fitted["task"], right["score"], wrong["score"], wrong["errors"]) == ("mood", 100, 95, 1)
    assert json.loads((tmp_path / "task/task.json").read_bytes())["schema"]["moods"] == ["first", "second"]
    assert test[0][0] in (tmp_path / "errors.csv").read_text("utf-8")
    suggested = (tmp_path / "next.tilde").read_text("utf-8").splitlines()
    assert len(set(suggested)) == 3 and set(suggested) < set(as_tildes(test).splitlines())
    assert [(row["text"], row["mood"]) for row in predicted["predictions"]] == test
    assert (tmp_path / "found.tilde").read_text("utf-8") == as_tildes(test)


def words_in(name):
    return set(re.split(r"[._]", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def strings_in(nodes):
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def tasks_named_by(node):
    """A message or a line of help that mentions a task does not count."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        paths = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
        return {name for path in paths for name in re.findall(r"\btasks\.(\w+)", path)}
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return {*re.findall(r"\btasks\.(\w+)", node.value), *({node.value} - ORDINARY_WORDS)}
    if isinstance(node, ast.Compare | ast.Match) and re.search(r"\b(task|task_name|kind\.name)$", subject(node)):
        return strings_in(ast.walk(node))
    if isinstance(node, ast.keyword) and node.arg in ("task", "kind"):
        return strings_in([node.value])
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "kind_named":
        return strings_in(node.args)
    names = (getattr(node, field, None) for field in ("id", "attr", "name", "arg"))
    return {word for name in names if isinstance(name, str) for word in words_in(name)} - ORDINARY_WORDS


def subject(node):
    return ast.unparse(node.subject if isinstance(node, ast.Match) else node.left)


def mentions(source):
    """Each task that the code names, with its line."""
    return {(task, node.lineno) for node in ast.walk(ast.parse(source)) for task in tasks_named_by(node) & set(TASKS)}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from elmo_cli.tasks import parse", ["parse"]),
        ("from elmo_cli.tasks.tag.data import Tags", ["tag"]),
        ("import_module('elmo_cli.tasks.spans.head')", ["spans"]),
        ("if self.kind.name in ('tag', 'spans'): pass", ["spans", "tag"]),
        ("match task:\n    case 'pair': pass", ["pair"]),
        ("kind_named('parse')", ["parse"]),
        ("def f(is_coref): return SrlHead", ["coref", "srl"]),
        ("LIMITS = {'qa': 3}", ["qa"]),
        ("for tag in parse(row['spans']): fail('Give --task multilabel.')", []),
    ],
)
def test_the_search_for_names_finds_code_and_not_advice(source, expected):
    assert sorted({task for task, _ in mentions(source)}) == expected


def test_no_file_outside_a_tasks_folder_and_the_table_names_it():
    found = []
    for path in PACKAGE.rglob("*.py"):
        source = re.sub(r"(?m)^TaskName = .*", "", path.read_text("utf-8"))
        outside = [pair for pair in mentions(source) if not path.is_relative_to(PACKAGE / "tasks" / pair[0])]
        found += [f"{path.relative_to(PACKAGE)}:{line} names {task}" for task, line in outside]
    assert sorted(found) == []


def test_the_table_lists_every_folder_that_has_a_head():
    assert sorted(path.parent.name for path in PACKAGE.glob("tasks/*/head.py")) == sorted(TASKS)
