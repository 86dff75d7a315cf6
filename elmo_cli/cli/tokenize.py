from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli import ranks
from elmo_cli.cli import display, options


def command(
    corpus: Annotated[
        list[Path], Argument(help="Text files, folders, data sets, hf://owner/name, or - for standard input.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="DATA", help="The folder to write.")],
    valid: options.Valid = None,
    unit: options.Unit = None,
    vocab_size: options.VocabSize = None,
    tokenizer: Annotated[Path | None, Option(metavar="MODEL|DATA", help="Use this folder's tokenizer.")] = None,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    text_columns: options.TextColumns = None,
    header: options.Header = None,
    format: options.Format = options.FormatName.auto,
) -> None:
    """Turn raw text into token data, to train on more than once. If it is stopped, the same command continues it.

    Example: elmo tokenize corpus.txt --out data
    """
    from elmo_cli.text.corpus import tokenize

    with display.status() as update:
        data = tokenize(
            corpus,
            out,
            valid=valid,
            unit=unit,
            vocab_size=vocab_size,
            tokenizer_from=tokenizer,
            encoding=encoding,
            overwrite=overwrite,
            layout=options.layout(format, text_columns, None, header),
            workers=threads or ranks.allowed_cores(),
            advance=update,
        )
    counts = {name: asdict(split.counts) for name, split in data.splits.items()}
    rows = [[name, *(f"{number:,}" for number in numbers.values())] for name, numbers in counts.items()]
    display.show(
        {
            "unit": data.tokenizer.unit,
            "vocab_size": data.tokenizer.size,
            **counts["train"],
            "valid": counts.get("valid"),
        },
        as_json,
        f"Wrote {out}, with a vocabulary of {data.tokenizer.size:,} {data.tokenizer.unit}s.",
        *display.table([["", *counts["train"]], *rows]),
    )
