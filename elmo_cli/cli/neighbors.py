from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli.cli import display, options


def command(
    model: options.Model,
    corpus: Annotated[Path, Argument(help="The text to search: a file, a folder, a data set, token data, or -.")],
    query: Annotated[str, Argument(help="A sentence with one word in square brackets.")],
    top: Annotated[int, Option("--top", "-k", min=1, metavar="N", help="Uses to show for each layer.")] = 5,
    same_word: Annotated[bool, Option("--same-word", help="Only uses of the marked word; much faster.")] = False,
    split: Annotated[options.Split, Option(help="What a word is.")] = options.Split.unicode,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
    batch_size: options.BatchSize = 64,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    as_json: options.Json = False,
) -> None:
    """Find the uses in a corpus that are nearest to a word in its context, layer by layer.

    Example: elmo neighbors model corpus.txt "a [bank] loan"
    """
    from elmo_cli.embed.api import Elmo
    from elmo_cli.explore.neighbors import nearest, parse_query, passages

    asked = parse_query(query, split)
    with display.counter("words") as advance:
        elmo = Elmo.load(model, backend=backend.value, precision=precision.value, device=device, threads=threads)
        text = passages(corpus, elmo.model, model, encoding, options.layout(format, text_columns, None, header))
        found = nearest(
            elmo.model,
            asked,
            text,
            elmo.backend,
            top=top,
            same_word=same_word,
            split=split,
            batch_size=batch_size,
            advance=advance,
        )
    lines = []
    for depth, uses in enumerate(found):
        lines.append(f"Layer {depth}{'' if depth else ' (no context)'}")
        for use in uses:
            place = ", ".join(filter(None, [use["file"] * corpus.is_dir(), use["line"] and f"line {use['line']:,}"]))
            lines.append(
                display.printable(f"  {use['cosine']:.3f}  {use['context']}  {place and f'({place})'}").rstrip()
            )
    layers = [{"layer": depth, "neighbors": uses} for depth, uses in enumerate(found)]
    display.show({"query": query, "layers": layers}, as_json, *lines)
