"""A task's scores and mix as text."""

from typing import Any

from elmo_cli.cli import display

_OTHER_SCORES = ("precision", "recall", "macro_f1", "exact_match", "predicate_f1", "mention_f1")
_MOST_ROWS = 60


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
