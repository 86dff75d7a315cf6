"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Each feature of a span layer becomes a column of BIO tags."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.tags import UNKNOWN
from elmo_cli.documents.word_rows import Block, read_word_rows

FIRST_LINE = "#FORMAT=WebAnno TSV 3"

_NO_FEATURE = "span"
_ROW = re.compile(r"(\d+)-\d+(\.\d+)?\t(\d{1,10})-(\d{1,10})\t([^\t]*)\t(.*)")
_VALUE = re.compile(r"((?:\\.?+|[^\\|])+?)(\[\d+\])?(?:\||$)")  # the words of one span share the number in brackets
_SENTENCE_ID = re.compile(r"#Sentence\.id=(.*?) ?(elmo-[0-9a-f]{8})?")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}


class WordRow(NamedTuple):
    line: int
    is_part: bool  # of the word before it
    start: int  # in UTF-16 units of the whole text
    end: int
    word: str
    cells: list[str]  # one for each feature


class Sentence(NamedTuple):
    text: list[str]  # its lines, as #Text states them
    fields: dict[str, str]
    rows: list[WordRow]


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _CONTROLS.get(match[1], match[1]), text)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def sentences_in(source: Source) -> Iterator[Sentence]:
    """A prediction's mark follows the sentence's id, since INCEpTION keeps no other comment."""
    sentence, before, width = Sentence([], {}, []), "", len(feature_names(source))
    for number, line in enumerate(source.lines, 1):
        match = _ROW.fullmatch(line)
        if sentence.rows and (match[1] != before if match else line.startswith("#")):
            yield sentence
            sentence = Sentence([], {}, [])
        if match and len(cells := match[6].split("\t")) >= width:
            before, start, end = match[1], int(match[3]), int(match[4])
            # INCEpTION writes the word as it is, and older programs escape it.
            word = match[5] if utf16_length(match[5]) == end - start else _unescaped(match[5])
            sentence.rows.append(WordRow(number, bool(match[2]), start, end, word, cells))
        elif line.startswith("#Text="):
            sentence.text.append(_unescaped(line.removeprefix("#Text=")))
        elif named := _SENTENCE_ID.fullmatch(line):
            pairs = zip(("id", PREDICTED), named.groups(), strict=True)
            sentence.fields.update((key, _unescaped(cell)) for key, cell in pairs if cell)
        elif line.strip() and not line.startswith("#"):
            raise source.line(number).error(
                f"a word's row has {3 + width} columns with tabs between them, and starts with its number, its offsets "
                "and its text. Mend it."
            )
    yield from [sentence] if sentence.rows else []


def values_in(cell: str, feature: str) -> list[tuple[str, str]]:
    """Each span's label, and its number in brackets if it has one.

    A span with no value has the label "". In a layer without features, every span has the layer's name.
    """
    layer, _, name = feature.partition(" ")
    values = (pair for pair in _VALUE.findall(cell) if pair[0] != "_")
    return [(layer * (name == _NO_FEATURE) if label == "*" else _unescaped(label), number) for label, number in values]


def _tag(cell: str, above: str, feature: str) -> str:
    """Spans that overlap stay joined by |, which a tagger refuses only if it is asked to learn that column."""
    opened, values = values_in(above, feature), values_in(cell, feature)
    if not all(label for label, _ in values):
        return UNKNOWN
    return "|".join(("I-" if number and (label, number) in opened else "B-") + label for label, number in values) or "O"


def _blocks(source: Source, features: list[str]) -> Iterator[Block]:
    above = [""] * len(features)
    for _, fields, rows in sentences_in(source):
        block = Block([row.line for row in rows], [], fields=fields)
        for row in rows:
            if row.is_part:
                raise source.line(row.line).error(
                    "a span starts or ends inside this word. Give --task spans, or widen it to whole words."
                )
            block.rows.append([row.word, *map(_tag, row.cells, above, features)])
            above = row.cells
        yield block


def feature_names(source: Source) -> list[str]:
    layers = [line.rstrip("\t").split("|") for line in source.head if line.startswith("#T_SP=")]
    return [
        f"{kind.rpartition('.')[2]} {feature or _NO_FEATURE}"
        for kind, *features in layers
        for feature in features or [""]
    ]


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    names = feature_names(source)
    return read_word_rows(source, ["word", *names], _blocks(source, names), wanted)
