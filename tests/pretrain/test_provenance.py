"""What a summary records so that its run can be cited and repeated."""

import gzip
import hashlib
import platform
from pathlib import Path

import numpy as np
import torch
from helpers.commands import TINY
from helpers.text import made_up_text

from elmo_cli import Elmo, __version__
from elmo_cli.training import environment
from elmo_cli.training.progress import Progress

QUICK = ["--steps", 1, "--set", "vector_size=0", *TINY]


def test_a_model_records_its_files_hash_its_machine_and_its_software(elmo, write, tmp_path):
    first, second = made_up_text(30).encode(), gzip.compress(made_up_text(30, seed=1).encode())
    flags = [write("a.txt", first), write("b.gz", second), "--valid", write("valid", "a cat"), "-o", tmp_path / "m"]
    summary = elmo("train", *flags, "--threads", 1, *QUICK, "--json").json
    expected = hashlib.sha256(first + second).hexdigest()
    assert summary["corpus"]["sha256"] == expected and summary["threads"] == 1
    assert summary["corpus"]["valid_sha256"] == hashlib.sha256(b"a cat").hexdigest()
    versions = {"elmo": __version__, "python": platform.python_version(), "numpy": np.__version__}
    assert versions.items() <= summary["versions"].items() and torch.__version__.startswith(
        summary["versions"]["torch"]
    )
    for text in (elmo("info", tmp_path / "m").out, (tmp_path / "m/README.md").read_text()):
        assert all(fact in text for fact in (expected, summary["cpu"], f"python {versions['python']}"))
    assert tmp_path.name not in str(summary)
    assert elmo("train", *flags, "--steps", 2, "--resume", "--json").json["corpus"] == summary["corpus"]


def test_files_that_the_run_did_not_read_get_no_hash(elmo, write, tmp_path):
    text, progress = write("text", made_up_text(30)), Progress()
    assert elmo("tokenize", text, "-o", tmp_path / "data").code == 0
    of_data = elmo("train", tmp_path / "data", "-o", tmp_path / "m", *QUICK, "--json").json
    assert of_data["corpus"]["sha256"] is None
    assert f"{of_data['checksums']['train']}, of its token ids" in elmo("info", tmp_path / "m").out
    progress.say = lambda _plan: text.write_text("edited while the model trains")
    edited = Elmo.train(text, tmp_path / "n", steps=1, width=8, vector_size=0, progress=progress).summary
    assert edited["corpus"]["sha256"] is None and edited["checksums"] == of_data["checksums"]


def test_a_task_records_its_machine_and_software(elmo, tagger):
    assert tagger.summary["threads"] == 1 and tagger.summary["versions"]["numpy"] == np.__version__
    assert f"1 thread of {tagger.summary['cpu']}" in elmo("info", tagger.folder).out


def test_the_cpu_has_its_generation_and_a_name_where_linux_gives_none(monkeypatch):
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "znver3")
    monkeypatch.setattr(Path, "read_text", lambda *_, **__: "processor : 0\nmodel name\t: Some CPU @ 2GHz\nflags : a\n")
    assert environment.cpu_name() == "Some CPU @ 2GHz (znver3)"
    monkeypatch.setattr(Path, "read_text", lambda *_, **__: "processor : 0\nCPU part : 0xd0c\n")
    assert environment.cpu_name() == f"{platform.machine()} (znver3)"
