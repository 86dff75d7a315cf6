"""FASTA files, in which a residue is a word."""

from collections.abc import Iterator

from elmo_cli.text.read import MOST_WORD
from elmo_cli.text.source import Source


def read_sequences(source: Source) -> Iterator[tuple[str, str]]:
    """Each record's id, which is its header up to the first space, and its residues as they are written."""
    name, parts, length = None, list[str](), 0
    for number, line in enumerate(source.lines, 1):
        if line.startswith(">"):
            if name is not None:
                yield name, "".join(parts)
            name, parts, length = next(iter(line[1:].split()), ""), [], 0
        elif line.strip() and not line.startswith(";"):
            if name is None:
                raise source.error(f"line {number}", "a sequence comes before any >header. Add one, or --format text.")
            if (length := length + len(line)) > MOST_WORD:
                raise source.error(f"line {number}", f"{name} passes the limit of {MOST_WORD:,} residues. Break it up.")
            parts += line.split()
    if name is not None:
        yield name, "".join(parts)
