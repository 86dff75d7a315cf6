import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from elmo_cli import ranks
from elmo_cli.cli import display, options
from elmo_cli.errors import ElmoError
from elmo_cli.training.progress import show_progress


def command(
    corpus: Annotated[
        list[Path],
        Argument(help="Text files, folders, data sets, hf://owner/name, - for standard input, or token data."),
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The folder to write.")],
    valid: options.Valid = None,
    minutes: Annotated[float | None, Option(metavar="M", help="Wall time for the whole command.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Stop after so many steps.")] = None,
    epochs: Annotated[float | None, Option(metavar="E", help="Stop after so many passes over the corpus.")] = None,
    config: Annotated[
        str | None, Option(metavar="NAME|FILE", help="tiny, small, base, large, paper, characters, or a file.")
    ] = None,
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set a config key.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The seed of every random choice; 0 by default.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out from its last checkpoint.")] = False,
    start_from: Annotated[Path | None, Option("--from", metavar="MODEL", help="Adapt this model to new text.")] = None,
    unit: options.Unit = None,
    vocab_size: options.VocabSize = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Rows of text in a step, over all processes.")] = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
    accumulate: Annotated[int | None, Option(metavar="N", help="Take a step's rows in so many turns.")] = None,
    tensorboard: Annotated[Path | None, Option(metavar="FOLDER", help="Log the curves for TensorBoard too.")] = None,
) -> None:
    """Train a forward and a backward language model. What you leave unset is planned for you.

    Example: elmo train corpus.txt --out model --minutes 10
    """
    started = time.monotonic()
    from elmo_cli.config import gather

    flags = {"minutes": minutes, "steps": steps, "epochs": epochs, "seed": seed, "batch_size": batch_size}
    more = {"unit": unit and unit.value, "vocab_size": vocab_size, "accumulate": accumulate}
    settings = gather(config, assignments or [], flags | more)

    from elmo_cli.cli.training_view import advice_lines
    from elmo_cli.kernels.choose import choose_backend
    from elmo_cli.pretrain.report import summary_lines
    from elmo_cli.pretrain.request import Request
    from elmo_cli.pretrain.train import check_request, follow, train

    layout = options.layout(format, text_columns, None, header)
    request = Request(corpus, out, settings, valid, start_from, encoding, resume, overwrite, started, layout)
    request.workers = threads or ranks.allowed_cores()
    request.config_file = Path(config) if config and Path(config).is_file() else None
    if overwrite and tensorboard and tensorboard.resolve().is_relative_to(out.resolve()):
        raise ElmoError(f"--overwrite would delete the logs in {tensorboard} with the old model. Put them elsewhere.")
    if not ranks.is_follower():
        check_request(request)
    with show_progress(tensorboard) as progress:
        before = time.monotonic()
        chosen = choose_backend(backend.value, precision.value, ranks.own_device(device), threads, training=True)
        request.allow_for_compiling(time.monotonic() - before)
        with ranks.joined(chosen.device) as request.team:
            if not request.team.leads:
                return follow(request, chosen)
            summary = train(request, chosen, progress)
    again: dict[str, Any] = {"--valid": valid, "--from": start_from, "--config": config, "--set": assignments}
    again |= {"--unit": unit, "--vocab-size": vocab_size, "--batch-size": batch_size, "--accumulate": accumulate}
    again |= {"--encoding": encoding, "--text-column": text_columns, "--header": header, "--no-header": header is False}
    again |= {"--format": format != "auto" and format, "--device": device != "cpu" and device, "--seed": seed}
    display.show(summary, as_json, *summary_lines(summary, out), *advice_lines(summary, out, corpus, again))
