"""fastText's lines: `__label__spam Win a prize`."""

import re
from collections.abc import Iterator

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.formats.base import Format, Head
from elmo_cli.documents.formats.delimited import is_all_quoted
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.table import Row, table_of

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def _rows(source: Source, wanted: Wanted) -> Iterator[Row]:
    for number, line in enumerate(source.lines, 1):
        labels = _LABEL.findall(line)
        is_list = wanted.annotation == LABELS
        if len(labels) > 1 and wanted.labelled and not is_list:
            raise source.line(number).error(
                f"it has {len(labels)} labels, and an example can have one. Keep one, or give --task multilabel."
            )
        if line.strip():
            yield (
                source.line(number),
                {"label": labels if is_list else " ".join(labels), "text": _LABEL.sub("", line).strip()},
            )


def _sniff(head: Head) -> bool:
    labels = [match[1] for row in head.rows if (match := _LABEL.search(row))]
    is_first_cell = head.suffix == ".csv" and all("," in label or ";" in label for label in labels)
    return len(labels) > 0.8 * len(head.rows) and not (is_first_cell or is_all_quoted(head))


def _claims(source: Source, wanted: Wanted) -> bool:
    """Where a text has any number of labels, most lines may have none."""
    return wanted.annotation == LABELS and source.may_be_plain and any(map(_LABEL.match, source.head))


FORMAT = Format(
    name="fasttext",
    description="fastText lines",
    sniff=_sniff,
    claims=_claims,
    read_table=lambda source, wanted: table_of(source, _rows(source, wanted)),
)
