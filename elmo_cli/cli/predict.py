import sys
import time
from contextlib import ExitStack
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
    from elmo_cli import storage
    from elmo_cli.tasks.api import Task
    from elmo_cli.tasks.predict import predict, read_inputs, writer_for

    out, words, count = None if str(out) == "-" else out, 0, 0
    with ExitStack() as stack:
        if out:
            stack.enter_context(storage.claim(out))
            storage.check_file_output(out, overwrite, [file, task])
        # A live display would be torn by predictions on the same screen.
        shown = stack.enter_context(display.counter("words")) if out or not sys.stdout.isatty() else None

        def advance(more: int) -> None:
            nonlocal words
            words += more
            if shown:
                shown(more)

        loaded = Task.load(task, backend=backend.value, precision=precision.value, device=device, threads=threads)
        write, began = writer_for(loaded.fitted.kind, out), time.monotonic()
        examples = read_inputs(loaded.fitted, file, options.layout(format, text_columns, None, header), encoding)
        records = predict(loaded.fitted, examples, loaded.backend, batch_size, advance)
        if as_json and not out:
            result = {"predictions": list(records)}
        else:
            stream = (
                stack.enter_context(stack.enter_context(storage.new_file(out)).open("wb")) if out else sys.stdout.buffer
            )
            for count, text in enumerate(write(records), 1):  # noqa: B007
                stream.write(text.encode())
            stream.flush()
            result = {}
    rate = words / (time.monotonic() - began)
    if out or as_json:
        count = count or len(result["predictions"])
        summary = {"examples": count, "words": words, "words_per_second": rate, **result}
        display.show(summary, as_json, f"Wrote {count:,} predictions to {out}, at {rate:,.0f} words a second.")
