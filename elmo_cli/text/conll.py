"""Files with a word on each line and a blank line after each sentence: CoNLL columns and CoNLL-U."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from elmo_cli.text.columns import named, position
from elmo_cli.text.source import Source
from elmo_cli.text.tables import Table, plain_name

CONLLU_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
TAG_NAMES = ("tags", "labels", "nertags", "ner", "postags", "upos", "tag", "label", "pos")
_WORD_NAMES = ("word", "token", "words", "tokens", "form")

_NEW_DOCUMENT = re.compile(r"-DOCSTART-(\s|$)|#\s*(begin document|newdoc\b)")
_END_DOCUMENT = re.compile(r"#\s*end document")
_METADATA = re.compile(r"# [^\t]*\w[^\t]* =( |$)")


class Sentence(NamedTuple):
    lines: list[int]
    rows: list[list[str]]
    document: str


class Sentences(NamedTuple):
    head: list[Sentence]  # those that the source looks ahead at
    every: Iterator[Sentence]
    table: Table  # the first row, in which flags can name columns
    words: int  # their column


def _cells(line: str) -> list[str]:
    """Where there are tabs, only they separate, so a word may hold a space."""
    if "\t" in line.strip(" \t"):
        return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
    return [cell for cell in line.strip("\t").split(" ") if cell]


def as_cell(word: str) -> str:
    """A word as a column can hold it."""
    return re.sub(r"[\t\r\n]", " ", word).strip(" ") or "_"


def read_sentences(source: Source) -> Sentences:
    """Without comments, document marks and a header; of CoNLL-U, without multiword ranges and empty nodes."""
    rest = _sentences(source)
    head = list(islice(rest, source.ahead))
    names = CONLLU_COLUMNS if source.format == "conllu" else _take_header(source, head)
    if not head:
        raise source.no_examples()
    table = Table(names, head[0].rows[:1], [f"line {head[0].lines[0]}"])
    if names and len(names) != len(table.rows[0]):
        check_rectangular(source, head[0], len(names))
    asked = [position(source, table, wanted, "--text-column") for wanted in source.layout.text]
    return Sentences(head, chain(head, rest), table, (asked or named(table, _WORD_NAMES) or [_word_column(head)])[0])


def _take_header(source: Source, sentences: list[Sentence]) -> list[str] | None:
    """A first row of names, such as `word tag`."""
    if not sentences:
        return None
    first = sentences[0]
    names = {plain_name(cell) for cell in first.rows[0]}
    if not (names & {*_WORD_NAMES} and names & {*TAG_NAMES} if source.layout.header is None else source.layout.header):
        return None
    sentences[:1] = [first._replace(lines=first.lines[1:], rows=first.rows[1:])] if first.rows[1:] else []
    return first.rows[0]


def _sentences(source: Source) -> Iterator[Sentence]:
    block: list[tuple[int, str]] = []
    document, width, doubtful = "", 0, list[str]()
    for number, line in enumerate(chain(source.lines, [""]), 1):
        begins = _NEW_DOCUMENT.match(line)
        if line.strip() and not begins and not _END_DOCUMENT.match(line):
            block.append((number, line))
            continue
        width = next((len(_cells(text)) for _, text in block if not text.startswith("#")), width)
        rows = _conllu_rows(source, block) if source.format == "conllu" else _rows(block, width)
        if rows:
            yield Sentence(list(rows), list(rows.values()), document)
        doubtful += [f"line {n}" for n, text in block if n not in rows and re.match(r"#\w[^=:]*$", text)]
        block, document = [], f"line {number}" if begins else document
    source.tally(doubtful, "lines like #word that have not a row's columns, read as comments")


def _rows(block: list[tuple[int, str]], width: int) -> dict[int, list[str]]:
    """A line that starts with # is a word, unless it stands before the sentence and does not look like a row."""
    rows: dict[int, list[str]] = {}
    for number, line in block:
        cells = _cells(line)
        if rows or not line.startswith("#") or (len(cells) == width and not _METADATA.match(line)):
            rows[number] = cells
    return rows


def _conllu_rows(source: Source, block: list[tuple[int, str]]) -> dict[int, list[str]]:
    rows = {number: _cells(line) for number, line in block if not line.startswith("#")}
    for number, row in rows.items():
        if len(row) != len(CONLLU_COLUMNS) or not re.fullmatch(r"\d+([-.]\d+)?", row[0]):
            raise source.error(
                f"line {number}",
                f"CoNLL-U needs a number and nine more columns, and this row has {len(row)}, starting with "
                f"'{row[0][:20]}'. Mend the row, or add --format conll.",
            )
    return {number: row for number, row in rows.items() if row[0].isdecimal()}


def check_rectangular(source: Source, sentence: Sentence, width: int) -> None:
    for number, row in zip(sentence.lines, sentence.rows, strict=True):
        if len(row) != width:
            raise source.error(
                f"line {number}",
                f"this row has {len(row)} columns where the others have {width}. Mend it; if a word holds a space, "
                "put tabs between the columns.",
            )


def words_of(source: Source, sentence: Sentence, column: int) -> list[str]:
    if min(map(len, sentence.rows)) <= column:
        check_rectangular(source, sentence, max(*map(len, sentence.rows), column + 1))
    return [row[column] for row in sentence.rows]


def _word_column(sentences: Sequence[Sentence]) -> int:
    """The first column, or the one after a column that numbers each sentence's words."""

    def counts(sentence: Sentence, column: int) -> bool:
        cells = [row[column] if len(row) > column + 1 else "" for row in sentence.rows]
        return any(cells == [str(first + place) for place in range(len(cells))] for first in (0, 1))

    longer = [sentence for sentence in sentences if len(sentence.rows) > 1]
    return next((c + 1 for c in range(3) if sum(counts(sentence, c) for sentence in longer) > len(longer) / 2), 0)


def document_of(sentence: Sentence, words: int) -> str:
    """By the marks in the file, or by the name that CoNLL-2012 puts first in each row."""
    return sentence.document or (sentence.rows[0][0] if words > 2 else "")
