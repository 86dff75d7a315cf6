"""Record a task of each kind and an unfinished fit, for tests/test_stored_versions.py. Never run it over an old record.

PYTHONPATH=RELEASED_CODE:tests python tests/samples/record_tasks.py tests/samples/task-VERSION
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from signal import SIGINT, raise_signal
from unittest import mock

from helpers import labelled
from helpers.commands import run_main
from helpers.text import made_up_text
from helpers.treebank import treebank

from elmo_cli import Task
from elmo_cli.api import Progress

TRAIN = "--steps 60 --vocab-size 300 --set width=6 --set batch_size=8 --set window=12 --set vector_size=2"
FIT = (
    "--epochs 8 --precision fp32 --threads 1 --set hidden=6 --set word_size=6 --set projection=0 --set depth=1 "
    "--set affix_size=0 --set character_size=4 --set dropout=0.05 --set learning_rate=0.03"
)
TEXTS = ["The cat sees a dog.", "The Quillon’s 12 birds likes atta river. The farmer doesn't rest."]
INPUTS = {
    "pair": [[TEXTS[0], "The cat rests"], TEXTS],
    "qa": [["The cat sees what?", " ".join(TEXTS)]],
    "srl": ["The cat sees a dog that rests", *TEXTS],
    "coref": ["The cat sees a dog. Then it rests. The cat likes a river. Then it rests.", *TEXTS],
}


def files():
    clauses = labelled.clauses(40, 0)
    rows = [(f"The {a} {verb} a {b}s word{'abc'[n % 3] * n}", a, b) for n, (a, verb, b) in enumerate(clauses)]
    spans = (
        {"text": text, "label": [[0, 4 + len(a), "WHO"], [at := text.index(f" {b}s") + 1, at + len(b), "KIND"]]}
        for text, a, b in rows
    )
    return {
        "tag.conll": labelled.as_conll([*labelled.tagged(40), (["Quillon", "rests"], ["B-WHOM", "O"])]),
        "classify.csv": labelled.as_csv(labelled.classified(50)),
        "pair.csv": labelled.as_csv(labelled.paired(40), "text_a,text_b,label"),
        "srl.conll": labelled.roles(120),
        "qa.jsonl": labelled.as_jsonl(labelled.questions(15)),
        "coref.jsonl": labelled.as_jsonl(labelled.documents(15)),
        "multilabel.jsonl": labelled.as_jsonl({"text": text, "labels": [a, b]} for text, a, b in rows),
        "regress.csv": labelled.as_csv([(text, str(len(a) + 0.5)) for text, a, _ in rows], "text,value"),
        "spans.jsonl": labelled.as_jsonl(spans),
        "parse.conllu": treebank(24),
    }


def fit(model, path, out, flags=""):
    return run_main("fit", model, path, "--task", path.stem, "--out", out, *FIT.split(), *flags.split())


class Stopper(Progress):
    """Stops a fit after its tenth step."""

    def update(self, text, fraction=None):
        if text.startswith("step 10/"):
            raise_signal(SIGINT)


def record(scratch):
    for name, text in (files() | {"corpus.txt": made_up_text(90)}).items():
        (scratch / name).write_text(text, "utf-8")
    assert run_main("train", scratch / "corpus.txt", "--out", model := scratch / "model", *TRAIN.split()) == 0
    fits = {Path(name).stem: (name, "") for name in files()}
    fits |= {"heads": ("classify.csv", "--minutes 2"), "bag": ("multilabel.jsonl", "--baseline")}
    expected = {}
    for out, (name, flags) in fits.items():
        assert fit(model, scratch / name, Path("tasks", out), flags) == 0
        inputs = INPUTS.get(out, TEXTS)
        expected[out] = inputs, Task.load(Path("tasks", out), precision="fp32").predict(inputs)
    Path("unfinished").mkdir()
    path = Path(shutil.copy(scratch / "tag.conll", "unfinished"))
    with mock.patch("elmo_cli.api.inputs.listener", lambda *_: nullcontext(Stopper())):
        assert fit("tasks/tag/model", path, path.with_suffix("")) == 128 + SIGINT
    shutil.rmtree("unfinished/tag-stopped-1")  # a task like the others, which resuming does not read
    Path("expected.json").write_text(json.dumps({"flags": FIT, "tasks": expected}, ensure_ascii=False) + "\n", "utf-8")
    for path in [*Path().rglob("*.html"), *Path().rglob("README.md")]:
        path.unlink()  # nothing reads these back


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
