"""A fitted task's report.html: its mix, its dev scores and its confusions. It quotes no text."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from elmo_cli import pictures
from elmo_cli.tasks.metrics import Confusions, Score

REPORT = "report.html"
_MAX_LABELS = 25


def _confusions(counts: Confusions) -> str:
    totals = Counter[str]()
    for pair, count in counts.items():
        totals.update({label: count for label in pair if label is not None})
    shown = sorted(label for label, _ in totals.most_common(_MAX_LABELS))
    # Spaces keep these two apart from any label of the user's.
    names: dict[str | None, str] = {
        **dict.fromkeys(totals, " (rarer)"),
        **{name: name for name in shown},
        None: " (none)",
    }
    merged = Counter[tuple[str, str]]()
    for (gold, found), count in counts.items():
        merged[names[gold], names[found]] += count
    order = [*shown, *(name for name in (" (rarer)", " (none)") if any(name in pair for pair in merged))]
    return pictures.heat_map("true ↓ predicted →", order, [[merged[a, b] for b in order] for a in order])


def report(summary: dict[str, Any], history: Sequence[dict[str, Any]], found: Score | None) -> str:
    sections, metric = {}, summary["metric"]
    if summary["mix"]:
        shares = {f"layer {depth}": weight for depth, weight in enumerate(summary["mix"])}
        sections[f"The mix (gamma {summary['gamma']:.2f})"] = pictures.bars(shares)
    scores = [(row["epoch"], row["score"]) for row in history]
    sections["While fitting"] = pictures.lines({"dev": scores}, "epoch", metric)
    if "scores" in summary:
        sections["From raw text"] = pictures.table([], {name: [f"{f1:.2f}"] for name, f1 in summary["scores"].items()})
    if found and found.confusions:
        wrong = Counter({pair: count for pair, count in found.confusions.items() if pair[0] != pair[1]})
        rows = {f"{a or '(none)'} → {b or '(none)'}": [f"{count:,}"] for (a, b), count in wrong.most_common(10)}
        sections["The commonest confusions"] = pictures.table(["true → predicted", "times"], rows)
        sections["Confusions"] = _confusions(found.confusions)
    chose = ", which also chose when to stop" if summary.get("early_stopping", True) else ""
    where = f"as the mean of {len(summary['folds'])} folds" if "folds" in summary else f"on the dev examples{chose}"
    lead = f"{metric} {summary['score']:.2f} {where}."
    lead += " Its 95% interval is {:.2f} to {:.2f}.".format(*summary["interval"]) if "interval" in summary else ""
    return pictures.page(f"A {summary['task']} task", lead, sections)
