"""`.ci/environment.py`, which `make demo` and `make test` start with, on whatever Python the machine has."""

import ast
import importlib.util
import shutil
import sys
import venv
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / ".ci/environment.py"


@pytest.fixture
def environment(tmp_path):
    """The script, in a clone at `tmp_path / "clone"`."""
    (folder := tmp_path / "clone/.ci").mkdir(parents=True)
    spec = importlib.util.spec_from_file_location("environment", shutil.copy(SCRIPT, folder))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def broken(folder):
    venv.create(folder, symlinks=sys.platform != "win32")
    for python in folder.glob("*/python*"):
        if not python.is_dir():
            python.unlink()
    return folder


def test_it_has_no_syntax_that_an_old_python_lacks():
    assert ast.parse(SCRIPT.read_text(), feature_version=(3, 7)).body


@pytest.mark.parametrize(
    ("system", "processor", "libc", "refusal"),
    [
        ("Darwin", "x86_64", "", "an Intel Mac"),
        ("Linux", "armv7l", "glibc", "Linux on armv7l"),
        ("Linux", "x86_64", "", "without glibc"),
        ("FreeBSD", "amd64", "", "FreeBSD"),
    ],
)
def test_a_machine_without_torch_is_told_in_one_line(environment, monkeypatch, system, processor, libc, refusal):
    for name, value in {"system": system, "machine": processor, "libc_ver": (libc, "")}.items():
        monkeypatch.setattr(environment.platform, name, lambda value=value: value)
    with pytest.raises(SystemExit, match=f"^elmo needs torch.*{refusal}.*$"):
        environment.check_machine()


def test_an_old_python_replaces_a_broken_environment_with_one_from_uv(environment, monkeypatch, tmp_path):
    folder, made = broken(tmp_path / "clone/.venv"), []
    monkeypatch.setattr(environment, "OLDEST", (4, 0))
    monkeypatch.setattr(environment, "make_with_uv", made.append)
    environment.make(folder)
    assert made == [folder] and not folder.exists()


def test_an_environment_outside_the_clone_is_never_removed(environment, tmp_path):
    with pytest.raises(SystemExit, match="Remove it"):
        environment.make(folder := broken(tmp_path / "mine"))
    assert (folder / "pyvenv.cfg").exists()
