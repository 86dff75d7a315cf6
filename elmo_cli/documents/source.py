"""An opened input, and what the user said about it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from elmo_cli.documents.document import Place, Record
from elmo_cli.errors import Empty

PLAIN = "text"  # the format of a file that has no other

_HEAD_CHARACTERS = 8_000_000


@dataclass(frozen=True)
class Layout:
    """The flags --format, --text-column, --label, --header, --tags and --doubtful. They win over any guess."""

    format: str = "auto"
    text: tuple[str, ...] = ()
    label: str | None = None
    header: bool | None = None
    tags: str = "auto"
    doubtful: str = "auto"  # keep or skip the texts that perhaps nobody labelled: see gold.py


AUTOMATIC = Layout()


class Rows(NamedTuple):
    """A table in memory, which can stand wherever a file does."""

    name: str
    records: Sequence[Record]


Input = Path | Rows


class Columns(NamedTuple):
    """A choice of columns, by index. A task stores its training file's, to find them again in other files."""

    text: list[int]
    label: int | None
    names: list[str] | None
    width: int
    project: dict[str, str] | None = None  # the annotation project's names and options, which its import needs back

    def title(self, index: int) -> str:
        return f"'{self.names[index]}'" if self.names else str(index + 1)

    @property
    def label_name(self) -> str | None:
        return self.names[self.label] if self.names and self.label is not None else None

    def __str__(self) -> str:
        label = "" if self.label is None else f" and the label from column {self.title(self.label)}"
        return f"the text from column {' and '.join(map(self.title, self.text))}{label}"


@dataclass(frozen=True)
class Source:
    name: str
    format: str  # its name
    lines: Iterator[str]
    layout: Layout = AUTOMATIC
    head: Sequence[str] = ()  # the first of `lines`, which are still to come
    is_guessed: bool = False  # whether the format was told from the content alone
    may_be_plain: bool = False  # whether it was, and by signs that plain text can have too
    is_workbook: bool = False
    records: Iterable[Record] | None = None  # the rows of a data set, which has no lines
    path: Path | None = None  # for the formats that are not read as lines
    encoding: str | None = None
    sniff_rows: int | None = None  # that the columns are chosen from, while the rest stream; None is all

    def line(self, number: int) -> Place:
        return Place(self.name, f"line {number}")

    def no_examples(self) -> Empty:
        return Empty(f"{self.name} is empty: it has no examples. Check the file.")


def first_lines(lines: Iterator[str], count: int | None) -> list[str]:
    """The next `count` lines, or fewer if they are very long. None takes all."""
    head, size = [], 0
    for line in islice(lines, count):
        head.append(line)
        if count and (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > 20:
            break
    return head
