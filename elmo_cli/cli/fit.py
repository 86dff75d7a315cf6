from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options
from elmo_cli.training.progress import show_progress


class TaskName(StrEnum):
    tag = "tag"
    classify = "classify"
    pair = "pair"
    srl = "srl"
    qa = "qa"
    coref = "coref"


class HeadName(StrEnum):
    bilstm = "bilstm"
    linear = "linear"


def command(
    model: options.Model,
    train: Annotated[list[Path], Argument(help="Labelled files, or - for standard input.")],
    task: Annotated[TaskName, Option(help="What to learn.")],
    out: Annotated[Path, Option("--out", "-o", metavar="TASK", help="The folder to write.")],
    dev: Annotated[
        Path | None, Option(metavar="FILE", help="Examples to stop on; by default a tenth of TRAIN.")
    ] = None,
    head: Annotated[HeadName | None, Option(help="bilstm by default; linear probes the vectors alone.")] = None,
    layers: Annotated[str, Option(metavar="all|top|average|0,2", help="The layers to mix.")] = "all",
    baseline: Annotated[bool, Option("--baseline", help="Fit the same head without the language models.")] = False,
    vectors: Annotated[Path | None, Option(metavar="FILE", help="GloVe or word2vec text, to start words from.")] = None,
    label: options.Label = None,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
    split: Annotated[options.Split | None, Option(help="What a word is in raw text; unicode by default.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The seed of every random choice; 0 by default.")] = None,
    epochs: Annotated[float | None, Option(metavar="E", help="At most so many passes over the examples.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Examples in a step.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a key of the head.")
    ] = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    resume: Annotated[bool, Option("--resume", help="Continue a stopped fit from its last checkpoint.")] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn a task from labelled examples: its own mix of the layers, and a head on top.

    Example: elmo fit model train.conll --task tag --out tagger
    """
    from elmo_cli.cli.task_view import mix_lines, score_lines
    from elmo_cli.config import parse_assignment
    from elmo_cli.tasks.fit import Request, choose_backends, fit

    flags = {"head": head and head.value, "seed": seed, "epochs": epochs, "batch_size": batch_size}
    settings = dict(map(parse_assignment, assignments or [])) | {k: v for k, v in flags.items() if v is not None}
    layout = options.layout(format, text_columns, label, header)
    request = Request(
        model,
        train,
        task.value,
        out,
        dev,
        settings,
        layers,
        baseline,
        vectors,
        split and split.value,
        layout,
        encoding,
        overwrite,
        resume,
    )
    with show_progress() as progress:
        training, exact = choose_backends(backend.value, precision.value, device, threads)
        summary = fit(request, training, exact, progress)
    where = "held out of the training file" if summary["held_out"] else f"of {dev}"
    display.show(
        summary,
        as_json,
        f"Fitted {out} in {display.duration(summary['seconds'])}. On the {summary['dev_examples']:,} examples {where}, "
        "which also chose when to stop:",
        *score_lines(summary),
        *mix_lines(summary),
        f"Pictures: {out / 'report.html'}",
    )
