"""What `elmo train` shows while it works."""

import math
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from elmo_cli.cli import display
from elmo_cli.errors import require
from elmo_cli.kernels.backend import Backend
from elmo_cli.pretrain.checkpoint import Run
from elmo_cli.pretrain.loop import Watcher
from elmo_cli.pretrain.report import ADVICE, CURVES
from elmo_cli.text.read import STDIN, name_of


class TrainingView(Watcher):
    def __init__(self, update: Callable[[str, float | None], None], backend: Backend, logs: Path | None = None) -> None:
        """`logs` is a folder for TensorBoard."""
        self._update, self._backend, self._logs, self._board = update, backend, logs, cast(Any, None)
        if logs:
            require("tensorboard", "tensorboard")

    def close(self) -> None:
        if self._board:
            self._board.close()

    def planned(self, run: Run) -> None:
        if self._logs:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(self._logs), purge_step=run.step + 1, flush_secs=10)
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
        if self._board and run.step % 10 == 0:
            self._board.add_scalar("train/loss", run.loss, run.step)
        self._update(
            f"step {run.step:,}/{config.steps:,}  loss {run.loss:.3f}  {config.step_tokens / each:,.0f} tokens/s  "
            f"{display.duration((config.steps - run.step) * each)} left",
            run.step / config.steps,
        )

    def validated(self, row: dict[str, Any]) -> None:
        for key in ("valid_loss", "valid_perplexity", "learning_rate") if self._board else ():
            if row[key] is not None:
                self._board.add_scalar(key.replace("valid_", "valid/"), row[key], row["step"])
        display.say(
            f"step {row['step']:,}  {display.duration(row['seconds'])}  loss {row['train_loss']:.3f}  "
            f"validation perplexity {display.figure(row['valid_perplexity'])} a word, "
            f"{display.figure(row['valid_token_perplexity'])} a token, over {row['valid_tokens']:,} tokens"
        )


def _again(corpus: list[Path], flags: dict[str, Any]) -> Iterator[str]:
    yield from ("-" if path == STDIN else name_of(path) for path in corpus)
    for flag, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is True:
                yield flag
            elif value is not None and value is not False:
                yield from (flag, name_of(value) if isinstance(value, Path) else str(value))


def advice_lines(summary: dict[str, Any], out: Path, corpus: list[Path], flags: dict[str, Any]) -> list[str]:
    """`flags` are those to give again, each with its value or a list of them."""
    verdict, model = summary.get("verdict"), shlex.quote(str(out))
    lines = [f"{ADVICE[verdict]} Curves: {out / CURVES}"] if verdict in ADVICE else []
    if verdict == "improving":
        budget = ["--out", f"{out}-longer", "--minutes", str(max(math.ceil(summary["seconds"] / 15), 2))]
        lines.append(f"To train for longer:  {shlex.join(['elmo', 'train', *_again(corpus, flags), *budget])}")
    return [
        *lines,
        f"To see what it learned:  elmo sample {model}",
        f"To fit it to your labels:  elmo fit {model} LABELLED_FILE --task tag --out tagger",
    ]
