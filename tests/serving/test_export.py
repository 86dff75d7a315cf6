"""Exported tasks, beside what torch predicts for the same task. tests/benchmarks/exported.py installs one with pip."""

import json
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import labelled
from helpers.text import NOUNS

from elmo_cli import ElmoError, Task
from elmo_cli.fitting.precision import rounded_task
from elmo_cli.serving.export import runtime
from elmo_cli.serving.export.graphs import Graphs

SAMPLES = Path(__file__).parents[1] / "samples"
TAGGER = SAMPLES / "task-3/tasks/tag"
TEXTS = [
    "The cat sees two dogs.",
    "",
    "The Quillon’s 12 birds likes atta river. The farmer doesn't rest.\n\nTHE CAT SEES A CAFÉ",
    "x",
    "the sailor follows a bird and " * 12,
]
FOR_SAMPLES = {
    "v3/tasks/regress": [*zip(TEXTS, reversed(TEXTS), strict=True), (TEXTS[4] * 5, TEXTS[4] * 8)],  # in several blocks
    "v3/tasks/variants": ["WQYKLLNGKTLKGETTTEAVDAATAEKVF", "MQYKLILNGKTLKGETTTEAVDAATAEKVF"],
}
# Nothing can be imported but Python's own modules, the packages, and what those say that they need.
ALONE = """
import json, sys
needs, texts, *folders = json.loads(sys.argv[1])
sys.path += folders
names = [folder.rpartition("for_")[2] for folder in folders]
allowed = {*needs, *("for_" + name for name in names), *sys.stdlib_module_names}

class Gate:
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] not in allowed and not name.startswith("_sysconfig"):
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Gate)
print(json.dumps([__import__("for_" + name).load().predict(texts) for name in names]))
"""


def assert_same(found, expected, tolerance=2e-4):
    """Confidences are rounded to four places."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()), tolerance)
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert found == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)


def exported(task, folder):
    """Run by elmo's own copy of the code, which spares compiling the package's."""
    task.export(folder / "ours")
    return runtime.Task(folder / "ours/ours/data", 2)


def test_packages_of_the_six_tasks_predict_side_by_side_without_torch_or_elmo(tmp_path):
    names = "tag", "spans", "parse", "heads", "multilabel", "regress"  # `heads` is five classifiers with a bag
    tasks = {tmp_path / f"for_{name}": Task.load(SAMPLES / "task-3/tasks" / name) for name in names}
    for folder, task in tasks.items():
        task.export(folder)
    project = tomllib.loads((tmp_path / "for_tag/pyproject.toml").read_text())["project"]
    needs = [need.partition(">=")[0] for need in project["dependencies"]]
    assert project["name"] == "for_tag" and not {"torch", "llvmlite"} & {*needs}
    inputs = [*TEXTS, ["Given", "words"], {"id": 7, "text": TEXTS[0]}]
    command = [sys.executable, "-I", "-c", ALONE, json.dumps([needs, inputs, *map(str, tasks)])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_same(json.loads(done.stdout), [task.predict(inputs) for task in tasks.values()])
    assert "atta" not in [word["form"] for word in json.loads(done.stdout)[2][2]["sentences"][0]["words"]]


@pytest.mark.parametrize(
    "name",
    ["0.1.0/tasks/tag", "task-2/tasks/bag", "task-2/tasks/parse", "v3/tasks/spans", "task-4/tasks/tag", *FOR_SAMPLES],
)
def test_baselines_and_tasks_of_earlier_versions(name, tmp_path):
    task, inputs = Task.load(SAMPLES / name), FOR_SAMPLES.get(name, TEXTS)
    assert_same(exported(task, tmp_path).predict(inputs), task.predict(inputs))


def test_it_can_be_pickled_and_told_an_encoding(tmp_path):
    task = Task.load(TAGGER)
    ours = pickle.loads(pickle.dumps(exported(task, tmp_path)))
    (path := tmp_path / "note.txt").write_text("The cat sees a café.", "cp1252")
    assert_same(ours.predict_file(path, encoding="cp1252")["predictions"], task.predict(["The cat sees a café."]))


def fitted(model, train, task, **options):
    small = {"epochs": 1, "hidden": 8, "threads": 1, "precision": "fp32"}
    return Task.fit(model, train, task=task, out=train.with_name("task"), **small | options)


def test_a_classifier_with_a_bag_and_several_heads(model, write, tmp_path):
    train = write("train.csv", labelled.as_csv(labelled.classified(60), "text,label"))
    task = fitted(model, train, "classify", minutes=5)
    assert task.fitted.schema.ngrams and len(task.fitted.networks) == 5
    assert_same(exported(task, tmp_path).predict(TEXTS), task.predict(TEXTS))


def test_documents_layers_given_vectors_and_a_dictionary(model, write, tmp_path):
    articles = [labelled.as_conll(labelled.tagged(3, seed)) for seed in range(20)]
    train = write("train.conll", "".join(f"-DOCSTART- O\n\n{article}" for article in articles))
    vectors = write("vectors.txt", "".join(f"{word} {n / 4} -1 {n % 3}\n" for n, word in enumerate([*NOUNS, "x"])))
    terms = write("terms.txt", f"{NOUNS[0]}\nsees a\n")
    task = fitted(model, train, "tag", layers="0,2", vectors=vectors, dictionary=terms, depth=2, document_context=True)
    ours, expected = exported(task, tmp_path), task.predict_file(train)["predictions"]
    assert_same(ours.predict_file(train)["predictions"], expected)
    assert ours.predict([expected[0]["words"]])[0]["confidences"] != expected[0]["confidences"]
    assert_same(ours.predict(TEXTS, batch_size=2, pretokenized=True), task.predict(TEXTS, pretokenized=True))


@pytest.mark.parametrize(
    ("model", "options"),
    [("characters", {"layers": "average"}), ("warm", {"head": "linear"}), ("words", {"tags": "plain", "layers": "0"})],
)
def test_each_kind_of_model(model, options, write, tmp_path):
    train = write("train.conll", labelled.as_conll(labelled.tagged(30)))
    task, inputs = fitted(SAMPLES / "0.1.0/models" / model, train, "tag", **options), [*TEXTS, "cafe\u0301 " + "y" * 60]
    assert_same(exported(task, tmp_path).predict(inputs), task.predict(inputs))


@pytest.mark.parametrize("name", ["rounded table", "characters", "pairs"])
def test_int8_rounds_as_the_kernels_do(name, model, write, tmp_path):
    """The last bit of a float now and then rounds a byte the other way, so most texts agree, and not all."""
    rows = [row[:-1] for row in (labelled.paired if name == "pairs" else labelled.classified)(40)]
    header = "text_a,text_b,value" if name == "pairs" else "text,value"
    train = write("train.csv", labelled.as_csv([(*row, f"{n % 7}.5") for n, row in enumerate(rows)], header))
    fitted(model if name == "rounded table" else SAMPLES / "0.1.0/models/characters", train, "regress", projection=8)
    exact, rounded = (Task.load(tmp_path / "task", precision=precision) for precision in ("fp32", "int8"))
    rounded.fitted = exact.fitted = rounded_task(exact.fitted, 1 / 4)
    of_exact, expected, found = (
        np.array([record["value"] for record in task.predict(["\t".join(row) for row in rows])])
        for task in (exact, rounded, exported(rounded, tmp_path))
    )
    assert np.median(abs(found - expected)) < 1.5e-6 and np.median(abs(of_exact - expected)) > 2e-5


@pytest.mark.parametrize("leak", [len, np.sort, torch.Tensor.tolist, torch.Tensor.cos, lambda x: x.add_(1)])
def test_what_would_fix_the_example_in_the_graph_is_not_traced(leak):
    with pytest.raises((NotImplementedError, TypeError), match=r"cannot be traced|no implementation"):
        Graphs(None).trace("leak", lambda given: {"x": leak(given["x"])}, {"x": np.zeros(2, np.float32)})


def test_the_command_names_the_package_and_replaces_only_its_own_files(elmo, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = elmo("export", TAGGER, "--out", "my-tagger")
    assert "pip install ./my-tagger" in run.out and "my_tagger.load()" in run.out
    assert elmo("export", TAGGER, "--out", "my-tagger").refused("--overwrite")
    write("my-tagger/LICENSE", "mine")
    assert (
        elmo("export", TAGGER, "--out", "my-tagger", "--name", "drugs", "--overwrite", "--json").json["name"] == "drugs"
    )
    assert {path.name for path in Path("my-tagger").iterdir()} == {"LICENSE", "drugs", "export.json", "pyproject.toml"}
    theirs = write("project/pyproject.toml", "mine").parent
    assert elmo("export", TAGGER, "--out", theirs, "--overwrite").refused("is not an exported package")
    assert elmo("predict", "my-tagger", write("a.txt", "a")).refused("it is an exported package")

    manifest = Path("my-tagger/drugs/data/pipeline.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"version": 99}))
    with pytest.raises(ElmoError, match="format version 99"):
        runtime.Task(manifest.parent)


def test_bad_names_and_other_tasks_are_refused(elmo, tmp_path):
    names = {"class": "keyword", "json": "Python has", "Random": "Python has", "numpy": "replace", "2nd": "a letter"}
    task = Task.load(TAGGER)
    for name, problem in (names | {"torch": "replace", "a.b": "a letter", "é": "A to Z", "": "a letter"}).items():
        with pytest.raises(ElmoError, match=f"{name!r}.*{problem}.*--name"):
            task.export(tmp_path / "out", name=name)
    assert elmo("export", TAGGER, "--out", tmp_path / "my tagger").refused("folder's name, 'my tagger'", "--name")
    assert elmo("export", TAGGER / "model", "--out", tmp_path / "out", "--name", "a").refused("Leave out --name")
    assert elmo("export", TAGGER.with_name("qa"), "--out", tmp_path / "out").refused("A qa task", "only classify")
    assert not list(tmp_path.iterdir())
