"""The budget, each task's stages, and the rule for which is kept, without fitting."""

import math

import pytest
from torch import nn

from elmo_cli.fitting.results import Result, Results
from elmo_cli.fitting.state import FitState
from elmo_cli.tasks.kind import kind_named
from elmo_cli.tasks.recipes import HEAD, Job, Role, Stage
from elmo_cli.tasks.settings import Settings
from elmo_cli.training.budget import Budget

STUDENTS = "teacher-2 teacher-3 student-1 student-2"


def test_a_part_of_a_budget_spends_the_wholes_time():
    now = [7.0]
    whole = Budget(10, lambda: now[0])  # 570 seconds, and 30 for closing
    now[0] += 70
    part = whole.part(0.2)
    part.charge(40)
    assert (part.seconds_left(), whole.seconds_left(), whole.seconds_spent()) == pytest.approx((60, 460, 110))
    assert whole.minutes_needed(1000) == 20 and Budget().part(0.5).seconds_left() == math.inf


@pytest.mark.parametrize(
    ("task", "job", "names"),
    [
        ("tag", {}, "head"),
        ("tag", {"has_minutes": True}, "head larger-head hurried-larger-head"),
        ("tag", {"has_minutes": True, "chosen": ["hidden"]}, "head"),
        ("tag", {"has_minutes": True, "settings": Settings(head="linear")}, "head"),
        ("tag", {"has_raw_text": True, "compared_layers": [0, 1]}, f"head layer-0 layer-1 {STUDENTS}"),
        ("spans", {"has_minutes": True}, "head larger-head hurried-larger-head"),
        ("parse", {"has_raw_text": True}, f"segmenter head {STUDENTS} fine-tuning"),
        ("qa", {"has_minutes": True}, "head"),
        *(
            (task, {"has_minutes": True}, "head head-2 head-3 head-4 head-5")
            for task in ("classify", "pair", "multilabel", "regress")
        ),
    ],
)
def test_each_task_has_its_recipe(task, job, names):
    assert [stage.name for stage in kind_named(task).recipe(Job(**{"settings": Settings()} | job))] == names.split()


def result(score=50, width=1, words=100, is_cut_short=False, is_starved=False, stops_early=True):
    state = FitState(
        arithmetic="", settings={}, data={}, threads=1, metrics=[{"score": score}], stops_early=stops_early
    )
    return Result(nn.Linear(width, 1), state, 10, words, is_cut_short, is_starved)


@pytest.mark.parametrize(
    ("stops_early", "later", "kept"),
    [
        (True, [{"score": 70}, {"score": 60}], 1),
        (True, [{"score": 40}], 0),
        (True, [{}], 1),
        (True, [{"width": 2}], 0),
        (True, [{"score": 70, "is_starved": True}], 0),
        (False, [{"score": 70}, {"score": 10}], 2),
        (False, [{}, {"is_cut_short": True, "words": 99}], 1),
        (False, [{"is_cut_short": True, "words": 100}], 1),
    ],
)
def test_which_stage_is_kept(stops_early, later, kept):
    each = [result(stops_early=stops_early), *(result(**fields) for fields in later)]
    stages = [Stage(str(number or HEAD), "", Role.CANDIDATE, Settings()) for number in range(len(each))]
    results = Results(zip(stages, each, strict=True))
    results[Stage("teacher", "", Role.TEACHER, Settings())] = result(99)
    assert results.kept is each[kept]


@pytest.mark.parametrize(
    ("task", "has_minutes", "student_score", "heads"),
    [("classify", True, 40, 5), ("classify", True, 60, 1), ("classify", False, 40, 1), ("tag", True, 40, 1)],
)
def test_teachers_that_no_student_beats_are_averaged_where_more_heads_would_be(task, has_minutes, student_score, heads):
    recipe = kind_named(task).recipe(Job(Settings(), has_minutes=has_minutes, has_raw_text=True))
    results = Results(
        {stage: result(student_score if "student" in stage.name else 50 - n) for n, stage in enumerate(recipe)}
    )
    assert len(results.networks) == heads and results.networks[0] is results.kept.network


def test_a_stage_that_goes_on_from_another_has_its_history():
    found = result(words=10).after(result(words=30, is_cut_short=True))
    assert found.words_read == 40 and found.is_cut_short


@pytest.mark.parametrize(
    ("task", "starts"),
    [("parse", {"student-1": "head", "student-2": "student-1", "fine-tuning": "student-2"}), ("tag", {})],
)
def test_only_a_parser_goes_on_from_its_first_head(task, starts):
    results, found = Results(), {}
    for stage in kind_named(task).recipe(Job(Settings(), has_raw_text=True)):
        if start := results.start_of(stage):
            found[stage.name] = next(done.name for done in results if results[done] is start)
        results[stage] = result()
    assert found == starts
