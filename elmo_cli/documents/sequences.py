"""Sequences of residues, and FASTA files with a table that has each one's label, value or tags by its id."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import ascii_letters

from elmo_cli.documents.document import Document, Record, Tally, Value
from elmo_cli.documents.files import FORMATS, open_source
from elmo_cli.documents.lines import STDIN
from elmo_cli.documents.source import Input, Layout, Rows, Source, Wanted
from elmo_cli.documents.table import as_label, as_text
from elmo_cli.errors import ElmoError

RESIDUES = {*ascii_letters, "*", "-"}


def are_residues(texts: Iterable[Document]) -> bool:
    """Whether each word is one letter, a stop or a gap."""
    return all(RESIDUES.issuperset(text.words) for text in texts)


def _is_fasta(path: Input, layout: Layout, encoding: str | None) -> bool:
    can_reread = isinstance(path, Path) and path != STDIN and path.is_file()
    return can_reread and layout.format in ("auto", "fasta") and open_source(path, encoding=encoding).format == "fasta"


def _aliases(name: str) -> list[str]:
    """UniProt's `sp|P69905|HBA_HUMAN` is also known by its accession, and by its entry's name."""
    name = next(iter(name.removeprefix(">").split()), "")
    return [name, *match.groups()] if (match := re.fullmatch(r"(?:sp|tr)\|([^|]+)\|([^|]+)", name)) else [name]


def _by_id(source: Source, names: set[str]) -> dict[str, Record]:
    """The row of each of `names`. The id is in the column that has most of them. The columns keep their numbers."""
    table = FORMATS[source.format].read_table(source, Wanted())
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
    is_fasta = (
        {id(path): _is_fasta(path, layout, encoding) for group in groups for path in group} if groups[0][1:] else {}
    )
    tables = [path for path in groups[0] if not is_fasta.get(id(path))]
    if len(tables) != 1 or len(groups[0]) == 1:
        return list(map(list, groups))
    read = FORMATS["fasta"].read
    assert read
    sources = {id(p): open_source(p, Layout("fasta"), encoding) for group in groups for p in group if is_fasta[id(p)]}
    records = {key: list(read(source, Wanted())[0]) for key, source in sources.items()}
    names = {as_text(record.fields["id"]) for own in records.values() for record in own}
    cells = _by_id(open_source(tables[0], Layout(header=layout.header), encoding), names)

    def joined(key: int) -> Rows:
        rows = [{**cells.get(as_text(d.fields["id"]), {}), **d.fields, "sequence": d.text} for d in records[key]]
        return Rows(sources[key].name, rows)

    return [[joined(id(p)) if is_fasta[id(p)] else p for p in group if p is not tables[0]] for group in groups]
