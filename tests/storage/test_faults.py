"""Full disks, kills and manifests that cannot be trusted."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from helpers.commands import TINY
from helpers.labelled import as_conll, tagged
from helpers.stopping import KILLED_AT_RENAME

from elmo_cli import ElmoError, storage


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("command", ["tokenize", "train", "embed", "fit"])
def test_a_full_disk_is_named_and_the_old_output_stays(elmo, model, corpus, write, tmp_path, monkeypatch, command):
    arguments = {
        "tokenize": [corpus],
        "train": [corpus, "--steps", 2, *TINY],
        "embed": [model, corpus],
        "fit": [model, write("a.conll", as_conll(tagged(20))), "--task", "tag", "--epochs", 1],
    }[command] + ["-o", tmp_path / "out.npy", "--overwrite"]
    assert elmo(command, *arguments).code == 0
    before, real, calls = contents(tmp_path), os.fsync, iter([True, True, False])

    def fsync(descriptor):
        if not next(calls, False):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    assert elmo(command, *arguments).refused("out.npy", "No space left", "Free some space")
    assert {path: kept for path, kept in contents(tmp_path).items() if ".unfinished" not in str(path)} == before


def test_an_output_that_cannot_be_written_is_named(elmo, corpus, write):
    assert elmo("tokenize", corpus, "-o", write("a file", "") / "data").refused("a file", "Check the path")


def killed(count, target, *arguments):
    command = [sys.executable, "-c", KILLED_AT_RENAME, str(count), target, *map(str, arguments)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


def test_a_kill_between_the_two_moves_of_an_overwrite_loses_no_folder(elmo, corpus, write, tmp_path):
    other, out = write("texts/other", "other words"), tmp_path / "place/out"
    assert elmo("tokenize", corpus, "-o", out).code == 0
    before = contents(out.parent)
    killed(1, str(out), "tokenize", other, "-o", out, "--overwrite")
    assert not out.exists()
    assert elmo("tokenize", other, "-o", out).refused("already exists")
    assert contents(out).items() == before.items()


def test_vectors_never_stand_beside_another_runs_offsets(elmo, model, corpus, write, tmp_path):
    assert elmo("embed", model, corpus, "-o", tmp_path / "x.npy").code == 0
    killed(1, "x.npy", "embed", model, write("other", "a cat"), "-o", tmp_path / "x.npy", "--overwrite")
    assert not (tmp_path / "x.npy").exists()
    assert elmo("embed", model, corpus, "-o", tmp_path / "x.npy", "--overwrite").code == 0
    assert not list(tmp_path.glob(".*"))


def test_token_data_names_no_file_outside_its_folder(elmo, corpus, tmp_path):
    assert elmo("tokenize", corpus, "-o", tmp_path / "data").code == 0
    shutil.copy(tmp_path / "data/train-00000.npy", tmp_path)
    (manifest := tmp_path / "data/data.json").write_text(manifest.read_text().replace('"train"', '"../train"'))
    assert elmo("info", tmp_path / "data").refused("damaged")


@pytest.mark.parametrize("kind", storage.VERSIONS)
def test_every_format_asks_for_an_upgrade_past_its_version(kind, tmp_path):
    with pytest.raises(ElmoError, match="Upgrade elmo"):
        storage.unstamp(kind, json.dumps({"format": kind, "version": storage.VERSIONS[kind] + 1}), tmp_path)


def test_a_full_disk_under_hdf5_is_a_message(model, corpus, tmp_path):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-m", "elmo_cli", "embed", model, corpus, "-o", tmp_path / "x.hdf5", "--backend", "reference"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "Free some space" in done.stderr and not list(tmp_path.iterdir())
