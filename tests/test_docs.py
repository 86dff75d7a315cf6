import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from elmo_cli.config import Config

ROOT = Path(__file__).parents[1]


def test_the_demo_and_the_readmes_python_run(tmp_path, monkeypatch):
    demo = [sys.executable, ROOT / "docs/demo.py", tmp_path / "runs/demo", "--steps", "20", "--config", "tiny"]
    shown = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    cosines = np.array([line.split()[-3:] for line in shown.splitlines()[-6:]], float)
    assert "perplexity a word" in shown and (cosines[:, 0] == 1).all() and (cosines[:, 2] < 1).any()

    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1], names := {})
    assert [array.shape for array in names["vectors"]] == [(3, 3, 128), (4, 3, 128)]


def test_every_config_key_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/config.md").read_text("utf-8")))
    assert documented >= {field.name for field in dataclasses.fields(Config)}
