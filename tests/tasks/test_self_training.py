"""Learning from unlabelled text, a budget of time, and a baseline that is worth beating."""

import itertools
import random
import re
import time

import pytest
from helpers import labelled
from helpers.treebank import treebank
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from elmo_cli import ElmoError, Task
from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import Interrupted
from elmo_cli.fitting import loop, self_training, unlabelled
from elmo_cli.training.progress import Progress

SMALL = {"hidden": 8, "projection": 16, "word_size": 8}
ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(90)]
RAW = [" ".join(row["words"]) for row in ROWS[30:70]]


def fit(model, out, **options):
    return Task.fit(model, ROWS[:30], task="tag", out=out, **SMALL | {"epochs": 2, "unlabelled": RAW} | options)


class Listener(Progress):
    def __init__(self, stop_after=None):
        self.lines, self._stop_after = [], stop_after

    def say(self, text):
        self.lines.append(text)

    def update(self, text, fraction=None):
        if text.startswith("step 2/") and any(line.startswith(self._stop_after or "never") for line in self.lines):
            raise KeyboardInterrupt


def test_a_student_learns_its_teachers_labels(model, tmp_path):
    listener = Listener()
    task = fit(model, tmp_path / "task", epochs=14, hidden=24, projection=0, progress=listener)
    stages = [line.split(",")[0] for line in listener.lines if line.startswith(("Teacher", "Student"))]
    assert stages == ["Teacher 2", "Teacher 3", "Student 1", "Student 2"]
    assert task.summary["unlabelled_examples"] > 30 and task.evaluate(ROWS[70:])["score"] > 90


@pytest.mark.parametrize("stage", ["Teacher 2", "Student 2"])
def test_a_resumed_fit_equals_an_unbroken_one(model, tmp_path, stage):
    fit(model, tmp_path / "whole")
    with pytest.raises(Interrupted):
        fit(model, tmp_path / "broken", progress=Listener(stage))
    with pytest.raises(ElmoError, match="other unlabelled text"):
        fit(model, tmp_path / "broken", resume=True, unlabelled=RAW[1:])
    fit(model, tmp_path / "broken", resume=True)
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()


def test_a_parser_ends_on_the_treebank_alone_and_resumes_there(model, write, tmp_path):
    train, raw = write("a.conllu", treebank(12)), re.findall("# text = (.*)", treebank(12, 1))
    options = {"task": "parse", "unlabelled": raw, "epochs": 2, "depth": 1, **SMALL}
    listener, last = Listener(), "The student, on your examples alone"
    task = Task.fit(model, train, out=tmp_path / "whole", progress=listener, **options)
    assert last in listener.lines and task.summary["unlabelled_examples"] > 0

    class Stopper(Listener):
        def update(self, text, fraction=None):
            if last in self.lines:
                raise KeyboardInterrupt

    with pytest.raises(Interrupted):
        Task.fit(model, train, out=tmp_path / "broken", progress=Stopper(), **options)
    Task.fit(model, train, out=tmp_path / "broken", resume=True, **options)
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()


@pytest.mark.parametrize("name", ["classify", "pair", "srl", "qa", "coref"])
def test_every_task_can_learn_from_unlabelled_text(model, write, tmp_path, name):
    def content(count):
        return {
            "classify": lambda: labelled.as_csv(labelled.classified(count)),
            "pair": lambda: labelled.as_csv(labelled.paired(count), "premise,hypothesis,label"),
            "srl": lambda: labelled.roles(count),
            "qa": lambda: labelled.as_jsonl(labelled.questions(count)),
            "coref": lambda: labelled.as_jsonl(labelled.documents(count)),
        }[name]()

    suffix = ".csv" if name in ("classify", "pair") else ""
    train, raw = write(f"a{suffix}", content(6)), write(f"b{suffix}", content(12))
    task = Task.fit(model, train, task=name, out=tmp_path / "task", unlabelled=raw, epochs=1, **SMALL)
    assert task.summary["unlabelled_examples"] > 0


def test_dev_and_test_sentences_in_the_unlabelled_text_are_counted(model, write, tmp_path, caplog):
    paragraph = write("raw.txt", f"A new one. {RAW[0]}\n{RAW[1]}\n")
    task = fit(model, tmp_path / "task", dev=ROWS[30:31], unlabelled=paragraph)
    assert "also dev examples, left out: 1 (first: line 1)" in caplog.text
    task.evaluate(ROWS[30:33])
    assert "also in the unlabelled text, which inflates the score: 1 (first: row 2)" in caplog.text


def test_empty_text_and_too_short_a_budget_are_refused_before_any_work(model, write, tmp_path):
    listener = Listener()
    with pytest.raises(ElmoError, match=r"raw.txt is empty"):
        fit(model, tmp_path / "task", unlabelled=write("raw.txt", "\n \n"), progress=listener)
    with pytest.raises(ElmoError, match=r"--minutes 0.05 is too short .* Give 0.3 or more"):
        fit(model, tmp_path / "task", minutes=0.05, progress=listener)
    assert not any(line.startswith("Plan") for line in listener.lines)


@pytest.fixture
def now(monkeypatch):
    """A clock that only steps move, by a second each."""
    steps, update = itertools.count(1), loop.Fitter._update
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0] + 1e-6 * next(steps))
    monkeypatch.setattr(loop.Fitter, "_update", lambda *both: (update(*both), now.__setitem__(0, now[0] + 1)))
    return now


@pytest.mark.parametrize("unlabelled", [None, RAW])
def test_a_fit_keeps_within_its_minutes(model, tmp_path, now, unlabelled):
    task = fit(model, tmp_path / "task", minutes=1, epochs=3 if unlabelled else 500, unlabelled=unlabelled)
    assert 30 < now[0] <= 60 and task.summary["seconds"] <= 60


def test_a_teacher_that_takes_most_of_the_minutes_is_the_task(model, tmp_path, now, caplog):
    fit(model, tmp_path / "plain", epochs=10, unlabelled=None)
    task = fit(model, tmp_path / "task", epochs=10, minutes=1.2 * now[0] / 60)
    assert (tmp_path / "task/head.safetensors").read_bytes() == (tmp_path / "plain/head.safetensors").read_bytes()
    assert "none of the --minutes left" in caplog.text and task.summary["unlabelled_examples"] == 0


def test_a_student_that_the_clock_cuts_short_is_not_the_task(model, tmp_path, now, caplog):
    class Sleepy(Progress):
        def say(self, text):
            now[0] += 3600 * text.startswith("Student")

    task = fit(model, tmp_path / "task", minutes=10, progress=Sleepy())
    assert "too little of the --minutes" in caplog.text and task.summary["steps"] == 8


def test_a_fit_says_how_many_of_its_steps_the_minutes_allowed(model, tmp_path, now, caplog):
    fit(model, tmp_path / "task", minutes=0.5, epochs=100, unlabelled=None)
    assert "--minutes 0.5 allowed 28 of the 400 steps" in caplog.text


def test_a_parser_says_when_its_segmenter_was_cut_short(model, write, tmp_path, now, caplog):
    Task.fit(model, write("a.conllu", treebank(12)), task="parse", out=tmp_path / "task", minutes=4, epochs=1, **SMALL)
    assert re.search(r"--minutes 4 allowed the segmenter \d+\.\d of its usual 100.0 epochs", caplog.text)


@pytest.mark.parametrize(("scores", "stage"), [([5, 0, 0, 7, 6], 3), ([5, 0, 0, 7, 4], 3), ([5, 0, 0, 4, 6], 4)])
def test_the_stage_with_the_best_dev_score_is_the_task(model, tmp_path, monkeypatch, scores, stage):
    fitters, run = [], loop.Fitter.run
    monkeypatch.setattr(loop.Fitter, "run", lambda fitter, *rest: fitters.append(fitter) or run(fitter, *rest))
    monkeypatch.setattr(loop.Fitter, "score", property(lambda fitter: scores[fitters.index(fitter)]))
    task = fit(model, tmp_path / "task", epochs=1, patience=1)
    assert task.fitted.network.head.output.weight.equal(fitters[stage].best.head.output.weight)


def test_a_student_with_little_raw_text_reads_as_many_words_as_its_teacher(model, tmp_path):
    plain, taught = (
        Task.fit(model, ROWS[:9], task="tag", out=tmp_path / name, unlabelled=raw, **SMALL).summary["steps"]
        for name, raw in (("plain", None), ("taught", RAW[:1]))
    )
    assert taught > 0.8 * plain


def test_a_fit_that_starts_again_can_be_stopped_before_it_removes_the_old_checkpoints(model, tmp_path, caplog):
    class StopAtOnce(Progress):
        def update(self, text, fraction=None):
            raise KeyboardInterrupt

    with pytest.raises(Interrupted):
        fit(model, tmp_path / "task", progress=Listener("Plan"))
    with pytest.raises(KeyboardInterrupt):
        fit(model, tmp_path / "task", overwrite=True, progress=StopAtOnce())
    assert "stop now and add --resume" in caplog.text
    fit(model, tmp_path / "task", resume=True)
    assert "Resuming from step 2" in caplog.text


def test_each_class_keeps_its_most_confident_labels():
    found = [("a", 0.99), ("a", 0.9), ("a", 0.95), ("a", 0.8), ("b", 0.5), ("b", 0.6)]
    documents = [Document("", probabilities={label: p}, annotations={"label": label}) for label, p in found]
    kept = self_training._most_confident(documents, 0.5)
    assert [d.probabilities for d in kept] == [{"a": 0.99}, {"a": 0.95}, {"b": 0.6}]


def test_a_baseline_classifier_is_near_tf_idf_with_few_labels(model, tmp_path):
    chance, letters = random.Random(0), "abcdefghijklmnopqrst"
    common = ["".join(pair) for pair in itertools.product(letters, repeat=2)]

    def row():
        topic = chance.choice("wxyz")
        words = chance.choices(common, k=25) + [topic + word for word in chance.choices(common[:40], k=3)]
        return {"text": " ".join(chance.sample(words, 28)), "label": topic}

    train, test = [row() for _ in range(120)], [row() for _ in range(300)]
    peer = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(*zip(*(r.values() for r in train), strict=True))
    expected = 100 * peer.score(*zip(*(r.values() for r in test), strict=True))
    task = Task.fit(model, train, dev=train[:9], task="classify", out=tmp_path / "task", baseline=True)
    assert expected > 60 and task.evaluate(test)["score"] > expected - 8


def test_a_folder_of_raw_text_is_read_as_train_reads_it(model, write, tmp_path):
    task = Task.fit(model, ROWS[:30], task="tag", out=tmp_path / "task", epochs=1, **SMALL).fitted
    write("raw/empty.txt", "")
    write("raw/.ipynb_checkpoints/a.txt", "stale")
    write("raw/wiki_00", '<doc id="1" url="u" title="t">\nboats\u200e float\n</doc>\n')
    write("raw/page.html", "<p>gulls <b>fly</b></p>")
    examples = unlabelled.read_unlabelled(task, [tmp_path / "raw"], Layout(), None, [])
    assert sorted(example.texts[0].words for example in examples) == [("boats", "float"), ("gulls", "fly")]


def test_a_huge_unlabelled_text_is_cut_at_its_sentences():
    text = "Boats float. Gulls fly over them. " * 2000
    parts = [part.text for part in unlabelled._parts(Document(text))]
    assert "".join(parts) == text and len(parts) == 4 and all(part.endswith(". ") for part in parts)
