"""Results as text."""

from pathlib import Path

import pytest
import typer

from elmo_cli.cli import results
from elmo_cli.cli.app import app


def test_the_table_of_many_labels_shows_the_commonest():
    labels = {f"L{n:02d}": {"precision": 1.0, "recall": 2.0, "f1": 3.0, "support": n} for n in range(61)}
    lines = results.task_scores({"labels": labels, "metric": "accuracy", "score": 50.0, "examples": 1, "words": 2})
    assert [line.split()[0] for line in lines[1:-3]] == list(labels)[1:]
    assert lines[1].split() == ["L01", "1.00", "2.00", "3.00", "1"]
    assert lines[-3:] == ["--json also has 1 rarer label.", "accuracy: 50.00", "1 example; 2 words."]


def after_training(options, tokens=90, epochs=0.5):
    defaults = {option.name: option.default for option in typer.main.get_command(app).commands["train"].params}
    summary = {"steps": 9, "tokens": tokens, "epochs": epochs, "seconds": 60, "tokens_per_second": 1.5}
    summary |= {"verdict": "improving", "valid_perplexity": 5.0, "valid_tokens": 7}
    return list(results.training(summary, [Path("a.csv")], defaults | {"out": Path("m")} | options))


@pytest.mark.parametrize(
    ("tokens", "epochs", "said"),
    [  # the first three are points of the measured curves
        (7_100_000, 0.8, "up to 3 points"),
        (34_900_000, 1.2, "once 30 million tokens were read"),
        (7_000_000, 3.8, "only with more text"),
        (40_000, 4, "up to 3 points"),
    ],
)
def test_the_advice_says_what_more_minutes_would_buy(tokens, epochs, said):
    assert sum(said in line for line in after_training({}, tokens, epochs)) == 1


def test_the_advice_for_a_longer_run_resumes_with_the_same_data():
    options = {"steps": 9, "seed": 0, "header": False, "start_from": Path("old")}
    options |= {"assignments": ["width=8", "layers=1"], "text_column": ["my text"]}
    assert (
        "To train for longer:  elmo train a.csv --text-column 'my text' --no-header --out m --resume --minutes 4"
    ) in after_training(options)
