"""A file to the lines that `elmo embed` gives vectors for."""

import unicodedata
from collections.abc import Iterator

from elmo_cli.embed.writers import Line
from elmo_cli.errors import log
from elmo_cli.text import conll
from elmo_cli.text.fasta import read_sequences
from elmo_cli.text.running import row_texts
from elmo_cli.text.source import FORMATS, Source
from elmo_cli.text.words import SPLITS, is_unsplit


def lines_of(source: Source, split: str) -> Iterator[Line]:
    """Rows line up with the file's lines, unless it has none or the user names its format or a column."""
    if source.format == "fasta":
        return _proteins(source)
    is_asked = source.layout.text or source.layout.format not in ("auto", "text")
    if is_asked and source.format in ("conll", "conllu"):
        return _sentences(source)
    if is_asked or source.records or source.is_workbook:
        source.keeps_rows = True
        return _split(map(" ".join, row_texts(source)), split)
    if source.format != "text":
        log.warning(
            f"{source.name} looks like {FORMATS[source.format]}, and each whole line is embedded. "
            f"For its text alone, add --format {source.format}."
        )
    return _split(source.lines, split)


def _proteins(source: Source) -> Iterator[Line]:
    log.warning(f"Reading {source}: a record is a line, and a residue a word. --format text does not.")
    seen, repeats = set[str](), list[str]()
    for name, residues in read_sequences(source):
        repeats += [repr(name)] * (name in seen)
        seen.add(name)
        yield Line(residues, list(residues), name)
    source.tally(repeats, "records whose id came before, which only their order tells apart")


def _sentences(source: Source) -> Iterator[Line]:
    _, every, _, column = conll.read_sentences(source)
    for sentence in every:
        words = [unicodedata.normalize("NFC", word) for word in conll.words_of(source, sentence, column)]
        yield Line(" ".join(words), words)


def _split(texts: Iterator[str], split: str) -> Iterator[Line]:
    number, unsplit, first = 0, 0, 0
    for number, text in enumerate(texts, 1):
        words = SPLITS[split](text)
        if len(words) == 1 and is_unsplit(words[0]):
            unsplit, first = unsplit + 1, first or number
        yield Line(text, words)
    if unsplit:
        log.warning(
            f"{unsplit:,} of {number:,} lines (first: line {first}) have no spaces, so each is one word with one "
            "vector. For a vector a character, add --split characters; for Chinese, --split unicode does too."
        )
