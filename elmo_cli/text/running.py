"""The running text of any file: of a labelled one or a data set, the words without the other columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_cli.errors import log
from elmo_cli.text import columns, conll
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.source import Layout, Source, open_source
from elmo_cli.text.tables import read_table

_NAMES = {*columns.TEXT_NAMES, *(name for pair in columns.PAIR_NAMES for name in pair)}


def running_text(path: Path, encoding: str | None, layout: Layout) -> Iterator[str]:
    return lines_in(open_source(path, layout, encoding, composed=True, streamed=True))


def is_plain(source: Source) -> bool:
    return source.format == "text" and not source.layout.text


def lines_in(source: Source) -> Iterator[str]:
    if is_plain(source):
        return source.lines
    if source.format == "fasta":
        log.warning(f"Reading {source}: a record is a document, and a residue a word.")
        return (line for _, residues in read_sequences(source) for line in (" ".join(residues), ""))
    return _sentences(source) if source.format in ("conll", "conllu") else _documents(source)


def _announce(source: Source, chosen: columns.Columns) -> None:
    plain = "" if source.records else ", and --format text reads every line as it is"
    log.warning(f"Reading {source}: only {chosen}. --text-column chooses others{plain}.")


def _sentences(source: Source) -> Iterator[str]:
    head, every, table, words = conll.read_sentences(source)
    _announce(source, columns.Columns([words], None, table.names, table.width))
    document = conll.document_of(head[0], words)
    for sentence in every:
        if document != (document := conll.document_of(sentence, words)):
            yield ""
        yield unicodedata.normalize("NFC", " ".join(conll.words_of(source, sentence, words)))


def _text_of(source: Source, place: str, title: str, cell: Any) -> str:
    """A string, a number, a list of words, or a list of such lists, each of which is a line."""
    parts = cell if isinstance(cell, list) and all(isinstance(part, list) for part in cell) else [cell]
    for part in parts:
        if not isinstance(part, str | int | float | None) and not columns.is_words(part):
            raise source.error(
                place,
                f"column {title} has {columns.as_text(cell)[:40]}, which is not text. Mend it, or give --text-column.",
            )
    text = "\n".join(map(columns.as_text, parts))
    if "\0" in text:
        raise source.error(place, f"column {title} has a NUL character, so it is not text. Mend it.")
    return unicodedata.normalize("NFC", text)


def row_texts(source: Source) -> Iterator[list[str]]:
    """The texts in each row of a table."""
    table = read_table(source, {*_NAMES, "label", "id"})
    found = (
        [columns.position(source, table, wanted, "--text-column") for wanted in source.layout.text]
        or columns.named(table, _NAMES)
        or columns.named(table, [*columns.WORDS_NAMES, "sentences"])
        or [place for place in range(table.width) if table.width == 1 or columns.is_prose(table, place)]
    )
    if not found:
        raise columns.unclear(
            source, table, "the text", "--text-column" + ", or add --format text" * (not source.records)
        )
    _announce(source, chosen := columns.Columns(found, None, table.names, table.width))
    counts, firsts = Counter[str](), dict[str, str]()
    for place, row in table.every():
        for cell in (row[column] for column in found if not isinstance(row[column], str | list)):
            what = (
                "rows whose text is null or missing" if cell is None else "rows with a number for text, read as written"
            )
            counts[what] += 1
            firsts.setdefault(what, place)
        yield [_text_of(source, place, chosen.title(column), row[column]) for column in found]
    for what, count in counts.items():
        log.warning(f"{source.name}: {what}: {count:,} (first: {firsts[what]}).")


def _documents(source: Source) -> Iterator[str]:
    """Each row is a document. A cell that repeats the one above, as a passage does for its questions, is read once."""
    above: list[str] = []
    for texts in row_texts(source):
        for place, text in enumerate(texts):
            if len(texts) == 1 or not above or above[place] != text:
                yield from re.split(r"\r\n?|\n", text)
        above = texts
        yield ""
