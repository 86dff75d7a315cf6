"""Learning from unlabelled text."""

import re

import pytest
from helpers import labelled
from helpers.treebank import treebank

from elmo_cli import ElmoError, Task
from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import Interrupted
from elmo_cli.fitting import unlabelled
from elmo_cli.tasks.kind import kind_named

SMALL = {"hidden": 8, "projection": 16, "word_size": 8}
ROWS = [{"words": words, "tags": tags} for words, tags in labelled.tagged(90)]
RAW = [" ".join(row["words"]) for row in ROWS[30:70]]


def fit(model, out, **options):
    return Task.fit(model, ROWS[:30], task="tag", out=out, **SMALL | {"epochs": 2, "unlabelled": RAW} | options)


def test_a_student_learns_its_teachers_labels(model, tmp_path, watcher):
    task = fit(model, tmp_path / "task", epochs=14, hidden=24, projection=0)
    stages = [line.split(",")[0] for line in watcher.lines if line.startswith(("Teacher", "Student"))]
    assert stages == ["Teacher 2", "Teacher 3", "Student 1", "Student 2"]
    assert task.summary["unlabelled_examples"] > 30 and task.evaluate(ROWS[70:])["score"] > 90


def test_a_fit_stopped_in_a_teacher_and_then_in_a_student_equals_an_unbroken_one(model, tmp_path, watcher):
    fit(model, tmp_path / "whole")
    for stage in ("Teacher 2", "Student 2"):
        watcher.stop(stage)
        with pytest.raises(Interrupted):
            fit(model, tmp_path / "broken", resume=True)
    with pytest.raises(ElmoError, match="other unlabelled text"):
        fit(model, tmp_path / "broken", resume=True, unlabelled=RAW[1:])
    fit(model, tmp_path / "broken", resume=True)
    assert (tmp_path / "broken/head.safetensors").read_bytes() == (tmp_path / "whole/head.safetensors").read_bytes()


def test_a_parser_ends_on_the_treebank_alone_and_resumes_there(model, write, tmp_path, watcher, monkeypatch):
    monkeypatch.setattr("elmo_cli.tasks.parse.segmenter_head.MOST_EPOCHS", 10)
    train, raw = write("a.conllu", treebank(12)), re.findall("# text = (.*)", treebank(12, 1))
    options = {"task": "parse", "unlabelled": raw, "epochs": 2, "depth": 1, **SMALL}
    last = "The student, on your examples alone"
    task = Task.fit(model, train, out=tmp_path / "whole", **options)
    assert last in watcher.lines and task.summary["unlabelled_examples"] > 0

    watcher.stop(last, 1)
    with pytest.raises(Interrupted):
        Task.fit(model, train, out=tmp_path / "broken", **options)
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


def test_empty_text_and_too_short_a_budget_are_refused_before_any_work(model, write, tmp_path, watcher):
    with pytest.raises(ElmoError, match=r"raw.txt is empty"):
        fit(model, tmp_path / "task", unlabelled=write("raw.txt", "\n \n"))
    with pytest.raises(ElmoError, match=r"--minutes 0.05 is too short .* Give 0.3 or more"):
        fit(model, tmp_path / "task", minutes=0.05)
    assert not watcher.has_said("Plan")


def test_a_student_with_little_raw_text_reads_as_many_words_as_its_teacher(model, tmp_path, watcher):
    """A step takes a second, and all stages have batches of eight."""
    plain = Task.fit(model, ROWS[:9], task="tag", out=tmp_path / "plain", **SMALL).summary["steps"]
    times = {}
    watcher.say = lambda line: times.setdefault(line[:9], watcher.now)
    Task.fit(model, ROWS[:9], task="tag", out=tmp_path / "taught", unlabelled=RAW[:1], **SMALL)
    assert times["Student 2"] - times["Student 1"] > 0.8 * plain


def test_each_class_keeps_its_most_confident_labels():
    found = [("a", 0.99), ("a", 0.9), ("a", 0.95), ("a", 0.8), ("b", 0.5), ("b", 0.6)]
    documents = [Document("", probabilities={label: p}, annotations={"label": label}) for label, p in found]
    kept = kind_named("classify").trusted(documents, 0.5)
    assert [d.probabilities for d in kept] == [{"a": 0.99}, {"a": 0.95}, {"b": 0.6}]


def test_a_folder_of_raw_text_is_read_as_train_reads_it(tagger, write, tmp_path):
    write("raw/empty.txt", "")
    write("raw/.ipynb_checkpoints/a.txt", "stale")
    write("raw/wiki_00", '<doc id="1" url="u" title="t">\nboats\u200e float\n</doc>\n')
    write("raw/page.html", "<p>gulls <b>fly</b></p>")
    examples = unlabelled.read_unlabelled(tagger.fitted, [tmp_path / "raw"], Layout(), None, [])
    assert sorted(example.texts[0].words for example in examples) == [("boats", "float"), ("gulls", "fly")]


def test_raw_text_is_cut_at_its_sentences_however_long_it_is(tagger, write):
    raw = write("raw.txt", "Boats float. Gulls fly over them. " * 2000)
    examples = unlabelled.read_unlabelled(tagger.fitted, [raw], Layout(), None, [])
    assert sum(example.size for example in examples) == 2000 * 8 and len(examples) == 4000


def test_given_epochs_do_not_also_multiply_the_labelled_examples(model, tmp_path, watcher):
    times = {}
    watcher.say = lambda line: times.setdefault(line[:9], watcher.now)
    Task.fit(model, ROWS[:7], dev=ROWS[7:9], task="tag", out=tmp_path / "t", unlabelled=RAW[:1], epochs=12, **SMALL)
    assert round(times["Student 2"] - times["Student 1"]) == 12  # eight examples make one batch
