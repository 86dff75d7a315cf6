import dataclasses
import json
import re
import shlex
import time
from itertools import pairwise

import pytest
from helpers.commands import TINY
from helpers.text import made_up_text

from elmo_cli.pretrain import cost, plan, schedule
from elmo_cli.pretrain.step import Learner
from elmo_cli.training.budget import Budget

SIZES = [10**3, 10**5, 10**6, 3 * 10**7, 10**9]


def planned(tokens, minutes, workers=2, **settings):
    situation = plan.Situation("piece", min(tokens // 10, 32_000), tokens, workers)
    return plan.plan(settings, situation, minutes * 60 * cost.NOMINAL_RATE)


@pytest.mark.parametrize("workers", [1, 2, 16])
@pytest.mark.parametrize("tokens", SIZES)
def test_more_minutes_never_plan_less_and_always_fit_the_budget_and_memory(tokens, workers):
    budgets = [0.25 * 4**power for power in range(9)]
    configs = [planned(tokens, minutes, workers) for minutes in budgets]
    for minutes, config in zip(budgets, configs, strict=True):
        assert (config.steps - 1) * config.step_tokens * cost.token_work(config) <= minutes * 60 * cost.NOMINAL_RATE
        assert cost.peak_bytes(config) < 2e9
    for less, more in pairwise(configs):
        assert less.width <= more.width and less.steps * less.step_tokens <= more.steps * more.step_tokens


def test_a_long_run_has_larger_batches_unless_it_is_counted_in_steps():
    assert [planned(10**9, minutes).batch_size for minutes in (2.5, 120)] == [32, 128]
    assert [planned(10**7, 1, epochs=epochs).batch_size for epochs in (0.8, 0.9, 1.3, 1.7)] == [32, 64, 96, 128]
    assert planned(10**9, 120, steps=50_000).batch_size == 32


def test_a_batch_that_memory_cannot_hold_does_not_cost_a_long_run_its_width():
    config = planned(10**9, 3000)
    assert config.width == planned(10**9, 3000, batch_size=32).width > 256 and config.batch_size < 128


def test_only_repeated_text_is_regularised():
    small, large = planned(10**5, 5), planned(10**9, 5)
    assert small.dropout > 0.2 and small.activation_penalty > 0
    assert large.dropout == large.activation_penalty == 0


def test_what_the_user_sets_wins():
    chosen = {"width": 100, "layers": 3, "dropout": 0.05, "batch_size": 5, "window": 7, "tied": False, "steps": 11}
    assert dataclasses.asdict(planned(10**6, 1, **chosen)).items() >= chosen.items()
    assert planned(10**6, 1, epochs=0.5, batch_size=10, window=50).steps == 1000


def test_the_rate_warms_up_holds_and_decays_and_dropout_grows():
    config = planned(10**6, 1, steps=100, warmup=0.1, decay=0.5)
    assert [schedule.intensity(config, step).rate for step in (0, 30, 74, 99)] == pytest.approx([0.05, 1, 0.51, 0.01])
    assert [schedule.intensity(config, step).dropout for step in (3, 17, 80)] == pytest.approx([0.05, 0.25, 1])


def test_a_new_total_keeps_the_past_and_spreads_the_rest():
    config = schedule.with_total(planned(10**6, 1, steps=100), 50, 70)
    assert [schedule.progress(config, step) for step in (25, 50, 60, 70)] == pytest.approx([0.25, 0.5, 0.75, 1])


@pytest.mark.parametrize(
    "seconds_at",
    [
        lambda now: 0.1,
        lambda now: 0.1 if now < 300 else 0.4,
        lambda now: 0.3 if now < 450 else 0.05,
        lambda now: 0.1 + now / 2000,
        lambda now: 40 if 100 < now < 100.11 else 0.1,
    ],
    ids=["steady", "slows down", "speeds up", "drifts", "stalls once"],
)
def test_the_decay_ends_on_the_deadline_however_the_speed_changes(seconds_at):
    config, pacer, now, rates = planned(10**6, 1, steps=4000), schedule.Pacer(600, 10**9), 0, []
    while len(rates) < config.steps:
        rates.append(schedule.intensity(config, len(rates)).rate)
        now += (taken := seconds_at(now))
        config = pacer.adjust(config, len(rates), taken, 600 - now)
    assert now == pytest.approx(600, rel=0.01)
    assert rates[-1] < 0.01 and all(a >= b for a, b in pairwise(rates[rates.index(1) :]))
    assert rates == [schedule.intensity(config, step).rate for step in range(config.steps)]


@pytest.fixture
def slowing_clock(monkeypatch):
    """Time passes only in steps, which take 0.2 s, or 0.5 s outside "quick". Set "fail" to crash."""
    clock, real = {"now": 0.0, "quick": (0, 20), "fail": float("inf")}, Learner.step

    def step(self, *arguments):
        if self.direction == 0:
            clock["now"] += 0.2 if clock["quick"][0] <= clock["now"] < clock["quick"][1] else 0.5
            assert clock["now"] < clock["fail"]
        return real(self, *arguments)

    monkeypatch.setattr(Learner, "step", step)
    monkeypatch.setattr(time, "monotonic", lambda: clock["now"])
    monkeypatch.setattr("elmo_cli.api.elmo.Budget", lambda: Budget(clock=time.monotonic))
    return clock


def test_minutes_are_kept_and_the_saved_config_repeats_the_run(elmo, write, tmp_path, slowing_clock):
    corpus, first, second = write("corpus", made_up_text(3000)), tmp_path / "first", tmp_path / "second"
    summary = elmo("train", corpus, "--minutes", 1, *TINY, "--set", "valid_tokens=300", "-o", first, "--json").json
    assert slowing_clock["now"] == pytest.approx(60, rel=0.05)
    config = json.loads((first / "config.json").read_text())
    assert config["steps"] == summary["steps"] < 0.7 * config["pace"][0][1]
    repeat = elmo("train", corpus, "--config", first / "config.json", "-o", second, "--json").json
    figures = {key: value for key, value in summary.items() if key.startswith("valid_")}
    rows = {row["step"]: row for row in map(json.loads, (first / "metrics.jsonl").read_text().splitlines())}
    assert figures.items() <= repeat.items() and figures.items() <= rows[summary["best_step"]].items()
    assert summary["valid_tokens"] == pytest.approx(0.05 * summary["corpus"]["tokens"], rel=0.05)
    assert (first / "weights.safetensors").read_bytes() == (second / "weights.safetensors").read_bytes()


def test_a_busy_moment_does_not_shrink_the_plan(elmo, write, tmp_path, slowing_clock):
    slowing_clock |= {"quick": (3, 20), "fail": 8}
    with pytest.raises(AssertionError):
        elmo("train", write("corpus", made_up_text(30_000)), "--minutes", 30, *TINY, "-o", tmp_path / "m")
    steps = json.loads((tmp_path / "m/config.json").read_text())["steps"]
    assert 0.8 < steps * 0.2 / (30 * 60) < 1


def test_a_few_steps_do_not_replace_a_model_and_more_minutes_continue_them(elmo, corpus, tmp_path, slowing_clock):
    arguments = ["train", corpus, "-o", tmp_path / "m", *TINY, "--overwrite"]
    assert elmo(*arguments, "--steps", 2).code == 0
    before = (tmp_path / "m/weights.safetensors").read_bytes()
    assert elmo(*arguments, "--minutes", 0.1).refused("too few to learn from", "--resume")
    assert (tmp_path / "m/weights.safetensors").read_bytes() == before
    assert "Resuming from step" in elmo(*arguments, "--minutes", 1, "--resume").err
    assert (tmp_path / "m/weights.safetensors").read_bytes() != before


def test_the_advice_for_a_longer_run_continues_it_with_its_settings(elmo, write, tmp_path, slowing_clock):
    flags = ["--steps", 60, "--seed", 7, "--unit", "word", "--set", "layers=1", *TINY, "-o", tmp_path / "my model"]
    shown = elmo("train", write("corpus", made_up_text(1000)), *flags).out
    longer = elmo(*shlex.split(re.search("To train for longer:  elmo (.*)", shown)[1]), "--json")
    config = json.loads((tmp_path / "my model/config.json").read_text())
    assert "Resuming from step 60" in longer.err and longer.json["steps"] > 200
    assert (config["seed"], config["unit"], config["layers"], config["width"]) == (7, "word", 1, 24)


def test_a_resumed_run_spends_what_is_left_of_its_minutes(elmo, write, tmp_path, slowing_clock):
    arguments = ["train", write("corpus", made_up_text(3000)), "--minutes", 1, *TINY, "-o", tmp_path / "m", "--json"]
    slowing_clock["fail"] = 35
    with pytest.raises(AssertionError):
        elmo(*arguments, "--set", "checkpoint_steps=1")
    slowing_clock |= {"now": 1000, "fail": float("inf")}
    assert elmo(*arguments, "--resume").code == 0
    assert slowing_clock["now"] - 1000 == pytest.approx(25, abs=3)
    last = json.loads((tmp_path / "m/metrics.jsonl").read_text().splitlines()[-1])
    assert last["learning_rate"] < 0.02 * json.loads((tmp_path / "m/config.json").read_text())["learning_rate"]


def test_a_corpus_larger_than_the_budget_is_sampled_from_all_over_with_a_notice(elmo, write, tmp_path):
    corpus = write("corpus", "".join(f"part{number // 10_000} of ten\n" for number in range(100_000)))
    flags = ["--unit", "word", "--steps", 2, "--set", "most_characters=260000", "-o", tmp_path / "m"]
    run = elmo("train", corpus, *flags)
    assert "20% of it is taken" in run.err
    assert int(run.err.split("epochs over ")[1].split()[0].replace(",", "")) == pytest.approx(0.95 * 80_000, rel=0.1)
    assert elmo("train", corpus, *flags, "--resume").code == 0
