"""Plain text, with a document on each line."""

from collections.abc import Iterator

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.document import Document
from elmo_cli.documents.formats.base import Format
from elmo_cli.documents.memory import document_of
from elmo_cli.documents.reading.wrapping import paragraphs, wrapped_width
from elmo_cli.documents.source import PLAIN, Source
from elmo_cli.errors import log


def _paragraphs(source: Source, width: int) -> Iterator[Document]:
    number = 1
    for lines in paragraphs(source.lines, width):
        yield Document("\n".join(lines), line_end="\n", place=source.line(number))
        number += len(lines)


def width_of(source: Source) -> int:
    """The width at which a plain file is wrapped, or 0 if its lines are to be read one by one."""
    if width := source.layout.format == "auto" and wrapped_width(source.head):
        log.warning(
            f"The lines of {source.name} are wrapped, so each paragraph is read as one text. "
            "--format text reads every line by itself."
        )
    return int(width)


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], None]:
    """Two texts have a tab between them. Coreference reaches across lines, so there the file is one document."""
    if wanted.annotation.raw_text_unit == "paragraph" and (width := width_of(source)):
        return _paragraphs(source, width), None
    lines = filter(None, ["\n".join(source.lines)]) if wanted.annotation.raw_text_unit == "file" else source.lines
    if wanted.texts == 1:
        return (Document(line, line_end="\n", place=source.line(n)) for n, line in enumerate(lines, 1)), None
    return (document_of(line, wanted, source.line(number)) for number, line in enumerate(lines, 1)), None


FORMAT = Format(name=PLAIN, description="plain text", resembles=lambda _head: True, read=read)
