"""Sequences of residues, and FASTA files with a table that has each one's label, value or tags by its id."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from string import ascii_letters

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.cells import as_label, as_text
from elmo_cli.documents.document import Document, Record, Tally, Value
from elmo_cli.documents.files import open_source, table_in
from elmo_cli.documents.reading.lines import STDIN
from elmo_cli.documents.running import has_sequences, sentences_in
from elmo_cli.documents.source import Input, Layout, Rows, Source
from elmo_cli.errors import ElmoError

RESIDUES = {*ascii_letters, "*", "-"}


def are_residues(texts: Iterable[Document]) -> bool:
    """Whether each word is one letter, a stop or a gap."""
    return all(RESIDUES.issuperset(text.words) for text in texts)


def _sequences_in(path: Input, layout: Layout, encoding: str | None) -> Source | None:
    if not isinstance(path, Path) or path == STDIN or not path.is_file():  # it could not be opened again
        return None
    source = open_source(path, encoding=encoding)
    return source if has_sequences(source) and layout.format in ("auto", source.format) else None


def _aliases(name: str) -> list[str]:
    """UniProt's `sp|P69905|HBA_HUMAN` is also known by its accession, and by its entry's name."""
    name = next(iter(name.removeprefix(">").split()), "")
    return [name, *match.groups()] if (match := re.fullmatch(r"(?:sp|tr)\|([^|]+)\|([^|]+)", name)) else [name]


def _by_id(source: Source, names: set[str]) -> dict[str, Record]:
    """The row of each of `names`. The id is in the column that has most of them. The columns keep their numbers."""
    table = table_in(source, Wanted())
    rows = [row for row in table.rows if any(map(as_label, row[1].values()))]
    known = {alias: name for name in sorted(names) for alias in _aliases(name)} | {name: name for name in names}

    def name_in(cell: Value) -> str | None:
        return next((known[alias] for alias in _aliases(as_text(cell)) if alias in known), None)

    key = max(table.keys, key=lambda key: sum(bool(name_in(record.get(key))) for _, record in rows))
    found: dict[str, Record] = {}
    with Tally() as tally:
        for place, record in rows:
            if (name := name_in(record.get(key))) is None:
                tally.add("rows whose id is in no FASTA file that is read here", place)
            elif name in found:
                raise place.error(f"the id {name[:40]!r} has a row already. Keep one.")
            else:
                found[name] = {"id" if k == key else k: record.get(k) for k in table.keys if k == key or k != "id"}
        if not found:
            raise ElmoError(
                f"No column of {source.name} has the ids of the sequences, such as {min(names)[:40]!r}. Add one."
            )
    return found


def with_tables(groups: Sequence[Sequence[Input]], layout: Layout, encoding: str | None) -> list[list[Input]]:
    """If the first group of inputs is FASTA and one table, each FASTA file of any group becomes rows joined with it."""
    paths = chain.from_iterable(groups) if groups[0][1:] else ()
    sources = {id(path): source for path in paths if (source := _sequences_in(path, layout, encoding))}
    tables = [path for path in groups[0] if id(path) not in sources]
    if len(tables) != 1 or len(groups[0]) == 1:
        return list(map(list, groups))
    records = {key: list(sentences_in(source)[0]) for key, source in sources.items()}
    names = {as_text(record.fields["id"]) for record in chain.from_iterable(records.values())}
    cells = _by_id(open_source(tables[0], Layout(header=layout.header), encoding), names)

    def with_cells(key: int) -> Rows:
        rows = [{**cells.get(as_text(d.fields["id"]), {}), **d.fields, "sequence": d.text} for d in records[key]]
        return Rows(sources[key].name, rows)

    return [[with_cells(id(p)) if id(p) in sources else p for p in group if p is not tables[0]] for group in groups]
