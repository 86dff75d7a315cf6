"""The table of formats, and the way in: from a file to documents."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.columns import KNOWN_NAMES
from elmo_cli.documents.detect import BRAT_LINE, WORD_WITH_TAG, format_of
from elmo_cli.documents.document import Document
from elmo_cli.documents.formats import (
    arrow,
    brat,
    conll,
    conllu,
    delimited,
    fasta,
    fasttext,
    json,
    label_studio,
    pubtator,
    spacy,
    text,
    webanno_spans,
    workbook,
)
from elmo_cli.documents.lines import STDIN, files_in, name_of, read_lines
from elmo_cli.documents.markup import without_markup
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.rows import read_rows
from elmo_cli.documents.source import AUTOMATIC, Columns, Input, Layout, Rows, Source, Wanted, first_lines
from elmo_cli.documents.table import Table, plain_name
from elmo_cli.documents.tags import OUTSIDE, are_span_tags
from elmo_cli.errors import ElmoError, log

_HEAD_LINES = 300  # that the format is told from
_STREAMED_SAMPLE = 2000


class Format(NamedTuple):
    """A format reads documents, or else a table from which `rows.py` makes them."""

    description: str
    suffixes: str = ""
    read: Callable[[Source, Wanted], tuple[Iterator[Document], Columns | None]] | None = None
    read_table: Callable[[Source, Wanted], Table] = delimited.read_table


FORMATS = {
    "text": Format("plain text", "", text.read),
    "csv": Format("a table", "csv tsv"),
    "json": Format("JSON", "json jsonl jsonlines ndjson", read_table=json.read_table),
    "fasttext": Format("fastText lines", read_table=fasttext.read_table),
    "conll": Format("CoNLL columns", "conll bio iob iob2 bioes", conll.read),
    "conllu": Format("CoNLL-U", "conllu conllup", conllu.read),
    "fasta": Format("FASTA", "fasta a2m a3m afa mfa fa faa fas ffn fna pep", fasta.read),
    "webanno": Format("WebAnno TSV", "", webanno_spans.read),
    "brat": Format("brat's annotations", read_table=brat.read_table),
    "doccano": Format("doccano's JSON lines", read_table=json.read_table),
    "label-studio": Format("Label Studio's JSON", read=label_studio.read),
    "pubtator": Format("PubTator", "pubtator", read_table=pubtator.read_table),
    "spacy": Format("spaCy's DocBin", read_table=spacy.read_table),
}


def open_source(
    path: Input, layout: Layout = AUTOMATIC, encoding: str | None = None, composed: bool = False, streamed: bool = False
) -> Source:
    """Unless `composed` (NFC), the text keeps its own characters, so that offsets into it hold."""
    if layout.format not in ("auto", *FORMATS):
        raise ElmoError(f"The format {layout.format} is not known. Choose auto, {', '.join(FORMATS)}.")
    if isinstance(path, Rows):
        return Source(path.name, "json", iter(()), layout, records=path.records)
    name, sample = name_of(path), _STREAMED_SAMPLE if streamed else None
    if path != STDIN and arrow.is_data_set(path):
        return Source(name, "json", iter(()), layout, records=arrow.read_rows(path), sample=sample)
    kept = {"path": None if path == STDIN else path, "encoding": encoding, "sample": sample}
    whole = "spacy" if path.suffix == ".spacy" else "brat" if brat.is_brat(path, False) else None
    if (whole := whole if layout.format == "auto" else layout.format) in ("brat", "spacy"):
        files_in([] if path.is_dir() else [path])
        return Source(name, str(whole), iter(()), layout, **kept)  # type: ignore[arg-type]
    if path.is_dir():
        raise ElmoError(f"{path} is a folder. Give a file.")
    is_workbook = workbook.is_workbook(files_in([path])[0])
    lines = workbook.read_workbook(path) if is_workbook else read_lines(path, encoding, composed)
    head = first_lines(lines, _HEAD_LINES)
    suffix = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower()).rpartition(".")[2] if "." in path.name else ""
    suffix = "csv" if is_workbook else suffix.rpartition("_")[2]  # as in .v4_gold_conll
    named = next((key for key, known in FORMATS.items() if suffix in known.suffixes.split()), None)
    found = format_of(suffix, named, head) if layout.format == "auto" else layout.format
    is_guessed = layout.format == "auto" and not named
    return Source(name, found, chain(head, lines), layout, head, is_guessed, is_workbook, **kept)  # type: ignore[arg-type]


def describe(source: Source) -> str:
    what = "a workbook" if source.is_workbook else FORMATS[source.format].description
    return f"{source.name} as {what if source.records is None else 'a data set'}"


def _format_of_labelled_words(source: Source, lines: list[str], wanted: Wanted) -> str:
    """CoNLL columns, unless the lines are better read as a table."""
    if len({len(line.split()) for line in lines}) > 2 and all(
        map(WORD_WITH_TAG.fullmatch, " ".join(lines[:20]).split())
    ):
        raise ElmoError(f"{source.name} has tags joined to its words. Put each word on a line, with a tab and its tag.")
    if source.format == "csv" and delimited.ALL_QUOTED.fullmatch(lines[0]):
        return "csv"
    delimiter = delimited.delimiter_of(lines, source.name)
    if delimited.usual_width(line.split(delimiter) for line in lines)[0] < 2:
        return "conll"
    is_csv = source.format == "csv" and (wanted.annotation == TAGS or lines[0].startswith('"'))
    return "csv" if is_csv or delimited.usual_width(map(conll.cells_of, lines))[0] < 2 else "conll"


def _format_for(source: Source, wanted: Wanted) -> str:
    """Lines can fit several formats. Unless the user named one, what is wanted of them settles it."""
    found, lines = source.format, [line for line in source.head if line.strip()]
    if found in ("brat", "spacy"):
        return found
    if wanted.annotation == RANGES and wanted.labelled and source.layout.format == "auto":
        if source.path and brat.is_brat(source.path, True):
            return "brat"
        if found in ("text", "conll") and lines and not BRAT_LINE.match(lines[0]):
            return _format_of_labelled_words(source, lines, wanted)
    if (
        wanted.annotation == LABELS
        and found in ("text", "csv")
        and source.is_guessed
        and any(map(fasttext.FASTTEXT_LABEL.match, lines))
    ):
        return "fasttext"
    if wanted.annotation == TREES and wanted.labelled and (lines or source.records is not None):
        if found not in ("conllu", "conll", "csv", "text") or source.is_workbook:
            raise ElmoError(
                f"A parser needs a treebank in CoNLL-U, and elmo reads {describe(source)}. Give a .conllu file."
            )
        return "conllu"
    if found == "text" and not (wanted.labelled or source.layout.text):
        return found
    if (found != "text" and source.layout.format != "auto") or source.is_workbook or source.records is not None:
        return found
    if not lines:
        raise source.no_examples()
    if BRAT_LINE.match(lines[0]):
        raise ElmoError(
            f"{source.name} holds brat's annotations. Give the folder that has it and its text, with --task spans."
        )
    if wanted.needs_words and wanted.labelled and found in ("text", "csv", "conll"):
        return _format_of_labelled_words(source, lines, wanted)
    may_be_raw_pairs = found == "csv" and source.is_guessed and wanted.texts == 2 and not wanted.labelled
    if may_be_raw_pairs and source.layout == AUTOMATIC:  # two texts with a tab between them, and no header
        known = {*KNOWN_NAMES, *map(plain_name, (wanted.usual and wanted.usual.names) or [])}
        cells = lines[0].split("\t")
        return "text" if len(cells) == 2 and not all(plain_name(cell) in known for cell in cells) else found
    is_table = (
        found == "conll"
        and not (wanted.needs_words or wanted.annotation == RANGES)
        and (wanted.labelled or "\t" in lines[0])
    )
    return "csv" if found == "text" or is_table else found


def _as_ranges(source: Source, tagged: list[Document]) -> Iterator[Document]:
    tags = {tag for document in tagged for tag in document.tags or ()}
    if OUTSIDE not in tags and not are_span_tags(tags):
        raise ElmoError(f"The tags of {source.name}, such as {min(tags)!r}, mark no spans. Name others with --label.")
    return (replace(document, tags=None, ranges=ranges_of(document)) for document in tagged)


def read_documents(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns | None]:
    """The documents, which are read as they are asked for, and the columns that they come from. Says what it chose."""
    source = without_markup(source, wanted.labelled)
    source = replace(source, format=_format_for(source, wanted))
    known = FORMATS[source.format]
    if wanted.annotation == RANGES and source.format in ("conll", "conllu"):  # its spans are those that tags mark
        tagged, columns = read_documents(source, wanted._replace(annotation=TAGS))
        return _as_ranges(source, list(tagged)) if wanted.labelled else tagged, columns
    if wanted.annotation != RANGES and wanted.labelled and source.format in ("brat", "pubtator"):
        raise ElmoError(f"{source.name} holds spans by their offsets, which this task cannot learn. Give --task spans.")
    documents, columns = (
        known.read(source, wanted) if known.read else read_rows(source, known.read_table(source, wanted), wanted)
    )
    is_doubtful = source.is_guessed and not wanted.labelled and source.format not in ("text", "pubtator")
    is_obvious = isinstance(source.records, list) and columns and columns.width == wanted.texts  # rows in memory
    if is_doubtful or (columns and columns != wanted.usual and not is_obvious):
        plain = " --format text reads every line as it is." if is_doubtful else ""
        log.warning(f"Reading {describe(source)}{f', with {columns}' if columns else ''}.{plain}")
    return documents, columns
