"""Plain text, with a document on each line."""

from collections.abc import Iterator

from elmo_cli.documents.document import Document
from elmo_cli.documents.formats.memory import document_of
from elmo_cli.documents.source import Source, Wanted


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], None]:
    """Two texts have a tab between them. Coreference reaches across lines, so there the file is one document."""
    lines = filter(None, ["\n".join(source.lines)]) if wanted.annotation == "clusters" else source.lines
    return (document_of(line, wanted, source.line(number)) for number, line in enumerate(lines, 1)), None
