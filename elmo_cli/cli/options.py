"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from elmo_cli.text.source import Layout


class BackendName(StrEnum):
    auto = "auto"
    reference = "reference"


class PrecisionName(StrEnum):
    auto = "auto"
    fp32 = "fp32"
    bf16 = "bf16"
    int16 = "int16"
    int8 = "int8"


class ContextName(StrEnum):
    document = "document"
    line = "line"


class UnitName(StrEnum):
    piece = "piece"
    word = "word"


class Split(StrEnum):
    whitespace = "whitespace"
    unicode = "unicode"
    characters = "characters"


class FormatName(StrEnum):
    auto = "auto"
    text = "text"
    csv = "csv"
    json = "json"
    fasttext = "fasttext"
    conll = "conll"
    conllu = "conllu"
    fasta = "fasta"


def layout(
    format: FormatName, text: list[str] | None, label: str | None = None, header: bool | None = None
) -> "Layout":
    from elmo_cli.text.source import Layout

    return Layout(format.value, tuple(text or ()), label, header)


Model = Annotated[Path, Argument(help="A model's folder, or hf://owner/name.")]
Format = Annotated[FormatName, Option(help="auto goes by the file's name and content; csv covers TSV too.")]
TextColumns = Annotated[
    list[str] | None, Option("--text-column", metavar="COLUMN", help="A name, or a number from 1. May be repeated.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The labels' column: a name, or a number from 1.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether a table's first row names its columns.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output, once the new one is whole.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text's encoding, if not UTF-8.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use; all by default.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda, cuda:N, mps, or auto for CUDA where there is one.")]
Backend = Annotated[
    BackendName, Option(help="auto is the fused path, on a CPU or on CUDA; reference is plain PyTorch.")
]
Precision = Annotated[PrecisionName, Option(help="auto is the device's fastest for training, and otherwise fp32.")]
BatchSize = Annotated[int, Option(min=1, metavar="N", help="Lines or documents read side by side.")]
Context = Annotated[ContextName, Option(help="document carries state across lines, up to a blank one.")]
Valid = Annotated[Path | None, Option(metavar="FILE", help="Validation text; by default some is held out in training.")]
Unit = Annotated[UnitName | None, Option(help="Pieces (the default) lose no text; words match published tables.")]
VocabSize = Annotated[
    int | None, Option(min=1, metavar="N", help="At most so many ids; by default, to suit the corpus.")
]
