from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options


def command(
    model: Annotated[Path, Argument(help="A model's or a task's folder.")],
    corpus: Annotated[
        list[Path],
        Argument(help="Text files, folders, - for standard input, or token data; for a task, labelled files."),
    ],
    context: options.Context = options.ContextName.document,
    per_line: Annotated[Path | None, Option(metavar="FILE", help="Write each line's score, as JSON lines.")] = None,
    batch_size: options.BatchSize = 64,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    label: options.Label = None,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
) -> None:
    """Measure a model's perplexity on text, or a task's score on labelled examples.

    Example: elmo eval model test.txt
    """
    from elmo_cli import hub, storage
    from elmo_cli.cli.task_view import score_lines
    from elmo_cli.embed.api import Elmo
    from elmo_cli.errors import ElmoError
    from elmo_cli.pretrain.perplexity import evaluate
    from elmo_cli.pretrain.report import score_table
    from elmo_cli.tasks import predict
    from elmo_cli.tasks.api import Task
    from elmo_cli.text.corpus import lines_to_score

    layout = options.layout(format, text_columns, label, header)
    if storage.kind_of(hub.local(model)) == storage.TASK:
        if per_line:
            raise ElmoError(f"--per-line scores a language model, and {model} is a task. Use elmo predict.")
        with display.counter("words") as advance:
            task = Task.load(model, backend=backend.value, precision=precision.value, device=device, threads=threads)
            scored = predict.evaluate(task.fitted, corpus, layout, encoding, task.backend, batch_size, advance)
        display.show(
            scored, as_json, *score_lines(scored), f"{scored['examples']:,} examples; {scored['words']:,} words."
        )
        return
    with display.counter("tokens") as advance, ExitStack() as stack:
        if per_line:
            stack.enter_context(storage.claim(per_line))
            storage.check_file_output(per_line, overwrite, [*corpus, *storage.own_files(model)])
        elmo = Elmo.load(model, backend=backend.value, precision=precision.value, device=device, threads=threads)
        lines, stored = lines_to_score(corpus, encoding, elmo.model.tokenizer, model, layout)
        file = None
        if per_line:
            file = stack.enter_context(stack.enter_context(storage.new_file(per_line)).open("w", newline="\n"))
        scores = evaluate(
            elmo.model, lines, elmo.backend, context=context, batch_size=batch_size, per_line=file, advance=advance
        )
    scores.counts = stored or scores.counts
    result = scores.as_dict()
    result |= {"context": context, "backend": elmo.backend.name, "precision": elmo.backend.precision}
    rows, notes = score_table(result)
    display.show(result, as_json, *display.table(rows), *notes)
