"""The benchmark runner and its page. No case is measured here."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import contextlib, json, re, sys
sys.path.insert(0, "tests/benchmarks")
import page, run
from measure import Failed

page_text = page.PAGE.read_text("utf-8")
assert page.text() == page_text, "docs/benchmarks.md is out of date: run `make docs`"
assert all(re.search(rf"<!-- {name} -->|/{name}.json|NAME={name}`", page_text) for name in run.CASES)
assert {path.name.split(".")[0] for path in page.RESULTS.iterdir()} <= set(run.CASES)

for name, points in {"minutes-english": {"2.5": "70.0", "10": "73.0"}, "minutes-120": {"120": "74.5"}}.items():
    rows = [{"minutes": x, "width, cells": "8, 8", "Toy, F1": f"{y} ± 0.3"} for x, y in points.items()]
    result = {"cores": 2, "cpu": "", "commit": "abc1234", "rows": rows}
    page.result_path(name, "").write_text(json.dumps(result), "utf-8")
assert page.curves()["Toy"] == [(2.5, 0), (10, 3), (120, 4.5)]

def toy():
    yield {"job": "sum", "seconds": "1.5"}
    yield {"job": "sort", "peak GB": "0.2"}
    raise Failed("Too slow.")

run.git = lambda command, *_: "abc1234" if command == "rev-parse" else ""
run.CASES["speed"] = run.Case(toy, "a toy")
with contextlib.suppress(SystemExit):
    run.run("speed")
run.ISA = "avx2"
run.main(["ptb", "speed"])
"""


def test_the_page_is_up_to_date_and_a_run_replaces_its_table(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/benchmarks", tmp_path / "tests/benchmarks")
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.setenv("ELMO_DATA", str(tmp_path))
    script = f"import sys; sys.path += [{str(ROOT)!r}, {str(ROOT / 'tests')!r}]{SCRIPT}"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)

    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "Too slow.")
    assert "Skipped ptb" in done.stdout and "Mikolov et al. 2010. Published at http" in done.stdout
    result = json.loads((tmp_path / "tests/benchmarks/results/speed.json").read_text("utf-8"))
    assert (result["commit"], result["seeds"]) == ("abc1234", [0]) and "torch" in result["libraries"]
    page = (tmp_path / "docs/benchmarks.md").read_text("utf-8")
    assert "| job | seconds | instructions | peak GB |\n| --- | --- | --- | --- |\n| sum | 1.5 | AVX2 |  |\n" in page
    assert "| sum | 1.5 | the CPU's best |  |\n| sort |  | the CPU's best | 0.2 |\n" in page
    assert "measured at abc1234.* Too slow." in page and "training, tokens per second" not in page
