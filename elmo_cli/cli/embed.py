from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from elmo_cli import ranks
from elmo_cli.cli import display, options


class Pool(StrEnum):
    none = "none"
    mean = "mean"
    max = "max"


class Dtype(StrEnum):
    float32 = "float32"
    float16 = "float16"


Split = options.Split


def command(
    model: options.Model,
    sentences: Annotated[
        Path, Argument(help="A file with a sentence on each line, a data set, or - for standard input.")
    ],
    out: Annotated[
        Path, Option("--out", "-o", metavar="X.npy", help="With X.offsets.npy and X.words.jsonl; or X.hdf5.")
    ],
    layers: Annotated[str, Option(metavar="all|top|average|0,2", help="top and average drop the layer axis.")] = "all",
    pool: Annotated[Pool, Option(help="mean and max give one row a line.")] = Pool.none,
    split: Annotated[Split, Option(help="What a word is; unicode sets punctuation off.")] = Split.whitespace,
    context: options.Context = options.ContextName.line,
    batch_size: options.BatchSize = 64,
    encoding: options.Encoding = None,
    threads: options.Threads = None,
    device: options.Device = "cpu",
    precision: options.Precision = options.PrecisionName.auto,
    backend: options.Backend = options.BackendName.auto,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    mix: Annotated[
        Path | None, Option(metavar="TASK", help="One vector a word: this task's mix of the layers.")
    ] = None,
    format: Annotated[
        options.FormatName, Option(help="auto reads any text but FASTA as lines.")
    ] = options.FormatName.auto,
    every: Annotated[bool, Option("--all", help="The same as --layers all.")] = False,
    top: Annotated[bool, Option("--top", help="The same as --layers top.")] = False,
    average: Annotated[bool, Option("--average", help="The same as --layers average.")] = False,
    forget_sentences: Annotated[
        bool, Option("--forget-sentences", help="Leave sentence_to_index out of X.hdf5.")
    ] = False,
    text_columns: options.TextColumns = None,
    dtype: Annotated[Dtype, Option(help="Of the stored vectors; float16 takes half the room.")] = Dtype.float32,
) -> None:
    """Write every layer's vector for every word.

    Example: elmo embed model sentences.txt --out vectors.npy
    """
    from elmo_cli import storage
    from elmo_cli.embed.api import Elmo
    from elmo_cli.embed.files import embed_file
    from elmo_cli.errors import ElmoError
    from elmo_cli.tasks.api import Task

    asked = [
        name for name, given in [(layers, layers != "all"), ("all", every), ("top", top), ("average", average)] if given
    ]
    if asked[1:]:
        raise ElmoError(f"The layers are chosen twice, as {' and as '.join(asked)}. Give only one.")

    device = ranks.own_device(device)
    elmo = Elmo.load(model, backend=backend.value, precision=precision.value, device=device, threads=threads)
    with display.counter("words") as advance, ranks.joined("cpu") as team:
        result = embed_file(
            elmo.model,
            sentences,
            out,
            elmo.backend,
            layers=asked[0] if asked else layers,
            pool=pool,
            split=split,
            context=context,
            batch_size=batch_size,
            encoding=encoding,
            overwrite=overwrite,
            advance=advance,
            format=format.value,
            keep_sentences=not forget_sentences,
            mix=Task.load(mix, backend=backend.value) if mix else None,
            text_columns=text_columns or (),
            dtype=dtype.value,
            team=team,
            inputs=[file for folder in (model, mix) if folder for file in storage.own_files(folder)],
        )
    shape = f", of shape {tuple(result['shape'])}" * (out.suffix == ".npy")
    display.show(
        result,
        as_json,
        f"Wrote {out}{shape}: {result['words']:,} words on {result['lines']:,} lines, "
        f"at {result['words_per_second']:,.0f} words a second.",
    )
