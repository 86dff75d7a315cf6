"""What the user is told about pretraining: the plan, progress, perplexities, a verdict and the curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from elmo_cli import pictures
from elmo_cli.errors import counted
from elmo_cli.kernels.backend import Backend
from elmo_cli.pretrain.checkpoint import Run
from elmo_cli.training.progress import Progress, duration

CURVES = "curves.html"
ADVICE = {
    "improving": "The validation loss was still falling at the end, so a longer run should give a better model.",
    "overfitting": "The model is overfitting: it fits the training text far better than held-out text, and the best "
    "weights are the ones kept. More text would help most; failing that, more dropout or a smaller width.",
    "level": "The validation loss has levelled off: the model has learned what it can from this text. More text would "
    "help, and more minutes would not.",
    "saturated": "More passes over this text would not help. More text would give a better model.",
    "unstable": "The validation loss rose, and not from overfitting. Train again with a lower --set learning_rate and "
    "--set embedding_rate.",
    "unknown": "The run had one validation, so it has no curve to judge by.",
}


def plan_text(run: Run, backend: Backend) -> str:
    config = run.config
    cells = "" if config.cells == config.width else f" ({config.cells} cells)"
    processes = f" in each of {run.ranks} processes" if run.ranks > 1 else ""
    length, epochs = counted(config.steps, "step"), config.steps * config.step_tokens / run.corpus_tokens
    if config.minutes:
        length = f"about {length} in {counted(round(config.minutes, 4), 'minute')}"
    return (
        f"Plan: {counted(config.layers, 'layer')} of width {config.width}{cells} in each direction, "
        f"{config.architecture.parameters:,} parameters, a vocabulary of {config.vocab_size:,} {config.unit}s.\n"
        f"      {length}, each of {config.batch_size} x {config.window} tokens: "
        f"{epochs:,.2f} epochs over {counted(run.corpus_tokens, 'token')}.\n"
        f"      Dropout {config.dropout:g}; learning rate {config.learning_rate:g}, "
        f"decaying over the last {config.decay:.0%}.\n"
        f"      Backend: {backend}, with {counted(backend.threads, 'thread')}{processes}."
    )


def show_step(run: Run, progress: Progress) -> None:
    config, step_seconds = run.config, run.train_seconds / run.step
    if run.step % 10 == 0:
        progress.record(run.step, {"train/loss": run.loss})
    progress.update(
        f"step {run.step:,}/{config.steps:,}  loss {run.loss:.3f}  {config.step_tokens / step_seconds:,.0f} tokens/s  "
        f"{duration((config.steps - run.step) * step_seconds)} left",
        run.step / config.steps,
    )


def show_validation(row: dict[str, Any], progress: Progress) -> None:
    keys = "valid_loss", "valid_perplexity", "valid_character_perplexity", "learning_rate"
    progress.record(row["step"], {key.replace("valid_", "valid/"): row[key] for key in keys if row.get(key)})
    progress.detail(
        f"step {row['step']:,}  {duration(row['seconds'])}  loss {row['train_loss']:.3f}  "
        f"validation perplexity {_main_perplexity(row)}, over {counted(row['valid_tokens'], 'token')}"
    )


def _format(perplexity: float | None) -> str:
    return "too large" if perplexity is None else f"{perplexity:,.2f}" if perplexity < 1e7 else f"{perplexity:.2e}"


def _main_perplexity(row: dict[str, Any]) -> str:
    """Per word, or per character for text without spaces."""
    if "valid_character_perplexity" in row:
        return f"{_format(row['valid_character_perplexity'])} per character"
    return f"{_format(row['valid_perplexity'])} per word"


def summary_lines(summary: dict[str, Any], out: Path) -> list[str]:
    """What `elmo train` prints at the end."""
    return [
        f"Trained {out}: {counted(summary['steps'], 'step')} and {counted(summary['tokens'], 'token')} in each "
        f"direction, in {duration(summary['seconds'])} ({summary['tokens_per_second']:,.0f} tokens per second).",
        f"Validation perplexity: {_main_perplexity(summary)}, over {counted(summary['valid_tokens'], 'token')}. "
        "Lower is better. It compares runs with the same text and vocabulary; elmo eval compares any models.",
    ]


def score_table(result: dict[str, Any]) -> tuple[list[list[str]], list[str]]:
    """What `elmo eval` prints for a model: the cells of a table, and the lines below it."""
    unit = "character" if "character_perplexity" in result["average"] else "word"
    rows = [["", f"per-{unit} perplexity", "per-token perplexity", "bits per byte"]]
    for name in ("forward", "backward", "average"):
        perplexities = (_format(result[name][f"{per}_perplexity"]) for per in (unit, "token"))
        rows.append([name, *perplexities, f"{result[name]['bits_per_byte']:.4f}"])
    counts = ", ".join(counted(result[f"{noun}s"], noun) for noun in ("word", "line", "token", "byte"))
    return rows, [
        f"{counts}; {result['unknown_rate']:.2%} of words unknown.",
        f"Compare models on this text by the average per-{unit} perplexity: lower is better. "
        "The per-token one depends on each model's tokenizer.",
    ]


def verdict(rows: Sequence[dict[str, Any]], epochs: float, is_saturated: bool) -> str:
    """A key of ADVICE, from the whole curve: learning-rate decay lowers the loss at the end of any run."""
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


def outlook(tokens: int, epochs: float) -> str:
    """What a longer run should add to a task's score, from "What more minutes buy" in docs/benchmarks.md."""
    if tokens >= 5e6 and epochs >= 3:
        return (
            "A task may gain little, though. In elmo's benchmarks, more passes over a text that was read this often "
            "added under a point; more minutes paid only with more text."
        )
    if tokens >= 30e6:
        return (
            "A task may gain little, though. In elmo's benchmarks, once 30 million tokens were read, four times the "
            "minutes added under a point; fit --unlabelled added more."
        )
    return (
        "In elmo's benchmarks, a new run with four times the minutes added up to 3 points to a task's score. "
        "It gets a larger model, while a resumed run keeps its size."
    )


def curves(run: Run, metrics: Sequence[dict[str, Any]]) -> str:
    """`metrics` are the rows of metrics.jsonl."""

    def points(key: str) -> pictures.Points:
        return [(row["step"], row[key]) for row in metrics]

    losses = {"validation": points("sample_loss"), "training": points("train_loss")}
    rows = {
        f"{row['step']:,}": [
            f"{row['seconds']:,.0f}",
            *(f"{row[key]:.3f}" for key in ("train_loss", "valid_loss")),
            _main_perplexity(row),
            f"{row['valid_tokens']:,}",
        ]
        for row in metrics
    }
    state = (
        ADVICE[verdict_of(run)] if run.step == run.config.steps else f"At step {run.step:,} of {run.config.steps:,}."
    )
    return pictures.page(
        "Training curves",
        f"{state} The training loss is taken with dropout and a sampled softmax, so it is only roughly comparable.",
        {
            "Loss": pictures.lines(losses, "step", "nats per token"),
            "Learning rate": pictures.lines({"at each validation": points("learning_rate")}, "step", "rate"),
            "Validations": pictures.table(["step", "seconds", "training", "validation", "perplexity", "tokens"], rows),
        },
    )
