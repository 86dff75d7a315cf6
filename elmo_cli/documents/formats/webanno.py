"""WebAnno TSV 3, as WebAnno and INCEpTION export it. Its offsets count UTF-16 units, and a sentence is a document.

A feature of a span layer is read as ranges of characters if those are wanted, and otherwise as a column of BIO tags.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.cells import as_text, value_in
from elmo_cli.documents.document import PREDICTED, Document, Place, Record, Tally
from elmo_cli.documents.formats.base import Format, Read, TaskInfo
from elmo_cli.documents.formats.spacy import token_edges
from elmo_cli.documents.rows.text_rows import read_rows
from elmo_cli.documents.rows.word_rows import Block, read_word_rows
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.offsets import UTF16, Offsets
from elmo_cli.documents.tables.spans import EXACT
from elmo_cli.documents.tables.table import Row, Sample, table_of
from elmo_cli.documents.tables.targets import stated_or_trained
from elmo_cli.documents.tags import UNKNOWN

_FIRST_LINE = "#FORMAT=WebAnno TSV 3"
_NO_FEATURE = "span"
_ROW = re.compile(r"(\d+)-\d+(\.\d+)?\t(\d{1,10})-(\d{1,10})\t([^\t]*)\t(.*)")
_VALUE = re.compile(r"((?:\\.?+|[^\\|])+?)(\[\d+\])?(?:\||$)")  # the words of one span share the number in brackets
_SENTENCE_ID = re.compile(r"#Sentence\.id=(.*?) ?(elmo-[0-9a-f]{8})?")
# What INCEpTION's Escaping.java undoes in a sentence's text, and in a feature's value.
_IN_TEXT, _IN_VALUE = re.compile(r"[\\\t\n\r]"), re.compile(r"[\\\t\n\[\]|_;*]|->")
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_OF_EVERY_WORD = ("POS ", "Lemma ", "Token ", "MorphologicalFeatures ")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "b": "\b"}


class _WordRow(NamedTuple):
    line: int
    is_part: bool  # of the word before it
    start: int  # in UTF-16 units of the whole text
    end: int
    word: str
    cells: list[str]  # one for each feature


class _Sentence(NamedTuple):
    text: list[str]  # its lines, as #Text states them
    fields: dict[str, str]
    rows: list[_WordRow]


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _CONTROLS.get(match[1], match[1]), text)


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _sentences_in(source: Source) -> Iterator[_Sentence]:
    """A prediction's mark follows the sentence's id, since INCEpTION keeps no other comment."""
    sentence, before, width = _Sentence([], {}, []), "", len(_feature_names(source))
    for number, line in enumerate(source.lines, 1):
        match = _ROW.fullmatch(line)
        if sentence.rows and (match[1] != before if match else line.startswith("#")):
            yield sentence
            sentence = _Sentence([], {}, [])
        if match and len(cells := match[6].split("\t")) >= width:
            before, start, end = match[1], int(match[3]), int(match[4])
            # INCEpTION writes the word as it is, and older programs escape it.
            word = match[5] if _utf16_length(match[5]) == end - start else _unescaped(match[5])
            sentence.rows.append(_WordRow(number, bool(match[2]), start, end, word, cells))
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


def _values_in(cell: str, feature: str) -> list[tuple[str, str]]:
    """Each span's label, and its number in brackets if it has one.

    A span with no value has the label "". In a layer without features, every span has the layer's name.
    """
    layer, _, name = feature.partition(" ")
    unnamed = layer if name == _NO_FEATURE else ""
    values = (pair for pair in _VALUE.findall(cell) if pair[0] != "_")
    return [(unnamed if label == "*" else _unescaped(label), number) for label, number in values]


def _tag(cell: str, above: str, feature: str) -> str:
    """Spans that overlap stay joined by |, which a tagger refuses only if it is asked to learn that column."""
    opened, values = _values_in(above, feature), _values_in(cell, feature)
    if not all(label for label, _ in values):
        return UNKNOWN
    return "|".join(("I-" if number and (label, number) in opened else "B-") + label for label, number in values) or "O"


def _blocks(source: Source, features: list[str]) -> Iterator[Block]:
    above = [""] * len(features)
    for _, fields, rows in _sentences_in(source):
        block = Block([row.line for row in rows], [], fields=fields)
        for row in rows:
            if row.is_part:
                raise source.line(row.line).error(
                    "a span starts or ends inside this word. Give --task spans, or widen it to whole words."
                )
            block.rows.append([row.word, *map(_tag, row.cells, above, features)])
            above = row.cells
        yield block


def _feature_names(source: Source) -> list[str]:
    layers = [line.rstrip("\t").split("|") for line in source.head if line.startswith("#T_SP=")]
    return [
        f"{kind.rpartition('.')[2]} {feature or _NO_FEATURE}"
        for kind, *features in layers
        for feature in features or [""]
    ]


@dataclass
class _Passage:
    """A sentence, or several if a span runs through them."""

    place: Place
    fields: Record
    text: str = ""
    spans: dict[object, Record] = field(default_factory=dict)  # by their numbers

    def row(self, key: str) -> Row:
        record: Record = {"text": self.text} | ({key: list(self.spans.values())} if key else {})
        return self.place, self.fields | record


def _column(source: Source, wanted: Wanted) -> int:
    """The one that --label or the training file names, or else the only `value` that is not on every word."""
    names = _feature_names(source)
    sample = Sample(names, [[""]] * len(names), source.line(2))
    if not names:
        raise sample.unclear("the spans", "--label")
    others = [n for n, name in enumerate(names) if not name.startswith(_OF_EVERY_WORD)] or [len(names) - 1]
    if trained := stated_or_trained(sample, source.layout, wanted.training_columns):
        return trained[0]
    others = [n for n in others if names[n].endswith(" value")] or others
    if len(others) > 1:
        raise sample.unclear("the spans", "--label")
    return others[0]


def _text_of(source: Source, sentence: _Sentence) -> str:
    """That of #Text if it has the words at their offsets, and otherwise the words with spaces between them."""
    stated, spaced, base, fits = "\n".join(sentence.text), bytearray(), sentence.rows[0].start, True
    units = stated.encode("utf-16-le")
    for line, is_part, start, end, word, _ in sentence.rows:
        if _utf16_length(word) != end - start or not 0 <= start - base <= max(len(units), len(spaced)) // 2 + 1000:
            raise source.line(line).error(f"{word[:40]!r} does not fit the offsets {start}-{end}. Export it again.")
        if not is_part:
            place = slice(2 * (start - base), 2 * (end - base))
            spaced += " ".encode("utf-16-le") * (start - base - len(spaced) // 2)
            spaced[place] = word.encode("utf-16-le")
            fits = fits and units[place] == spaced[place]
    return stated if fits else spaced.decode("utf-16-le", "replace")


def _rows(source: Source, column: int | None) -> Iterator[Row]:
    passage, key = None, "" if column is None else _feature_names(source)[column]
    with Tally() as tally:
        layers = (source.line(n) for n, line in enumerate(source.head, 1) if line.startswith(("#T_RL=", "#T_CH=")))
        tally.add("layers of relations or chains, which are not learned", *layers if key else ())
    for sentence in _sentences_in(source):
        text, base = _text_of(source, sentence), sentence.rows[0].start
        values = [(row, *value) for row in sentence.rows if key for value in _values_in(row.cells[column or 0], key)]
        if not (passage and any(number in passage.spans for *_, number in values)):
            yield from [passage.row(key)] if passage else []
            passage = _Passage(source.line(sentence.rows[0].line), {**sentence.fields})
        passage.text = f"{passage.text}\n{text}" if passage.text else text
        shift, find = len(passage.text) - len(text), Offsets(text, UTF16).code_point
        for row, label, number in values:
            new: Record = {"start": shift + find(row.start - base), "label": label, "place": source.line(row.line)}
            passage.spans.setdefault(number or len(passage.spans), new)["end"] = shift + find(row.end - base)
    yield from [passage.row(key)] if passage else []


def read(source: Source, wanted: Wanted) -> Read:
    names = _feature_names(source)
    if wanted.annotation != RANGES:
        return read_word_rows(source, ["word", *names], _blocks(source, names), wanted)
    column = _column(source, wanted) if wanted.labelled else None
    source = replace(source, layout=replace(source.layout, label=None if column is None else names[column]))
    return read_rows(table_of(source, _rows(source, column))._replace(offsets=EXACT), wanted)


def _escaped(text: str, reserved: re.Pattern[str] = _IN_TEXT) -> str:
    return reserved.sub(lambda match: _ESCAPES.get(match[0]) or f"\\{match[0]}", text)


def write(documents: Iterable[Document], _task: TaskInfo) -> Iterator[str]:
    """One file holds one text, so the documents are its sentences, each without the spaces at its ends."""
    yield f"{_FIRST_LINE}.3\n#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|value\n\n"
    offset = spans = sentence = 0
    with Tally() as tally:
        for document in documents:
            if not (tokens := token_edges(document)):
                tally.add("texts with no words, for which WebAnno has no place", document.place)
                continue
            text, sentence = document.text, sentence + 1
            name = " ".join(filter(None, (as_text(value_in(document.fields, key)) for key in ("id", PREDICTED))))
            yield f"\n#Sentence.id={_escaped(name)}\n" if name else "\n"
            yield from (f"#Text={_escaped(line)}\n" for line in text[tokens[0][0] : tokens[-1][1]].split("\n"))
            waiting, opened, before = sorted(ranges_of(document), reverse=True), list[tuple[int, str]](), tokens[0][0]
            for number, (start, end) in enumerate(tokens, 1):
                while waiting and waiting[-1].start <= start:
                    span, spans = waiting.pop(), spans + 1
                    opened.append((span.end, f"{_escaped(span.label, _IN_VALUE)}[{spans}]".replace("\r", " ")))
                opened, offset = (
                    [pair for pair in opened if pair[0] > start],
                    offset + _utf16_length(text[before:start]),
                )
                past, cell = offset + _utf16_length(text[start:end]), "|".join(value for _, value in opened)
                yield f"{sentence}-{number}\t{offset}-{past}\t{text[start:end]}\t{cell or '_'}\t\n"
                offset, before = past, end
            offset += 1


FORMAT = Format(
    name="webanno",
    description="WebAnno TSV",
    sniff=lambda head: head.rows[0].startswith(_FIRST_LINE),
    read=read,
    write=write,
    annotations=[RANGES],
    is_tool=True,
    shared_suffixes=(".tsv",),
)
