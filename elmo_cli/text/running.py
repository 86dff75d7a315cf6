"""The running text of any file: of a labelled one, the words without their labels."""

import unicodedata
from collections.abc import Iterator
from pathlib import Path

from elmo_cli.errors import log
from elmo_cli.text import columns, conll
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.source import FORMATS, Layout, Source, open_source
from elmo_cli.text.tables import Table, read_table

_NAMES = {*columns.TEXT_NAMES, *(name for pair in columns.PAIR_NAMES for name in pair)}


def running_text(path: Path, encoding: str | None, layout: Layout) -> Iterator[str]:
    source = open_source(path, layout, encoding, composed=True)
    if source.format == "text" and not layout.text:
        return source.lines
    if source.format == "fasta":
        log.warning(f"Reading {source.name} as FASTA: a record is a document, and a residue a word.")
        return (line for _, residues in read_sequences(source) for line in (" ".join(residues), ""))
    return _sentences(source) if source.format in ("conll", "conllu") else _rows(source)


def _announce(source: Source, chosen: columns.Columns) -> None:
    log.warning(
        f"Reading {source.name} as {FORMATS[source.format]}: only {chosen}. "
        "--text-column chooses others, and --format text reads every line as it is."
    )


def _sentences(source: Source) -> Iterator[str]:
    sentences = conll.read_sentences(source)
    if not sentences:
        return
    first = first_row(source, sentences[0])
    asked = [columns.position(source, first, wanted, "--text-column") for wanted in source.layout.text]
    words = asked[0] if asked else conll.word_column(source, sentences)
    _announce(source, columns.Columns([words], None, first.names, first.width))
    document = conll.document_of(sentences[0], words)
    for sentence in sentences:
        if min(map(len, sentence.rows)) <= words:
            conll.check_rectangular(source, sentence, max(*map(len, sentence.rows), words + 1))
        if document != (document := conll.document_of(sentence, words)):
            yield ""
        yield " ".join(row[words] for row in sentence.rows)


def first_row(source: Source, sentence: conll.Sentence) -> Table:
    """A CoNLL file's first row as a table, in which flags can name columns."""
    names = conll.CONLLU_COLUMNS if source.format == "conllu" else None
    return Table(names, sentence.rows[:1], [f"line {sentence.lines[0]}"])


def _rows(source: Source) -> Iterator[str]:
    """Each row is a document. A cell that repeats the one above, as a passage does for its questions, is read once."""
    table = read_table(source, {*_NAMES, "label", "id"})
    chosen = (
        [columns.position(source, table, wanted, "--text-column") for wanted in source.layout.text]
        or columns.named(table, _NAMES)
        or columns.named(table, [*columns.WORDS_NAMES, "sentences"])
        or [place for place in range(table.width) if table.width == 1 or columns.is_prose(table, place)]
    )
    if not chosen:
        raise columns.unclear(source, table, "the text", "--text-column, or add --format text")
    _announce(source, columns.Columns(chosen, None, table.names, table.width))
    for above, row in zip([None, *table.rows], table.rows, strict=False):
        for place in chosen:
            if len(chosen) == 1 or above is None or above[place] != row[place]:
                cell = row[place]
                nested = isinstance(cell, list) and all(isinstance(part, list) for part in cell)
                for part in cell if nested else [cell]:
                    text = unicodedata.normalize("NFC", columns.as_text(part))
                    yield from text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        yield ""
