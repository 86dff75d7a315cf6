"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Each feature of a span layer becomes a column of BIO tags."""

import re
from collections.abc import Iterator

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.word_rows import Block, read_word_rows

FIRST_LINE = "#FORMAT=WebAnno TSV 3"

_ESCAPE = re.compile(r"\\(.)")
_VALUE = re.compile(r"(.*?)(?<!\\)(\[\d+\])?")  # the words of one span share the number in brackets


def _tag(cell: str, above: str) -> str:
    """Spans that overlap stay joined by |, which a tagger refuses only if it is asked to learn that column."""
    tags, open_spans = [], set(above.split("|"))
    for value in re.split(r"(?<!\\)\|", cell):
        match = _VALUE.fullmatch(value)
        if match and match[1] not in ("_", "*", ""):
            prefix = "I-" if match[2] and value in open_spans else "B-"
            tags.append(prefix + _ESCAPE.sub(r"\1", match[1]))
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
                "ends inside this word, widen it to whole words and export the file again."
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


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    layers = [line.rstrip("\t").split("|") for line in source.head if line.startswith("#T_SP=")]
    names = [f"{kind.rpartition('.')[2]} {feature}" for kind, *features in layers for feature in features or ["span"]]
    return read_word_rows(source, ["word", *names], _blocks(source, len(names)), wanted)
