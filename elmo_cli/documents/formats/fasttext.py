"""fastText's lines: `__label__spam Win a prize`."""

import re
from collections.abc import Iterator

from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Table, table_of

LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def _rows(source: Source, labelled: bool) -> Iterator[Row]:
    for number, line in enumerate(source.lines, 1):
        labels = LABEL.findall(line)
        if len(labels) > 1 and labelled:
            raise source.line(number).error(f"it has {len(labels)} labels, and an example can have one. Keep one.")
        if line.strip():
            yield source.line(number), {"label": " ".join(labels), "text": LABEL.sub("", line).strip()}


def read_table(source: Source, wanted: Wanted) -> Table:
    return table_of(source, _rows(source, wanted.labelled))
