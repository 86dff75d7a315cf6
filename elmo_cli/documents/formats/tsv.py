"""Predictions with tabs between their cells. Such files are read as CSV or as CoNLL columns are."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.documents.formats import conll
from elmo_cli.documents.formats.base import Format, TaskInfo
from elmo_cli.documents.formats.delimited import write_table
from elmo_cli.documents.rows.table_rows import table_rows


def write(documents: Iterable[Document], task: TaskInfo) -> Iterator[str]:
    """A table; but for a tagger's raw text, two-column CoNLL or CoNLL-U, a word and its tag on each line."""
    rest = iter(documents)
    first = list(islice(rest, 1))
    columns = {key for document in first for key in chain(document.fields, *document.rows)} - {"word", PREDICTED}
    if task.annotation == TAGS and (columns <= {"column_1", "column_2"} or {"form", "deprel"} <= columns):
        return conll.write_tags(chain(first, rest), task, for_spreadsheets=True)
    return write_table("\t", table_rows(chain(first, rest), task.annotation))


FORMAT = Format(name="tsv", description="a table", suffixes=(".tsv",), write=write)
