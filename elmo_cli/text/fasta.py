"""FASTA files, in which a residue is a word."""

from collections.abc import Iterator

from elmo_cli.text.source import Source


def read_sequences(source: Source) -> Iterator[tuple[str, str]]:
    """Each record's id, which is its header up to the first space, and its residues as they are written."""
    name, parts = None, list[str]()
    for number, line in enumerate(source.lines, 1):
        if line.startswith(">"):
            if name is not None:
                yield name, "".join(parts)
            name, parts = next(iter(line[1:].split()), ""), []
        elif line.strip() and not line.startswith(";"):
            if name is None:
                raise source.error(f"line {number}", "a sequence comes before any >header. Add one, or --format text.")
            parts += line.split()
    if name is not None:
        yield name, "".join(parts)
