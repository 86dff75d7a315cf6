"""What a run's curves say, and the picture of them."""

from collections.abc import Sequence
from typing import Any

from elmo_cli import pictures
from elmo_cli.pretrain.checkpoint import Run

CURVES = "curves.html"
ADVICE = {
    "improving": "The validation loss was still falling at the end, so a longer run should give a better model.",
    "overfitting": "The model is overfitting: it fits the training text far better than held-out text, and the best "
    "weights are the ones kept. More text would help most; failing that, more dropout or a smaller width.",
    "level": "The validation loss has levelled off: the model has learned what this text can teach. More text would "
    "help, and more minutes would not.",
    "saturated": "The model has read this text about as often as helps. More text would give a better one.",
    "unstable": "The validation loss rose, and not from overfitting. Train again with a lower --set learning_rate and "
    "--set embedding_rate.",
    "unknown": "The run had one validation, so it has no curve to judge by.",
}


def verdict(rows: Sequence[dict[str, Any]], epochs: float, is_saturated: bool) -> str:
    """A key of ADVICE. The rate's decay lowers the loss at the end of any run, so the last step alone says little."""
    losses = [row["valid_loss"] for row in rows]
    if len(losses) < 2:
        return "saturated" if is_saturated else "unknown"
    gain = 1 - losses[-1] / max(losses[(len(losses) - 1) // 2], 1e-9)  # over the second half
    memorises = epochs > 1.5 and rows[-1]["train_loss"] < losses[-1]
    if losses[-1] > 1.01 * min(losses):
        return "overfitting" if memorises else "level" if losses[-1] < 1.05 * min(losses) else "unstable"
    if memorises and gain < 0.01 and rows[-1]["train_loss"] < 0.8 * losses[-1]:
        return "overfitting"
    return "level" if gain < 0.003 else "saturated" if is_saturated else "improving"


def verdict_of(run: Run) -> str:
    is_saturated = run.step >= 0.7 * run.most_steps  # a longer budget would soon stop early
    return verdict(run.metrics, run.step * run.config.step_tokens / run.corpus_tokens, is_saturated)


def curves(run: Run) -> str:
    def points(key: str) -> pictures.Points:
        return [(row["step"], row[key]) for row in run.metrics]

    losses = {"validation": points("valid_loss"), "training": points("train_loss")}
    rows = {
        f"{row['step']:,}": [
            f"{row['seconds']:,.0f}",
            *(f"{row[key]:.3f}" for key in ("train_loss", "valid_loss")),
            "" if row["valid_perplexity"] is None else f"{row['valid_perplexity']:,.6g}",
        ]
        for row in run.metrics
    }
    state = (
        ADVICE[verdict_of(run)] if run.step == run.config.steps else f"At step {run.step:,} of {run.config.steps:,}."
    )
    return pictures.page(
        "Training curves",
        f"{state} The training loss is taken with dropout and a sampled softmax, so it is only roughly comparable.",
        {
            "Loss": pictures.lines(losses, "step", "nats a token"),
            "Learning rate": pictures.lines({"at each check": points("learning_rate")}, "step", "rate"),
            "Checks": pictures.table(["step", "seconds", "training", "validation", "perplexity a word"], rows),
        },
    )
