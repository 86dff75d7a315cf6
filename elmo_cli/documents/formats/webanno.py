"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Each feature of a span layer becomes a column of BIO tags."""

import re
from collections.abc import Iterator

from elmo_cli.documents.document import PREDICTED, Document
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.tags import UNKNOWN
from elmo_cli.documents.word_rows import Block, read_word_rows

FIRST_LINE = "#FORMAT=WebAnno TSV 3"

_NO_FEATURE = "span"
_VALUE = re.compile(r"((?:\\.|[^\\|])+?)(\[\d+\])?(?:\||$)")  # the words of one span share the number in brackets
_SENTENCE_ID = re.compile(r"#Sentence\.id=(.*?) ?(elmo-[0-9a-f]{8})?")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}


def unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _CONTROLS.get(match[1], match[1]), text)


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def word_in(cells: list[str]) -> str:
    """INCEpTION writes a row's word as it is, and older programs escape it. Its offsets show which."""
    start, _, end = cells[1].partition("-")
    is_raw = (
        len(start + end) < 22
        and start.isdecimal()
        and end.isdecimal()
        and int(end) - int(start) == utf16_length(cells[2])
    )
    return cells[2] if is_raw else unescaped(cells[2])


def fields_in(line: str) -> dict[str, str]:
    """The id in a line #Sentence.id. A prediction's mark follows it, since INCEpTION keeps no other comment."""
    match = _SENTENCE_ID.fullmatch(line)
    return (
        {key: unescaped(cell) for key, cell in zip(("id", PREDICTED), match.groups(), strict=True) if cell}
        if match
        else {}
    )


def values_in(cell: str, feature: str) -> list[tuple[str, str]]:
    """Each span's label, and its number in brackets if it has one.

    A span with no value has the label "". In a layer without features, every span has the layer's name.
    """
    layer, _, name = feature.partition(" ")
    values = (pair for pair in _VALUE.findall(cell) if pair[0] != "_")
    return [(layer * (name == _NO_FEATURE) if label == "*" else unescaped(label), number) for label, number in values]


def _tag(cell: str, above: str, feature: str) -> str:
    """Spans that overlap stay joined by |, which a tagger refuses only if it is asked to learn that column."""
    opened, values = values_in(above, feature), values_in(cell, feature)
    if not all(label for label, _ in values):
        return UNKNOWN
    return "|".join(("I-" if number and (label, number) in opened else "B-") + label for label, number in values) or "O"


def _blocks(source: Source, features: list[str]) -> Iterator[Block]:
    width = len(features)
    block, above, sentence, fields = Block([], []), [""] * width, "", dict[str, str]()
    for number, line in enumerate(source.lines, 1):
        fields |= fields_in(line)
        if not line.strip() or line.startswith("#"):
            continue
        cells = line.split("\t")
        if len(cells) < 3 + width or not re.fullmatch(r"\d+-\d+", cells[0]):
            raise source.line(number).error(
                f"a word's row starts with its number, such as 2-1, and has {3 + width} columns. If a span starts or "
                "ends inside this word, give --task spans, or widen it to whole words."
            )
        before, sentence = sentence, cells[0].partition("-")[0]
        if sentence != before:
            yield from [block] if block.rows else []
            block, fields = Block([], [], fields=fields), {}
        block.lines.append(number)
        block.rows.append([word_in(cells), *map(_tag, cells[3:], above, features)])
        above = cells[3:]
    if block.rows:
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
