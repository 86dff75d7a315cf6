"""What `elmo fit` shows while it works, and a task's scores and mix as text."""

import time
from collections.abc import Callable
from typing import Any

from elmo_cli.cli import display
from elmo_cli.tasks.loop import Progress, Watcher
from elmo_cli.tasks.settings import Settings

_OTHER_SCORES = ("precision", "recall", "macro_f1", "exact_match", "predicate_f1", "mention_f1")
_MOST_ROWS = 60


class FitView(Watcher):
    def __init__(self, update: Callable[[str, float | None], None]) -> None:
        self._update, self._began = update, 0.0

    def planned(self, settings: Settings, train: int, dev: int) -> None:
        display.say(
            f"Plan: a {settings.head} head on {train:,} examples, for at most {settings.epochs:g} epochs in batches of "
            f"{settings.batch_size}, checked on {dev:,} others."
        )

    def embedded(self, done: int, words: int) -> None:
        self._update(f"running the language models: {done:,}/{words:,} words", done / max(words, 1))

    def stepped(self, progress: Progress, loss: float) -> None:
        self._began = self._began or time.monotonic()
        left = (time.monotonic() - self._began) / progress.step * (progress.steps - progress.step)
        self._update(
            f"step {progress.step:,}/{progress.steps:,}  loss {loss:.3f}  at most {display.duration(left)} left",
            progress.step / progress.steps,
        )

    def checked(self, row: dict[str, Any]) -> None:
        display.say(
            f"epoch {row['epoch']:.1f}  {display.duration(row['seconds'])}  loss {row['train_loss']:.3f}  "
            f"dev {row['metric']} {row['score']:.2f}"
        )


def score_lines(result: dict[str, Any]) -> list[str]:
    common = sorted(result["labels"], key=lambda label: -result["labels"][label]["support"])[:_MOST_ROWS]
    rows = [["", "precision", "recall", "F1", "support"]]
    for label in sorted(common):
        row = result["labels"][label]
        rows.append(
            [
                display.printable(label),
                *(f"{row[key]:.2f}" for key in ("precision", "recall", "f1")),
                f"{row['support']:,}",
            ]
        )
    more = len(result["labels"]) - len(common)
    others = ", ".join(f"{key} {result[key]:.2f}" for key in _OTHER_SCORES if key in result)
    return [
        *(display.table(rows) if common else []),
        *([f"--json also has the {more:,} rarer labels."] if more else []),
        f"{result['metric']}: {result['score']:.2f} ({others})",
    ]


def mix_lines(result: dict[str, Any]) -> list[str]:
    if not result["mix"]:
        return ["This is the baseline: it has no language models, and no mix."]
    weights = ", ".join(f"layer {depth} {weight:.2f}" for depth, weight in enumerate(result["mix"]))
    return [
        f"Mix: {weights}; gamma {result['gamma']:.2f}.",
        "To see what pretraining bought, fit again with --baseline.",
    ]
