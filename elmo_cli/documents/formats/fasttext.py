"""fastText's lines: `__label__spam Win a prize`."""

import re
from collections.abc import Iterator

from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Table, table_of

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")


def _rows(source: Source, wanted: Wanted) -> Iterator[Row]:
    for number, line in enumerate(source.lines, 1):
        labels = FASTTEXT_LABEL.findall(line)
        is_list = wanted.annotation == LABELS
        if len(labels) > 1 and wanted.labelled and not is_list:
            raise source.line(number).error(
                f"it has {len(labels)} labels, and an example can have one. Keep one, or give --task multilabel."
            )
        if line.strip():
            yield (
                source.line(number),
                {"label": labels if is_list else " ".join(labels), "text": FASTTEXT_LABEL.sub("", line).strip()},
            )


def read_table(source: Source, wanted: Wanted) -> Table:
    return table_of(source, _rows(source, wanted))
