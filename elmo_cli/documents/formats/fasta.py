"""FASTA files, in which a residue is a word."""

import re
from collections.abc import Iterator

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.formats.base import Format, Head
from elmo_cli.documents.reading.lines import MOST_WORD
from elmo_cli.documents.source import Source

_RESIDUES = re.compile(r"([A-Z*-]+|[A-Za-z*-]{30,}|[acgtun]+)\s*$")
_NOT_RESIDUES = re.compile(r"[^A-Za-z*]+")


def _documents(source: Source, tally: Tally) -> Iterator[Document]:
    """A record's id is its header up to the first space. Lower case only marks regions, so it is read as upper.

    A stop is kept only within a sequence, where it makes another protein of it.
    """
    name, parts, length, first = None, list[str](), 0, 0

    def document() -> Document:
        text = _NOT_RESIDUES.sub("", written := "".join(parts)).rstrip("*").upper()
        others = [source.line(first)] * (len(written) - len(text))
        tally.add("gaps, digits and other characters that are not residues, left out", *others)
        return Document(text, tuple(text), fields={"id": name}, place=source.line(first))

    for number, line in enumerate(source.lines, 1):
        if line.startswith(">"):
            if name is not None:
                yield document()
            name, parts, length, first = next(iter(line[1:].split()), ""), [], 0, number
        elif line.strip() and not line.startswith(";"):
            if name is None:
                raise source.line(number).error("a sequence comes before any >header. Add one, or --format text.")
            if (length := length + len(line)) > MOST_WORD:
                raise source.line(number).error(f"{name} passes the limit of {MOST_WORD:,} residues. Break it up.")
            parts += line.split()
    if name is not None:
        yield document()


def read(source: Source, _wanted: Wanted) -> tuple[Iterator[Document], None]:
    def documents() -> Iterator[Document]:
        with Tally() as tally:
            yield from _documents(source, tally)

    return documents(), None


def _sniff(head: Head) -> bool:
    if head.suffix in FORMAT.suffixes and (head.suffix != ".fa" or head.rows[0][0] in ">;"):  # .fa is also Persian
        return True
    if not head.rows[0].startswith(">"):
        return False
    lines = (row for row in head.rows if not row.startswith((">", ";")))
    residues = [re.sub(r"[\d.]|(?<=\S{10}) ", "", line).strip() for line in lines]  # maybe numbered, in blocks of ten
    return all(map(_RESIDUES.match, residues)) and sum(map(len, residues)) > 4


FORMAT: Format = Format(
    name="fasta",
    description="FASTA",
    suffixes=(".fasta", ".a2m", ".a3m", ".afa", ".mfa", ".fa", ".faa", ".fas", ".ffn", ".fna", ".pep"),
    sniff=_sniff,
    read=read,
    has_sequences=True,
)
