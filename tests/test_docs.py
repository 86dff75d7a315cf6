import dataclasses
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from subprocess import CompletedProcess

import numpy as np
import pytest
from helpers.commands import replaced, run_main

from elmo_cli.config import Config
from elmo_cli.tasks.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
write_examples = runpy.run_path(str(ROOT / "docs/examples.py"))["write_examples"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def without_numbers(line):
    """Measurements differ between machines, and with them the widths of columns and whether p is given as a bound."""
    line = re.sub(r"elmo-[0-9a-f]{8}|\d+([.,:]\d+)*", "0", line).replace("p < 0", "p = 0")
    return " ".join(line.split())


def assert_shown(shown, printed):
    """The lines that a page shows were printed, in that order. `...` stands for anything."""
    remaining = map(without_numbers, printed.splitlines())
    for line in shown:
        pattern = ".*".join(re.escape(part.strip()) for part in without_numbers(line).split("..."))
        if line != "...":
            assert any(re.fullmatch(pattern, found) for found in remaining), f"{line!r} is not in:\n{printed}"


def with_small_budget(arguments):
    if arguments[0] == "train" and arguments[-2] == "--minutes":
        return [*arguments[:-2], "--steps", 20]
    if arguments[0] == "learn":  # with too little raw text for self-training
        quick = ("epochs=12", "hidden=16", "learning_rate=0.02", "dropout=0", "noise=0")
        return replaced(arguments, "--minutes", 60, "--corpus", "new.txt", *(f"--set={setting}" for setting in quick))
    if arguments[0] == "fit" and "--epochs" not in arguments:
        return [*arguments, "--epochs", 8]
    return arguments


@pytest.fixture(scope="module")
def notes_model(tmp_path_factory):
    """What the tutorial trains, for the pages that follow it."""
    folder = tmp_path_factory.mktemp("notes")
    write_examples(folder)
    assert run_main("train", folder / "corpus.txt", "--out", folder / "model", "--steps", 60) == 0
    return folder / "model"


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "console") or p.stem == "python"], ids=lambda p: p.name)
def test_a_pages_examples_run_and_print_what_it_shows(elmo, notes_model, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_examples(tmp_path)
    shutil.copytree(notes_model, "runs/demo/model")
    session = "".join(blocks(page, "console"))
    if "--out model " not in session:
        shutil.copytree(notes_model, "model")
    for example in re.split(r"^\$ ", session, flags=re.M)[1:]:
        command, *shown = example.splitlines()
        program, *arguments = shlex.split(command)
        if program == "head":
            assert shown == Path(arguments[1]).read_text("utf-8").splitlines()[: -int(arguments[0])]
            continue
        run = elmo(*with_small_budget(arguments))
        assert (run.code != 0) == ("\nError: " in example), run.err
        assert_shown(shown, run.err + run.out)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


def test_the_demo_runs(tmp_path, monkeypatch, capsys):
    def run_here(command, check):
        assert command[:3] == [sys.executable, "-m", "elmo_cli"]
        return CompletedProcess(command, run_main(*command[3:]))

    demo = runpy.run_path(str(ROOT / "docs/demo.py"))
    monkeypatch.setattr("subprocess.run", run_here)
    demo["main"](tmp_path, ["--steps", "20", "--config", "tiny", "--set", "vector_size=0", "--vocab-size", "1000"])
    shown = capsys.readouterr().out
    cosines = np.array([line.split()[-3:] for line in shown.splitlines()[-6:]], float)
    assert "per-word perplexity" in shown and (cosines[:, 0] == 1).all() and (cosines[:, 2] < 1).any()


def test_the_reference_is_that_of_the_code_and_every_command_has_an_example():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == runpy.run_path(str(ROOT / "docs/reference.py"))["page"]()


@pytest.mark.parametrize(("page", "keys"), [("config.md", Config), ("tasks.md", Settings)])
def test_every_key_is_documented(page, keys):
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text("utf-8")))
    assert documented >= {field.name for field in dataclasses.fields(keys)}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (name or page.name)).read_text("utf-8"), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_source_that_a_page_names_exists(page):
    """A path starts from the repository or the package. In "`name` in `path`", the file must have the name."""
    text = " ".join(page.read_text("utf-8").split())
    ending = r"(?:\.py|\.sh|/)" if page.stem in ("architecture", "contributing") else r"\.py"
    for name, path in re.findall(rf"(?:`(\w+)` in )?`([\w./-]+{ending})`", text):
        places = [folder / path for folder in (ROOT, ROOT / "elmo_cli", ROOT / "elmo_cli/tasks/tag")]
        found = next((place for place in places if place.exists()), None)
        assert found, path
        assert not name or re.search(rf"\b{name}\b", found.read_text("utf-8")), f"{name} in {path}"
