"""Any number of labels for a whole text."""

from collections.abc import Iterator, Mapping, Sequence

from elmo_cli.documents.annotations.base import Outcome, Reader, ReadRow, Wanted
from elmo_cli.documents.annotations.label import Classes
from elmo_cli.documents.cells import as_label, as_text, is_annotated, structured
from elmo_cli.documents.document import Document, Record, Tally
from elmo_cli.documents.source import Columns
from elmo_cli.documents.tables.header import refuse_second_header
from elmo_cli.documents.tables.table import Sample, Table
from elmo_cli.documents.tables.targets import (
    HotColumns,
    first_named,
    has_lists_of_truths,
    has_other_separator,
    least_varied,
    multi_hot_columns,
    separator_of,
    truth_of,
)
from elmo_cli.errors import counted, log

_NAMES = ("labels", "label", "tags", "categories", "cats", "codes", "classes", "topics")


class _Labels(Classes[Sequence[str]]):
    may_be_empty = True
    may_be_numbers = True

    def candidates(self, sample: Sample, columns: Sequence[int]) -> list[int]:
        return first_named(sample, _NAMES, columns) or least_varied(sample, columns)

    def labelled_reader(self, table: Table, wanted: Wanted) -> Reader:
        columns = [] if table.source.layout.label else multi_hot_columns(table.sample, wanted.training_columns, _NAMES)
        if columns:
            return self._multi_hot_reader(self.text_columns(table, wanted, columns), HotColumns(table, columns))
        column = self.target_column(table, wanted)
        chosen = self.text_columns(table, wanted, [column])
        read = self._list_reader(table.sample, column, table.keys[column])
        refuse_second_header(table, chosen)
        return Reader(chosen, read)

    def _multi_hot_reader(self, chosen: Columns, hot: HotColumns) -> Reader:
        def read(document: Document, record: Record, _tally: Tally) -> Document:
            if hot.is_filled(record):  # a 0 says that somebody looked, as an empty cell does not
                document = document.reviewed()
            return self.put(document, hot.labels(document.place, record))

        return Reader(chosen, read, hot.keys)

    def _list_reader(self, sample: Sample, column: int, key: str) -> ReadRow:
        separator, sampled = separator_of(sample, column), set(sample.texts(column))
        if by_position := has_lists_of_truths(sample, column):
            log.warning(
                f"{sample.place.file} has a 0 or a 1 for each label, so the labels are named by position, from 0."
            )

        def read(document: Document, record: Record, _tally: Tally) -> Document:
            cell, place = structured(record.get(key)), document.place
            if key not in record and not is_annotated(record):
                return document
            if by_position and isinstance(cell, list):
                cell = {str(position): item for position, item in enumerate(cell)}
            if isinstance(cell, dict):
                document = document.reviewed() if cell else document
                cell = cell["choices"] if "choices" in cell else [k for k in cell if truth_of(place, k, cell[k])]
            elif isinstance(cell, str):
                if cell not in sampled and has_other_separator(cell, separator):
                    raise place.error(
                        f'{cell[:40]!r} could be one label or several. Write it as a list, such as ["a", "b"].'
                    )
                cell = cell.split(separator) if separator else cell
            items = cell if isinstance(cell, list) else [cell]
            if any(isinstance(item, list | dict) for item in items):
                raise place.error(f"{as_text(cell)[:40]} is not a list of labels. For spans, give --task spans.")
            return self.put(document, list(dict.fromkeys(filter(None, map(as_label, items)))))

        return read

    def record(self, document: Document) -> Record:
        return {
            **self.texts_of(document),
            "labels": self.classes(document),
            "probabilities": self.probabilities(document),
        }

    def signs_of_neglect(
        self, labelled: list[Document], empty: list[Document], least: int
    ) -> tuple[Document, str] | None:
        """Mostly empty rows are usual in a table. In an export of doccano, which adds `Comments`, they are a sign."""
        if "Comments" not in empty[0].fields or len(empty) <= max(len(labelled), least):
            return None
        return empty[0], f"{len(empty):,} of {counted(len(labelled) + len(empty), 'text')} have no label"

    def united(self, values: Sequence[Sequence[str]], is_one_a_row: bool) -> list[str] | None:
        return list(dict.fromkeys(label for value in values for label in value)) if is_one_a_row else None

    def labels_in(self, value: Sequence[str]) -> Sequence[str]:
        return value

    def respelled(self, value: Sequence[str], spellings: Mapping[str, str]) -> list[str]:
        return list(dict.fromkeys(spellings.get(label, label) for label in value))

    def outcomes(self, gold: Document, found: Document) -> Iterator[Outcome]:
        true, chosen = self.classes(gold), self.classes(found)
        for label in chosen:
            yield Outcome(label if label in true else None, label, found.probabilities[label])
        for label in true:
            if label not in chosen:
                yield Outcome(label, None, 1 - found.probabilities.get(label, 0))

    def trials(self, gold: Document, found: Document) -> Iterator[tuple[float, bool]]:
        true = self.classes(gold)
        return ((probability, label in true) for label, probability in found.probabilities.items())

    def confidences(self, document: Document) -> list[float]:
        return [max(probability, 1 - probability) for probability in document.probabilities.values()]


LABELS = _Labels("labels", "labels")
