"""WebAnno TSV 3 as ranges of characters, in and out. Its offsets count UTF-16 units. A sentence is a document."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from elmo_cli.documents.document import PREDICTED, Document, Place, Record, Tally
from elmo_cli.documents.formats.spacy import token_edges
from elmo_cli.documents.formats.webanno import (
    FIRST_LINE,
    feature_names,
    fields_in,
    unescaped,
    utf16_length,
    values_in,
    word_in,
)
from elmo_cli.documents.offsets import UTF16, Offsets
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Sample, Table, as_text, table_of, value_in

_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,10})-(\d{1,10})\t[^\t]*\t(.*)")
# What INCEpTION's Escaping.java undoes in a sentence's text, and in a feature's value.
_IN_TEXT, _IN_VALUE = re.compile(r"[\\\t\n\r]"), re.compile(r"[\\\t\n\[\]|_;*]|->")
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_OF_EVERY_WORD = ("POS ", "Lemma ", "Token ", "MorphologicalFeatures ")


def _escaped(text: str, reserved: re.Pattern[str] = _IN_TEXT) -> str:
    return reserved.sub(lambda match: _ESCAPES.get(match[0]) or f"\\{match[0]}", text)


@dataclass
class _Passage:
    """A sentence, or several if a span runs through them."""

    place: Place
    fields: Record
    text: str = ""
    spans: dict[object, Record] = field(default_factory=dict)  # by their numbers

    def row(self, key: str | None) -> Row:
        record: Record = {"text": self.text} | ({key: list(self.spans.values())} if key else {})
        return self.place, self.fields | record


def _column(source: Source, wanted: Wanted) -> int:
    """The one that --label or the training file names, or else the `value` of the only layer not on every word."""
    names = feature_names(source)
    sample = Sample(names, [[""]] * len(names), source.line(2))
    if source.layout.label or not names:
        return sample.stated(source.layout.label or "1", "--label")
    others = [n for n, name in enumerate(names) if not name.startswith(_OF_EVERY_WORD)] or [len(names) - 1]
    if usual := sample.named_as(wanted.usual, [wanted.usual and wanted.usual.label]):
        return usual[0]
    if len({names[n].partition(" ")[0] for n in others}) == 1:
        others = [n for n in others if names[n].endswith(" value")] or others
    if len(others) > 1:
        raise sample.unclear("the spans", "--label")
    return others[0]


def _located(source: Source, stated: str, lines: list[tuple[int, str]]) -> tuple[str, list[tuple[int, int, int, str]]]:
    """A sentence's text, and each row's line, bounds in code points and cells.

    Where #Text does not have the words at their offsets, the text is the words with spaces between them.
    """
    rows, units, spaced, base, fits = [], stated.encode("utf-16-le"), bytearray(), 0, True
    for number, line in lines:
        if not (match := _ROW.fullmatch(line)):
            raise source.line(number).error("a word's row starts with its number, its offsets and its text. Mend it.")
        base, word = base if rows else int(match[2]), word_in(line.split("\t"))
        start, end = int(match[2]) - base, int(match[3]) - base
        if utf16_length(word) != end - start or not 0 <= start <= len(units) // 2 + 1000:
            raise source.line(number).error(
                f"{word[:40]!r} does not fit the offsets {match[2]}-{match[3]}. Export the file again."
            )
        if not match[1]:  # a whole word, and not a part of the one before
            spaced += " ".encode("utf-16-le") * (start - len(spaced) // 2)
            spaced[2 * start : 2 * end] = word.encode("utf-16-le")
            fits = fits and units[2 * start : 2 * end] == spaced[2 * start : 2 * end]
        rows.append((number, start, end, match[4]))
    text = stated if fits else spaced.decode("utf-16-le", "replace")
    find = Offsets(text, UTF16).code_point
    return text, [(number, find(start), find(end), cells) for number, start, end, cells in rows]


def _rows(source: Source, column: int | None) -> Iterator[Row]:
    passage, key = None, None if column is None else feature_names(source)[column]
    with Tally() as tally:
        for _, block in groupby(enumerate(source.lines, 1), lambda pair: bool(pair[1].strip())):
            lines = [(number, line) for number, line in block if line.strip()]
            layers = (source.line(number) for number, line in lines if line.startswith(("#T_RL=", "#T_CH=")))
            tally.add("layers of relations or chains, which are not learned", *layers if key else ())
            if not (words := [(number, line) for number, line in lines if line[0] != "#"]):
                continue
            stated = "\n".join(unescaped(line[6:]) for _, line in lines if line.startswith("#Text="))
            text, rows = _located(source, stated, words)
            cells = [[*row[3].split("\t"), *[""] * column][column] if column is not None else "_" for row in rows]
            values = [values_in(cell, key or "") for cell in cells]
            if not (passage and any(number in passage.spans for own in values for _, number in own)):
                yield from [passage.row(key)] if passage else []
                fields: Record = {name: cell for _, line in lines for name, cell in fields_in(line).items()}
                passage = _Passage(source.line(words[0][0]), fields)
            shift = len(passage.text) + bool(passage.text)
            passage.text += "\n" * bool(passage.text) + text
            for (line, start, end, _), own in zip(rows, values, strict=True):
                for label, number in own:
                    new: Record = {"start": shift + start, "end": 0, "label": label, "place": source.line(line)}
                    passage.spans.setdefault(number or len(passage.spans), new)["end"] = shift + end
    yield from [passage.row(key)] if passage else []


def read_table(source: Source, wanted: Wanted) -> Table:
    return table_of(source, _rows(source, _column(source, wanted) if wanted.labelled else None))


def write(documents: Iterable[Document]) -> Iterator[str]:
    """One file holds one text, so the documents are its sentences, each without the spaces at its ends."""
    yield f"{FIRST_LINE}.3\n#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|value\n\n"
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
                opened, offset = [pair for pair in opened if pair[0] > start], offset + utf16_length(text[before:start])
                bounds, cell = (
                    f"{offset}-{offset + utf16_length(text[start:end])}",
                    "|".join(value for _, value in opened),
                )
                yield f"{sentence}-{number}\t{bounds}\t{text[start:end]}\t{cell or '_'}\t\n"
                offset, before = offset + utf16_length(text[start:end]), end
            offset += 1
