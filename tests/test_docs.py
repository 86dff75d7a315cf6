import dataclasses
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.labelled import as_conll, as_jsonl, tagged
from helpers.treebank import treebank

from elmo_cli.config import Config
from elmo_cli.tasks.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


@pytest.fixture
def readers_files(corpus, tmp_path, monkeypatch):
    """The files that the pages ask for."""
    monkeypatch.chdir(tmp_path)
    for name in ("corpus.txt", "held-out.txt", "sentences.txt"):
        Path(name).write_text("\n".join(corpus.read_text().splitlines()[:30]) + "\n")
    for seed, name in enumerate(("train.conll", "test.conll")):
        Path(name).write_text(as_conll(tagged(12, seed)))


def test_the_demo_and_the_readmes_python_run(tmp_path, monkeypatch):
    demo = [sys.executable, ROOT / "docs/demo.py", tmp_path / "runs/demo", "--steps", "20", "--config", "tiny"]
    shown = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    cosines = np.array([line.split()[-3:] for line in shown.splitlines()[-6:]], float)
    assert "per-word perplexity" in shown and (cosines[:, 0] == 1).all() and (cosines[:, 2] < 1).any()
    assert "The perplexity to read is this table's average" in shown

    monkeypatch.chdir(tmp_path)
    exec(blocks("README.md", "python")[0], names := {})
    assert [array.shape for array in names["vectors"]] == [(3, 3, 128), (4, 3, 128)]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_run(readers_files, page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if re.match("elmo |echo ", line)]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["bash", "-ec", "\n".join(lines)], env=environment, check=True)  # so small a corpus ends early
    assert np.load("vectors.npy").shape[1] == 3 and Path("tagger/report.html").exists()


@pytest.mark.parametrize("page", ["docs/parsing.md", "docs/annotating.md"])
def test_the_loops_of_the_manual_run(elmo, readers_files, model, page):
    """In this process, on a model that is there already, and with few epochs."""
    shutil.copytree(model, "model")
    spans = [{"text": " ".join(words), "label": [[0, len(words[0]), tags[0]]]} for words, tags in tagged(12)]
    for name in ("story.txt", "pool.txt"):
        shutil.copy("corpus.txt", name)
    for name in ("train.conllu", "test.conllu", "notes.jsonl", "test.jsonl"):
        Path(name).write_text(as_jsonl(spans) if name.endswith("jsonl") else treebank(6))
    for line in blocks(page, "sh")[0].splitlines():
        if (words := shlex.split(line, comments=True)[1:])[0] != "train":
            run = elmo(*words, *["--epochs", 0.5, "--set", "hidden=8"] * (words[0] == "fit"))
            assert run.code == 0, run.err
    for block in blocks(page, "python"):
        exec(block, {})
    assert Path("story.conllu" if "parsing" in page else "found/000001.ann").exists()


def test_the_manuals_python_runs_and_its_own_assertions_hold(elmo, readers_files, model):
    shutil.copytree(model, "model")
    assert elmo("export", "model", "-o", "model.onnx").code == 0
    names = {}
    for block in blocks("docs/python.md", "python") + blocks("docs/published.md", "python"):
        exec(block, names)
    assert names["loss"] < 0.5 and names["vectors"].shape == (2, 3, 3, 48)


def test_the_reference_is_that_of_the_code_and_every_command_has_an_example():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()


@pytest.mark.parametrize(("page", "keys"), [("config.md", Config), ("tasks.md", Settings)])
def test_every_key_is_documented(page, keys):
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text("utf-8")))
    assert documented >= {field.name for field in dataclasses.fields(keys)}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings]
