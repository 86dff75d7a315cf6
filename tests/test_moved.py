"""Import paths of earlier releases."""

import pickle
import sys
from importlib import import_module

import pytest

import elmo_cli
from elmo_cli import config, errors, moved, storage


@pytest.fixture
def rows(monkeypatch):
    made_up = {"gone.inner.files": ["storage"], "gone.split": ["errors", "config"], "kernels.gone": ["errors"]}
    monkeypatch.setattr(moved, "MOVED", made_up)
    yield
    for name in [name for name in sys.modules if name.startswith("elmo_cli.") and ".gone" in name]:
        del sys.modules[name]
    vars(elmo_cli).pop("gone", None)


@pytest.mark.parametrize("old", moved.MOVED)
def test_every_old_path_imports(old):
    if old in ("kernels.gpu", "kernels.triton_cell"):
        pytest.importorskip("triton")
    import_module(f"elmo_cli.{old}")


def test_a_moved_module_is_the_same_object_even_if_its_package_is_gone(rows):
    import elmo_cli.gone.inner.files
    from elmo_cli.gone.inner import files

    from elmo_cli.kernels import gone

    assert elmo_cli.gone.inner.files is files is storage and gone is errors
    assert storage.__spec__.name == "elmo_cli.storage"
    assert pickle.loads(b"celmo_cli.gone.inner.files\nDamaged\n.") is storage.Damaged


def test_a_split_module_has_the_names_of_all_its_parts(rows):
    from elmo_cli.gone.split import Config, Interrupted

    assert Config is config.Config and Interrupted is errors.Interrupted


@pytest.mark.parametrize("name", ["elmo_cli.gone.other", "elmo_cli.gon", "json.gone"])
def test_other_names_are_still_not_found(rows, name):
    with pytest.raises(ModuleNotFoundError):
        import_module(name)
