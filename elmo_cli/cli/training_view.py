"""What `elmo train` shows while it works."""

from collections.abc import Callable
from typing import Any

from elmo_cli.cli import display
from elmo_cli.kernels.backend import Backend
from elmo_cli.pretrain.checkpoint import Run
from elmo_cli.pretrain.loop import Watcher


class TrainingView(Watcher):
    def __init__(self, update: Callable[[str, float | None], None], backend: Backend) -> None:
        self._update, self._backend = update, backend

    def planned(self, run: Run) -> None:
        config, backend = run.config, self._backend
        cells = "" if config.cells == config.width else f" ({config.cells} cells)"
        processes = f" in each of {run.ranks} processes" * (run.ranks > 1)
        length = f"{config.steps:,} steps"
        if config.minutes:
            length = f"about {length} in {config.minutes:g} minutes"
        display.say(
            f"Plan: {config.layers} layers of width {config.width}{cells} in each direction, "
            f"{config.architecture.parameters:,} parameters, a vocabulary of {config.vocab_size:,} {config.unit}s.\n"
            f"      {length}, each of {config.batch_size} x {config.window} tokens: "
            f"{config.steps * config.step_tokens / run.corpus_tokens:,.2f} epochs over {run.corpus_tokens:,} tokens.\n"
            f"      Dropout {config.dropout:g}; learning rate {config.learning_rate:g}, "
            f"decaying over the last {config.decay:.0%}.\n"
            f"      Backend: {backend}, with {backend.threads} threads{processes}."
        )

    def stepped(self, run: Run) -> None:
        each = run.train_seconds / run.step
        config = run.config
        self._update(
            f"step {run.step:,}/{config.steps:,}  loss {run.loss:.3f}  {config.step_tokens / each:,.0f} tokens/s  "
            f"{display.duration((config.steps - run.step) * each)} left",
            run.step / config.steps,
        )

    def validated(self, row: dict[str, Any]) -> None:
        display.say(
            f"step {row['step']:,}  {display.duration(row['seconds'])}  loss {row['train_loss']:.3f}  "
            f"validation perplexity {display.figure(row['valid_perplexity'])} a word, "
            f"{display.figure(row['valid_token_perplexity'])} a token, over {row['valid_tokens']:,} tokens"
        )
