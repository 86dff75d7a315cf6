import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options


def command(
    task: Annotated[Path, Argument(help="A task's folder.")],
    file: Annotated[Path, Argument(help="Raw text, a format that the task is fitted from, or - for standard input.")],
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE", help="JSON lines; or by its suffix, .conll, .csv or .tsv.")
    ] = None,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
    batch_size: options.BatchSize = 64,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Label new text with a fitted task. Prints a JSON line for each input, unless there is an --out.

    Example: elmo predict tagger sentences.txt --out entities.jsonl
    """
    from elmo_cli.tasks.api import Task
    from elmo_cli.tasks.predict import predict_file

    out, layout = None if str(out) == "-" else out, options.layout(format, text_columns, None, header)
    # A live display would be torn by predictions on the same screen.
    with display.counter("words") if out or not sys.stdout.isatty() else nullcontext(lambda _: None) as advance:
        loaded = Task.load(task, backend=backend.value, precision=precision.value, device=device, threads=threads)
        target = out or (None if as_json else sys.stdout.buffer)
        result = predict_file(
            loaded.fitted, file, target, layout, encoding, loaded.backend, batch_size, advance, overwrite, [task]
        )
    if out or as_json:
        rate = result["words_per_second"]
        display.show(
            result, as_json, f"Wrote {result['examples']:,} predictions to {out}, at {rate:,.0f} words a second."
        )
