"""What the cases share: running commands on a clock, and the models that several of them stand on."""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from data import ENGLISH, lines_of, public

ROOT = Path(__file__).resolve().parents[2]
SEEDS = 0, 1, 2

# A process's peak memory starts from its parent's, so a small one stands between.
_METER = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6))
sys.exit(code)
"""


class Failed(Exception):
    """Raised after a case's last row, if its figures break a promise. They are recorded all the same."""


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


@cache
def _version():
    """Once for a run, so that a commit meanwhile does not make it pretrain again."""
    return os.environ.get("WORKSPACE") or git("rev-parse", "--short", "HEAD:elmo_cli")


def workspace(name):
    """A folder under runs/ for this version of the package, so that no run reuses a model that other code made.

    WORKSPACE=NAME names the folder instead, to time changed code on the same models.
    """
    folder = ROOT / "runs/bench" / _version() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def python(*arguments, interpreter=sys.executable, cwd=ROOT):
    """A process's last line of `output`, its `wall` and `cpu` seconds, and the `peak` GB of its largest part."""
    command, start = list(map(str, [interpreter, *arguments])), time.monotonic()
    done = subprocess.run([sys.executable, "-c", _METER, *command], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr}\nThis failed: {' '.join(command)}")
    *_, output, usage = ["", *done.stdout.splitlines()]
    cpu, peak = map(float, usage.split())
    return {"output": output, "wall": time.monotonic() - start, "cpu": cpu, "peak": peak}


def elmo(command, *arguments, tree=ROOT):
    """A command's JSON result, with what `python` measures. `tree` is the checkout whose package runs."""
    if "--out" in arguments:
        arguments += ("--overwrite",)
    run = python("-m", "elmo_cli", command, *arguments, "--json", cwd=tree)
    return json.loads(run["output"]) | run


def take_turns(jobs, turns=3):
    """Each job's median of every number that it returns. The order alternates, so that noise hurts all alike."""
    runs, order = {name: [] for name in jobs}, list(jobs)
    for _ in range(turns):
        for name in order:
            runs[name].append(jobs[name]())
        order.reverse()
    return {name: _medians(results) for name, results in runs.items()}


def _medians(results):
    keys = [key for key, value in results[0].items() if isinstance(value, int | float)]
    return {key: statistics.median(result[key] for result in results) for key in keys}


def seconds_of(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def cost(run):
    return {"seconds": f"{run['wall']:.1f}", "peak GB": f"{run['peak']:.2f}"}


def mean_and_spread(scores):
    if len(scores) == 1:
        return f"{scores[0]:.1f}"
    return f"{statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f}"


def predicted(path, key):
    return [json.loads(line)[key] for line in lines_of(path)]


def pretrained(name, corpus, minutes):
    model = workspace("models") / f"{name}-{minutes:g}"
    if not (model / "summary.json").exists():
        run = elmo("train", *corpus, "--out", model, "--minutes", minutes)
        Path(f"{model}.json").write_text(json.dumps(run), "utf-8")
    return model


def pretraining_of(model):
    """What `elmo` returned when `pretrained` made it."""
    return json.loads(Path(f"{model}.json").read_text("utf-8"))


def english_model():
    return pretrained("english", list(map(public, ENGLISH)), 30)
