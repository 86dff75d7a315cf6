"""Record what a release stores, for tests/test_released.py. Run it once, and never over an old record.

PYTHONPATH=RELEASED_CODE:tests python tests/samples/record.py tests/samples/VERSION
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from io import TextIOWrapper
from pathlib import Path

from helpers import labelled
from helpers.bilm import write_bilm
from helpers.commands import run_main
from helpers.text import made_up_text

import elmo_cli

TRAIN = "--steps 120 --set width=8 --set cells=12 --set batch_size=8 --set window=12"
MODELS = {
    "pieces": "data",
    "words": "inputs/corpus.txt --unit word",
    "characters": "inputs/corpus.txt --config characters --set filters=[[1,4],[3,6]] --set letter_size=4",
}
FIT = "--epochs 8 --set hidden=8 --set word_size=8 --set projection=0 --set dropout=0.05 --set learning_rate=0.02"
TASKS = {  # the model, the suffix of the labelled file, and the raw input
    "tag": ("pieces", "conll", "raw.txt"),
    "classify": ("characters", "csv", "raw.txt"),
    "pair": ("words", "csv", "pairs.txt"),
    "srl": ("warm", "conll", "raw.txt"),
    "qa": ("words", "jsonl", "questions.txt"),
    "coref": ("words", "jsonl", "documents.txt"),
}
RAW = {
    "raw.txt": "The cat sees a dog.\n\nThe  farmer paints a café (today), and rests!\na sailor , The river avoids\n",
    "pairs.txt": "The cat sees a dog\tThe cat rests\nThe bird likes a café.\tThe garden rests\n",
    "questions.txt": "The cat sees what?\tThe cat sees a dog. The bird sees a bank.\n"
    "The river sees what?\tThe sailor sees a bird. The farmer sees a cat.\n",
    "documents.txt": "The cat sees a dog. Then it rests. The dog finds a bank. Then it rests.\n\n"
    "The bird likes a river. Then it rests.\n",
}


def run(command):
    with tempfile.TemporaryFile() as file, redirect_stdout(out := TextIOWrapper(file, "utf-8")):
        assert run_main(*command.split()) == 0, command
        out.seek(0)
        return out.read()


def labelled_text(task, count, seed):
    return {
        "tag": labelled.as_conll(labelled.tagged(count, seed)),
        "classify": labelled.as_csv(labelled.classified(count, seed)),
        "pair": labelled.as_csv(labelled.paired(count, seed), "text_a,text_b,label"),
        "srl": labelled.roles(count, seed),
        "qa": labelled.as_jsonl(labelled.questions(count // 2, seed)),
        "coref": labelled.as_jsonl(labelled.documents(count // 2, seed)),
    }[task]


def from_python(scratch):
    """Each task's inputs and predictions, and the loss of a run that was resumed for four steps."""
    found = {}
    for task, (_, _, raw) in TASKS.items():
        inputs = [line.split("\t") if "\t" in line else line for line in RAW[raw].splitlines()]
        if task in ("tag", "classify", "srl"):
            inputs.append(["The", "New York", "cat", "sees", "a", "dog."])
        found[task] = inputs, elmo_cli.Task.load(f"tasks/{task}", precision="fp32").predict(inputs)
    model = shutil.copytree("models/pieces", scratch / "resumed")
    run(f"train data --out {model} --resume --steps 124 --precision fp32")
    return found | {"resumed_loss": json.loads(run(f"eval {model} data --precision fp32 --json"))["average"]["loss"]}


def record(scratch):
    for name in ("inputs", "models", "outputs"):
        Path(name).mkdir()
    for name, text in (RAW | {"corpus.txt": made_up_text(90)}).items():
        Path("inputs", name).write_text(text, "utf-8")
    run("tokenize inputs/corpus.txt --valid inputs/documents.txt --vocab-size 310 --out data")
    for name, arguments in MODELS.items():
        run(f"train {arguments} {TRAIN} --out models/{name}")
    options, weights = write_bilm(scratch)
    for state in ("zero", "warm"):
        run(f"import {options} {weights} --state {state} --out models/{state}")
    commands = ["eval models/pieces data --json"]
    commands += [f"eval models/{name} inputs/raw.txt --json" for name in MODELS]
    commands += [f"embed models/{name} inputs/raw.txt --out outputs/{name}.npy" for name in (*MODELS, "zero", "warm")]
    variants = ["--context document --layers top", "--split unicode --layers 0,2", "--pool mean --layers average"]
    for number, flags in enumerate([*variants, "--split unicode --mix tasks/tag"]):
        commands.append(f"embed models/pieces inputs/raw.txt {flags} --out outputs/pieces-{number}.npy")
    for task, (model, suffix, raw) in TASKS.items():
        (train := scratch / f"{task}.{suffix}").write_text(labelled_text(task, 120, 0))
        (test := Path("inputs", train.name)).write_text(labelled_text(task, 4, 1))
        run(f"fit models/{model} {train} --task {task} {FIT} --out tasks/{task}")
        for folder in (f"tasks/{task}", f"../v2/tasks/{task}"):  # the second is a baseline
            commands += [f"predict {folder} inputs/{raw}", f"predict {folder} {test}", f"eval {folder} {test} --json"]
    printed = {}
    for command in commands:
        lines = run(f"{command} --precision fp32").splitlines()
        printed[command] = None if command.startswith("embed") else [json.loads(line) for line in lines]
    Path("commands.json").write_text(json.dumps(printed, ensure_ascii=False) + "\n", "utf-8")
    Path("python.json").write_text(json.dumps(from_python(scratch), ensure_ascii=False) + "\n", "utf-8")
    for path in [*Path().rglob("*.html"), *Path().rglob("*.svg"), *Path().rglob("README.md")]:
        path.unlink()  # nothing reads these back
    for name in ("words", "characters"):
        shutil.rmtree(f"models/{name}/checkpoints")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
