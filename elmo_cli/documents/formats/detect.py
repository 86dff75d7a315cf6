"""Telling a file's format: by its name, by its first lines and, where those fit several, by what is wanted of them."""

import re
from collections.abc import Sequence
from itertools import chain

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import plain_name
from elmo_cli.documents.formats import FORMATS, conll, delimited
from elmo_cli.documents.formats.base import Format, Head, format_named
from elmo_cli.documents.source import AUTOMATIC, PLAIN, Source
from elmo_cli.documents.tables.columns import KNOWN_NAMES
from elmo_cli.errors import ElmoError

_WORD_WITH_TAG = re.compile(r".+[/_|].+")  # as in dog/NN

_TABLE, _COLUMNS = delimited.FORMAT.name, conll.FORMAT.name  # the two that look like each other, and like plain text


def readers() -> list[Format]:
    return [format_named(name) for name, entry in FORMATS.items() if entry.reads]


def sniffed(suffix: str, lines: Sequence[str]) -> str:
    head = Head(suffix, lines, [line for line in lines if line.strip()])
    if not head.rows:
        return PLAIN
    formats = readers()
    sure = (format for format in formats if format.recognises(head))
    likely = (format for format in formats if format.resembles and format.resembles(head))
    return next(chain(sure, likely)).name


def _format_of_labelled_words(source: Source, lines: list[str], wanted: Wanted) -> str:
    """CoNLL columns, unless the lines are better read as a table."""
    are_uneven = len({len(line.split()) for line in lines}) > 2
    if are_uneven and all(map(_WORD_WITH_TAG.fullmatch, " ".join(lines[:20]).split())):
        raise ElmoError(f"{source.name} has tags joined to its words. Put each word on a line, with a tab and its tag.")
    if source.format == _TABLE and delimited.ALL_QUOTED.fullmatch(lines[0]):
        return _TABLE
    delimiter = delimited.delimiter_of(lines, source.name)
    if delimited.usual_width(line.split(delimiter) for line in lines)[0] < 2:
        return _COLUMNS
    is_table = source.format == _TABLE and (wanted.annotation == TAGS or lines[0].startswith('"'))
    return _TABLE if is_table or delimited.usual_width(map(conll.cells_of, lines))[0] < 2 else _COLUMNS


def _are_raw_pairs(source: Source, first: str, wanted: Wanted) -> bool:
    """Whether lines that resemble a table are two texts with a tab between them, and have no header."""
    if wanted.texts != 2 or wanted.labelled or not source.is_guessed or source.layout != AUTOMATIC:
        return False
    trained = (wanted.training_columns and wanted.training_columns.names) or []
    cells = first.split("\t")
    return len(cells) == 2 and not {*KNOWN_NAMES, *map(plain_name, trained)}.issuperset(map(plain_name, cells))


def settled(source: Source, wanted: Wanted) -> str:
    """The format to read. Plain text, tables and CoNLL columns can look alike, and what is wanted tells them apart."""
    for format in readers():
        if format.claims and format.claims(source, wanted):
            return format.name
    found, lines = source.format, [line for line in source.head if line.strip()]
    if found == PLAIN:
        if not (wanted.labelled or source.layout.text):
            return found
    elif found not in (_TABLE, _COLUMNS) or source.layout.format != "auto" or source.is_workbook:
        return found
    if not lines:
        raise source.no_examples()
    are_words = wanted.needs_words or (wanted.annotation == RANGES and found != _TABLE)
    if are_words and wanted.labelled:
        return _format_of_labelled_words(source, lines, wanted)
    if found == _COLUMNS:
        return _TABLE if not are_words and (wanted.labelled or "\t" in lines[0]) else found
    return PLAIN if found == _TABLE and _are_raw_pairs(source, lines[0], wanted) else _TABLE
