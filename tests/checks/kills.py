"""`make kills`: kill -9 each writing command at random moments: kills.py [COUNT]

Whatever is left under the output's name must be the unbroken run's, or say that it is unfinished; and repeating the
command must end on the unbroken run's files. Each run is a fork of this process, so that the moments fall in the work
and not in importing torch.
"""

import json
import logging
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1]))
from helpers.commands import TINY
from helpers.labelled import SMALL, as_conll, tagged
from helpers.text import made_up_text

from elmo_cli.cli.app import main as elmo
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.tokens import encoding

TIMED = {"summary.json", "metrics.jsonl", "curves.html", "README.md"}  # these hold clock readings


def run(arguments, kill_after=None):
    """Its exit code, and the seconds that it took."""
    began = time.monotonic()
    if not (child := os.fork()):
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        try:
            elmo([*map(str, arguments), "--threads", "1"])
        except SystemExit as end:
            os._exit(end.code or 0)
        os._exit(99)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), time.monotonic() - began


def visible(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    named = {path.relative_to(folder): path for path in paths}
    return {
        str(name): None if path.name in TIMED or "checkpoints" in name.parts else path.read_bytes()
        for name, path in named.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def looks_whole(command, out):
    return (out / "summary.json").exists() if command == "train" else out.exists()


def main(folder, count):
    torch.set_num_threads(1)  # a thread pool would not survive a fork
    torch.optim.AdamW([torch.zeros(1)])  # imports what fitting does
    for training in (True, False):
        choose_backend(training=training, threads=1)
    encoding.SHARD_TOKENS, encoding.CHUNK_BYTES = 10_000, 20_000
    logging.disable()
    for name, text in {
        "small": made_up_text(400),
        "large": made_up_text(30_000),
        "a.conll": as_conll(tagged(200)),
    }.items():
        (folder / name).write_text(text)
    assert run(["train", folder / "small", "-o", folder / "model", "--steps", 5, *TINY])[0] == 0
    commands = {
        "tokenize": [folder / "large"],
        "train": [folder / "small", *TINY, "--steps", 80, "--set", "checkpoint_steps=5", "--set", "dropout=0.2"],
        "embed": [folder / "model", folder / "small"],
        "fit": [folder / "model", folder / "a.conll", "--task", "tag", "--epochs", 2, *SMALL],
    }
    chance, place = random.Random(0), folder / "place"
    for command, arguments in commands.items():
        arguments, outcomes = [command, *arguments, "-o", out := place / "out.npy"], Counter()
        shutil.rmtree(place, ignore_errors=True)
        code, seconds = run(arguments)
        assert code == 0
        expected = visible(place)
        while outcomes.total() < count // len(commands):
            if not (replacing := chance.random() < 0.3):
                shutil.rmtree(place)
            flags = ["--overwrite"] * replacing
            was_killed = run([*arguments, *flags], chance.uniform(0, seconds))[0] == -signal.SIGKILL
            if is_whole := looks_whole(command, out):
                found = {name: content for name, content in visible(place).items() if "tokens" not in Path(name).parts}
                assert found == expected, f"{command} left an output that looks whole and is not"
            again = ["--resume", *flags] if command in ("train", "fit") else ["--overwrite"]
            assert run([*arguments, *again])[0] == 0, f"{command} could not be repeated"
            assert visible(place) == expected, f"{command} did not end as the unbroken run did"
            assert not list(place.rglob(".*")), f"{command} left {list(place.rglob('.*'))}"
            outcomes["left a whole output" if is_whole else "left none"] += was_killed
        print(f"{command}: {json.dumps(outcomes)}; every repeat equals the unbroken run", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100)
