"""A folder to predict on, in which each file of plain text is one document."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from elmo_cli.documents.cells import as_text, value_in
from elmo_cli.documents.document import Document, Place, Record
from elmo_cli.documents.files import line_by_line, open_source, suffix_of
from elmo_cli.documents.formats import FORMATS, brat
from elmo_cli.documents.formats.base import format_named
from elmo_cli.documents.outputs import REFUSED, Writer
from elmo_cli.documents.reading.lines import files_in, read_whole
from elmo_cli.documents.reading.markup import without_markup
from elmo_cli.documents.rows.records import with_fields
from elmo_cli.documents.source import PLAIN, Layout
from elmo_cli.errors import ElmoError, quietly
from elmo_cli.storage.ledger import LEDGER

_OF_ROWS = {*(suffix for name in FORMATS for suffix in format_named(name).suffixes), *REFUSED, ".xlsm", ".arrow"}
_OF_BRAT = re.compile(r".*\.ann|(annotation|visual|tools|kb_shortcuts)\.conf")
_OF_MARKUP = {".html", ".htm", ".xhtml", ".xml", ".vrt"}


def is_file_name(path: Path) -> bool:
    return path.suffix.lower() in {*_OF_ROWS, ".txt", ".ann"}


def files_to_label(folder: Path) -> list[str]:
    """Their paths from the folder. Hidden files, brat's own and earlier outputs are passed over."""
    with quietly():
        files = [path.parts[len(folder.parts) :] for path in files_in([folder]) if not _OF_BRAT.fullmatch(path.name)]
    parents = {parts[:depth] for parts in files for depth in range(1, len(parts))}
    outputs = [parent for parent in parents if folder.joinpath(*parent, LEDGER).exists()]
    return ["/".join(parts) for parts in files if not any(parts[: len(parent)] == parent for parent in outputs)]


def encoding_for(path: Path, stated: str | None) -> str | None:
    """--encoding is for the files that are not UTF-8, since a folder may have both. UTF-16 and JIS have controls."""
    if stated and path.is_file():
        with quietly(), suppress(ElmoError):
            if not re.search("[\0\x1b]" if "2022" in stated else "\0", read_whole(path, "utf-8")):
                return None
    return stated


def _fields(document: Document, name: str, writer: Writer) -> Record:
    """With its file's name. brat names a file by the start of its id."""
    if writer.format is brat.FORMAT:
        own = as_text(value_in(document.fields, "id"))
        return {"id": "", **document.fields} | {"id": f"{name[-40:]}-{own}" if own else name[-60:]}
    return with_fields({"file": name}, document.fields)


def file_documents(
    folder: Path, name: str, layout: Layout, encoding: str | None, writer: Writer, by_line: bool
) -> list[Document]:
    """A table, or any file that its name or --format shows to hold several texts, is read as if it were given alone."""
    suffix, encoding = suffix_of(path := folder / name), encoding_for(path, encoding)
    if not path.is_file():
        raise ElmoError(f"{path} is a broken link, a pipe, a data set or a folder that cannot be read. Move it.")
    layout = replace(layout, format="auto") if layout.format == brat.FORMAT.name else layout
    has_rows = suffix in _OF_ROWS if layout.format == "auto" else layout.format != PLAIN
    if has_rows or by_line or writer.task.wanted.texts > 1:
        source = open_source(path, layout, encoding, streamed=True)
        documents = list(writer.inputs(line_by_line(source) if by_line else source))
    elif suffix in _OF_MARKUP and layout.format == "auto":
        documents = [
            Document("\n\n".join(without_markup(open_source(path, layout, encoding)).lines), place=Place(str(path)))
        ]
    else:
        documents = [Document(read_whole(path, encoding), place=Place(str(path)))]
    if not documents:
        raise ElmoError(f"{path} has no text.")
    shown = name.encode(errors="replace").decode()
    return [replace(document, fields=_fields(document, shown, writer)) for document in documents]
