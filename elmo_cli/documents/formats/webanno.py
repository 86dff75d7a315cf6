"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Each feature of a span layer becomes a column of BIO tags."""

import re
from collections.abc import Iterator

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.word_rows import Block, read_word_rows

FIRST_LINE = "#FORMAT=WebAnno TSV 3"

_ESCAPE = re.compile(r"\\(.)")
_VALUE = re.compile(r"(.*?)(?<!\\)(\[\d+\])?")  # the words of one span share the number in brackets


def values_in(cell: str) -> list[tuple[str, str | None]]:
    """Each span's label, and its number in brackets if it has one."""
    matches = (_VALUE.fullmatch(value) for value in re.split(r"(?<!\\)\|", cell))
    return [(_ESCAPE.sub(r"\1", match[1]), match[2]) for match in matches if match and match[1] not in ("_", "*", "")]


def _tag(cell: str, above: str) -> str:
    """Spans that overlap stay joined by |, which a tagger refuses only if it is asked to learn that column."""
    opened = values_in(above)
    tags = [("I-" if number and (label, number) in opened else "B-") + label for label, number in values_in(cell)]
    return "|".join(tags) or "O"


def _blocks(source: Source, width: int) -> Iterator[Block]:
    block, above, sentence = Block([], []), [""] * width, ""
    for number, line in enumerate(source.lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        cells = line.split("\t")
        if len(cells) < 3 + width or not re.fullmatch(r"\d+-\d+", cells[0]):
            raise source.line(number).error(
                f"a word's row starts with its number, such as 2-1, and has {3 + width} columns. If a span starts or "
                "ends inside this word, give --task spans, or widen it to whole words."
            )
        before, sentence = sentence, cells[0].partition("-")[0]
        if sentence != before and block.rows:
            yield block
            block = Block([], [])
        block.lines.append(number)
        block.rows.append([_ESCAPE.sub(r"\1", cells[2]), *map(_tag, cells[3 : 3 + width], above)])
        above = cells[3:]
    if block.rows:
        yield block


def feature_names(source: Source) -> list[str]:
    layers = [line.rstrip("\t").split("|") for line in source.head if line.startswith("#T_SP=")]
    return [f"{kind.rpartition('.')[2]} {feature}" for kind, *features in layers for feature in features or ["span"]]


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    names = feature_names(source)
    return read_word_rows(source, ["word", *names], _blocks(source, len(names)), wanted)
