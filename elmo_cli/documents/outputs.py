"""The table of output formats, and writing documents to a file or a folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from elmo_cli import storage
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.documents.formats import (
    brat,
    conll,
    conllu,
    delimited,
    doccano,
    json,
    label_studio,
    pubtator,
    spacy,
    webanno_spans,
)
from elmo_cli.documents.records import record_of
from elmo_cli.documents.table_rows import table_rows
from elmo_cli.errors import ElmoError, printable

Writer = Callable[[Iterable[Document]], Iterator[str] | Iterator[bytes]]

# By annotation and suffix. Every annotation can also be written as JSON lines, CSV and TSV.
WRITERS: dict[tuple[Annotation[Any], str], Writer] = {
    (TAGS, ".conll"): conll.write_tags,
    (TREES, ".conllu"): conllu.write,
    (TREES, ".conll"): conllu.write,
    (FRAMES, ".conll"): conll.write_frames,
    (FRAMES, ".props"): partial(conll.write_frames, with_words=False),
    (CLUSTERS, ".conll"): conll.write_clusters,
}
# Annotation tools' formats, each with the suffixes that its files have. brat's is a folder.
TOOLS = {
    "brat": [""],
    "doccano": [".jsonl"],
    "label-studio": [".json"],
    "pubtator": [".pubtator", ".txt"],
    "spacy": [".spacy"],
    "webanno": [".tsv"],
}
_TOOL_WRITERS: dict[str, Writer] = {
    "doccano": doccano.write,
    "label-studio": label_studio.write,
    "pubtator": pubtator.write,
    "spacy": spacy.write,
    "webanno": webanno_spans.write,
}
_REFUSED = (".conll", ".conllu", ".props", ".xlsx", ".xls", ".ods", ".parquet", ".gz", ".bz2", ".xz", ".zst")


def format_for(out: object, stated: str = "auto") -> str:
    """A tool's name, or else a suffix."""
    if stated != "auto":
        return stated if stated in TOOLS else ".jsonl" if stated == "json" else f".{stated}"
    suffix = out.suffix.lower() if isinstance(out, Path) else ""
    return suffix[1:] if suffix in (".spacy", ".pubtator") else suffix


def tool_holds(tool: str, annotation: Annotation[Any], marks_spans: bool) -> bool:
    has_classes = annotation in (LABEL, LABELS) and tool in ("doccano", "label-studio", "spacy")
    return has_classes or annotation == RANGES or (annotation == TAGS and marks_spans)


def _write_tagged(documents: Iterable[Document]) -> Iterator[str]:
    """A table if the input has columns to keep, and otherwise a word and its tag on each line."""
    first = list(islice(documents := iter(documents), 1))
    if any({*d.fields, *chain.from_iterable(d.rows)} - {"word", PREDICTED} for d in first):
        return delimited.write_table("\t", table_rows(chain(first, documents), TAGS))
    return conll.write_tags(chain(first, documents), for_spreadsheets=True)


def writer_for(annotation: Annotation[Any], format: str, tag_column: str = "xpos") -> Writer:
    """JSON lines, unless `format` is another. `tag_column` is for tags in CoNLL-U."""
    if (annotation, format) == (TAGS, ".conllu"):
        return partial(conllu.write_tags, column=tag_column)
    if writer := WRITERS.get((annotation, format)) or _TOOL_WRITERS.get(format):
        return writer
    if (annotation, format) == (TAGS, ".tsv"):
        return _write_tagged
    if format in (".csv", ".tsv"):
        return lambda documents: delimited.write_table(
            "," if format == ".csv" else "\t", table_rows(documents, annotation)
        )
    if format in _REFUSED:
        offered = dict.fromkeys([".jsonl", ".csv", ".tsv", *(end for kind, end in WRITERS if kind == annotation)])
        raise ElmoError(f"This task cannot write {format}. End --out in {' or '.join(offered)}.")
    return lambda documents: json.write_lines(record_of(document, annotation) for document in documents)


def _write_folder(folder: Path, documents: Iterable[Document]) -> None:
    for name, content in brat.files(documents):
        (folder / name).write_bytes(content.encode())


def _write_stream(stream: IO[bytes], writer: Writer, documents: Iterable[Document]) -> None:
    """A terminal is shown its control characters as escapes. A file or a pipe gets the text as it is."""
    is_terminal = stream.isatty()
    for piece in writer(documents):
        if is_terminal and isinstance(piece, bytes):
            raise ElmoError("This format is binary, so a terminal cannot show it. Name a file with --out.")
        stream.write(piece if isinstance(piece, bytes) else (printable(piece) if is_terminal else piece).encode())
    stream.flush()


@contextmanager
def opened(
    out: Path | IO[bytes], format: str, writer: Writer, overwrite: bool, inputs: Sequence[Path]
) -> Iterator[Callable[[Iterable[Document]], None]]:
    """Claims and checks the output, and yields the function that writes it."""
    if format == "brat":
        if not isinstance(out, Path):
            raise ElmoError("brat's format is a folder of files. Name it with --out.")
        with storage.claim(out):
            if not storage.is_vacant(out):
                raise ElmoError(
                    f"{out} already exists, and may hold corrections, so even --overwrite leaves it alone. "
                    "Choose another --out."
                )
            with storage.new_folder(out) as folder:
                yield partial(_write_folder, folder)
    elif isinstance(out, Path):
        with storage.output_file(out, overwrite, inputs) as file:
            yield partial(_write_stream, file, writer)
    else:
        yield partial(_write_stream, out, writer)
