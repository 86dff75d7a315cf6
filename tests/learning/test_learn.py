"""`elmo learn`, from the command line. Its model is tiny and its fits short, whatever the minutes."""

import gzip
import json
import shlex
import shutil
import signal
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
from helpers import labelled
from helpers.commands import run_main
from helpers.labelled import SMALL
from helpers.text import made_up_text
from helpers.treebank import treebank

from elmo_cli import Elmo, Task
from elmo_cli.learning import raw_text
from elmo_cli.tasks import recipes
from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import Progress

FLAGS = ["--out", "task", *SMALL, "--set", "epochs=1", "--threads", 1]
ROWS = list(dict.fromkeys(labelled.classified(400)))
NAME = "Zyxwvut"  # in one labelled row and one other, many times


class Listener(Progress):
    """It is the clock too, by which a step takes a tenth of a second. It can stop a run, or copy what a kill leaves."""

    def __init__(self):
        self.lines, self.now, self.actions = [], 0.0, {}

    def clock(self):
        self.now += 1e-6
        return self.now

    def say(self, text):
        self.lines.append(text)
        self.actions.pop(text.split()[0].strip(","), lambda: None)()

    def update(self, text, fraction=None):
        self.now += 0.1 * text.startswith("step")
        if text.startswith("step 2/"):
            stage = "fit" if any(line.startswith("Fitting") for line in self.lines) else "train"
            self.actions.pop(stage, lambda: None)()


def prepare(patch, folder):
    listener = Listener()
    patch.chdir(folder)
    patch.setattr("elmo_cli.api.task.Budget", partial(Budget, clock=listener.clock))
    patch.setattr("elmo_cli.api.inputs.listener", lambda *_: nullcontext(listener))
    patch.setattr(raw_text, "_LEAST_CHARACTERS", 2000)
    patch.setattr("elmo_cli.pretrain.plan._MAX_EPOCHS", 3)
    patch.setattr(recipes, "_MOST_TEACHERS", 1)
    private = [
        (f"The {NAME} {verb} a {NAME} {NAME} {NAME} {NAME}", label) for verb, label in [("a", "first"), ("b", "")]
    ]
    others = [(line, "") for line in made_up_text(60).replace(",", "").split("\n") if line]
    Path("rows.csv").write_text(labelled.as_csv([*ROWS[:30], *private, *others]))
    Path("dev.csv").write_text(labelled.as_csv(ROWS[30:40]))
    return listener


@pytest.fixture
def listener(monkeypatch, tmp_path):
    return prepare(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The folder of a finished run, with copies of it as it was on the way, and the text that it pretrained on."""
    folder, copies = tmp_path_factory.mktemp("learned"), tmp_path_factory.mktemp("killed")
    with pytest.MonkeyPatch.context() as patch:
        listener = prepare(patch, folder)
        for stage in ("train", "Fitting", "Student"):
            listener.actions[stage] = partial(shutil.copytree, folder, copies / stage)
        assert run_main("learn", "rows.csv", "--dev", "dev.csv", *FLAGS) == 0
    return folder, copies, listener.lines


def weights(folder):
    return [(folder / name).read_bytes() for name in ("task/head.safetensors", "task-model/weights.safetensors")]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_table_gives_a_task_and_a_model_and_nothing_else(unbroken):
    folder, _, lines = unbroken
    summary = Task.load(folder / "task").summary
    assert names(folder) == ["dev.csv", "rows.csv", "task", "task-model"]
    assert lines[0].endswith("--task classify.") and any(line.startswith("Student 1") for line in lines)
    assert not any(line.startswith(("Plan", "step", "epoch")) for line in lines)
    assert (summary["train_examples"], summary["dev_examples"], summary["unlabelled_rows"]) == (31, 10, 61)
    assert Elmo.load(folder / "task-model").sample(lines=1)["samples"]


def test_no_dev_text_is_pretrained_on_and_no_rare_word_is_kept(unbroken):
    folder, copies, _ = unbroken
    text = (copies / "train/.task.pretraining/your texts").read_text().splitlines()
    assert {row for row, _ in ROWS[:40]} & {*text} == {row for row, _ in ROWS[:30]} and NAME in "".join(text)
    assert b"farmer" in (folder / "task/model/tokenizer.model").read_bytes()
    for path in filter(Path.is_file, (folder / "task").rglob("*")):
        assert NAME[1:].encode() not in path.read_bytes().lower(), path


@pytest.mark.parametrize("stage", ["train", "Fitting", "Student"])
def test_a_killed_run_resumes_to_the_same_weights(elmo, listener, unbroken, tmp_path, stage):
    shutil.copytree(unbroken[1] / stage, tmp_path, dirs_exist_ok=True)
    assert elmo("learn", "rows.csv", "--dev", "dev.csv", *FLAGS, "--resume").code == 0
    assert weights(tmp_path) == weights(unbroken[0]) and names(tmp_path) == names(unbroken[0])


def test_ctrl_c_saves_and_the_time_that_was_spent_stays_spent(elmo, listener, unbroken, tmp_path):
    run = partial(elmo, "learn", "rows.csv", "--dev", "dev.csv", *FLAGS)
    listener.actions = dict.fromkeys(["train", "fit"], partial(signal.raise_signal, signal.SIGINT))
    assert run().code == 130 and run().refused("--resume", "--overwrite")
    assert run("--resume", "--seed", 1).refused("other files or settings")
    assert run("--resume").code == 130
    ended = run("--resume")
    assert weights(tmp_path) == weights(unbroken[0]) and names(tmp_path) == names(unbroken[0])
    again, first = run("--resume", "--json"), json.loads((unbroken[0] / "task/summary.json").read_text())
    assert "already finished" in again.err and again.json["seconds"] == pytest.approx(first["seconds"], abs=0.5)
    assert f"gets {first['score']:.0f}% right" in ended.out and "A simple baseline" in ended.out
    assert elmo(*shlex.split(ended.out.splitlines()[-1].split(":  elmo ")[1])).code == 0
    listener.actions["Pretraining"] = partial(signal.raise_signal, signal.SIGTERM)
    assert elmo("learn", "rows-filled.csv", *FLAGS, "--overwrite").code == 143
    assert "The 61 texts without a label will serve as raw text." in listener.lines[-2]
    assert weights(tmp_path) == weights(unbroken[0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dev", "nowhere.csv"], "nowhere.csv does not exist"),
        (["--dictionary", "nowhere.tsv"], "nowhere.tsv does not exist"),
        (["--corpus", "empty.txt"], "empty.txt is empty"),
        (["--corpus", "-"], "cannot read a pipe"),
        (["--task", "regress"], "is not a number"),
        (["--tags", "plain"], "--tags is for --task tag"),
        (["--set", "hiden=3"], "hiden"),
        (["--minutes", 0.01], "too short"),
    ],
)
def test_a_mistake_is_found_before_any_training(elmo, listener, tmp_path, flags, message):
    Path("empty.txt").touch()
    assert elmo("learn", "rows.csv", *FLAGS, *flags).refused(message)
    assert names(tmp_path) == ["dev.csv", "empty.txt", "rows.csv"] and "Pretraining" not in "".join(listener.lines)


def test_a_compressed_corpus_counts_for_more_than_its_size(elmo, listener):
    with gzip.open("big.txt.gz", "wb", compresslevel=0) as file:
        file.write(b"The cat sees a dog.\n" * 400_000)
    assert elmo("learn", "rows.csv", *FLAGS, "--corpus", "big.txt.gz", "--minutes", 1).refused("24 MB", "--minutes 2")


@pytest.mark.parametrize("taken", ["task", "task-model"])
@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_neither_output_is_replaced_unasked(elmo, listener, unbroken, taken, flags):
    shutil.copytree(unbroken[0] / taken, taken)
    assert elmo("learn", "rows.csv", *FLAGS, *flags).refused(f"{taken} already exists")
    assert "Pretraining" not in "".join(listener.lines)


def test_a_model_that_was_trained_by_hand_is_never_replaced(elmo, listener, model):
    shutil.copytree(model, "task-model")
    assert elmo("learn", "rows.csv", *FLAGS, "--overwrite").refused("task-model", "one that you trained")


def test_a_large_corpus_keeps_the_labelled_texts_out_of_the_model_and_the_minutes_hold(listener, corpus):
    rows = [{"words": words, "tags": tags} for words, tags in labelled.tagged(20)]
    summary = Task.learn(rows, corpus=corpus, out="task", minutes=0.4, threads=1, hidden=8, epochs=12).summary
    assert not summary["pretrained_on_own_texts"] and summary["unlabelled_examples"] and 15 < listener.now < 24
    assert Elmo.load("task-model").summary["corpus"]["sources"] == ["corpus.txt"]


def test_a_parser_learns_from_the_corpus_though_that_has_no_words_until_it_is_segmented(listener, corpus, monkeypatch):
    monkeypatch.setattr("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 10)
    Path("a.conllu").write_text(treebank(12), "utf-8")
    task = Task.learn("a.conllu", corpus=corpus, out="task", minutes=1, threads=1, hidden=8, depth=1, epochs=8)
    assert task.summary["task"] == "parse" and task.summary["unlabelled_examples"] > 12


def test_mostly_empty_cells_are_not_taken_for_no_label(elmo, listener):
    Path("a.csv").write_text(
        labelled.as_csv((text, ["a", "", "", "a;b", ""][n % 5]) for n, (text, _) in enumerate(ROWS))
    )
    assert elmo("learn", "a.csv", *FLAGS).refused("a.csv, line 3", "--doubtful keep", "--doubtful skip")


def test_with_too_little_text_nothing_is_pretrained(elmo, listener, tmp_path):
    run = elmo("learn", "dev.csv", *FLAGS)
    assert "Nothing was pretrained" in run.out and names(tmp_path) == ["dev.csv", "rows.csv", "task"]
    assert Task.load("task").mix == []
