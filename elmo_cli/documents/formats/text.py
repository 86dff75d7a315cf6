"""Plain text, with a document on each line."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from elmo_cli.documents.document import Document
from elmo_cli.documents.formats.memory import document_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.errors import log

_STOPS = tuple(""".!?…"'”’»)。！？؟।""")


def is_wrapped(head: Sequence[str]) -> bool:
    """Whether lines end because the next word would not fit a fixed width, and mostly inside sentences."""
    pairs = [(line.rstrip(), below.split()[0]) for line, below in pairwise(head) if line.strip() and below.strip()]
    if len(pairs) < 3 or not 30 <= (width := sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]) <= 130:
        return False
    full = sum(len(line) + len(word[:20]) >= 0.9 * width and not line.endswith(_STOPS) for line, word in pairs)
    return full > 0.7 * len(pairs)


def _paragraphs(source: Source) -> Iterator[Document]:
    log.warning(
        f"The lines of {source.name} are wrapped, so each paragraph, up to a blank line, is read as one text. "
        "--format text reads every line by itself."
    )
    for _, block in groupby(enumerate(source.lines, 1), lambda pair: bool(pair[1].strip())):
        numbers, lines = zip(*block, strict=True)
        yield Document("\n".join(lines), line_end="\n", place=source.line(numbers[0]))


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], None]:
    """Two texts have a tab between them. Coreference reaches across lines, so there the file is one document."""
    if wanted.annotation == "trees" and source.layout.format == "auto" and is_wrapped(source.head):
        return _paragraphs(source), None
    lines = filter(None, ["\n".join(source.lines)]) if wanted.annotation == "clusters" else source.lines
    if wanted.texts == 1:
        return (Document(line, line_end="\n", place=source.line(n)) for n, line in enumerate(lines, 1)), None
    return (document_of(line, wanted, source.line(number)) for number, line in enumerate(lines, 1)), None
