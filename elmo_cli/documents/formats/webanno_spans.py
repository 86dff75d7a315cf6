"""WebAnno TSV 3 as ranges of characters, in and out. Its offsets count UTF-16 units. A sentence is a document."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.document import PREDICTED, Document, Place, Record, Tally
from elmo_cli.documents.formats import webanno
from elmo_cli.documents.formats.spacy import token_edges
from elmo_cli.documents.formats.webanno import (
    FIRST_LINE,
    Sentence,
    feature_names,
    sentences_in,
    utf16_length,
    values_in,
)
from elmo_cli.documents.offsets import UTF16, Offsets
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.rows import read_rows
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import Row, Sample, as_text, table_of, value_in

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

    def row(self, key: str) -> Row:
        record: Record = {"text": self.text} | ({key: list(self.spans.values())} if key else {})
        return self.place, self.fields | record


def _column(source: Source, wanted: Wanted) -> int:
    """The one that --label or the training file names, or else the only `value` that is not on every word."""
    names = feature_names(source)
    sample = Sample(names, [[""]] * len(names), source.line(2))
    if source.layout.label or not names:
        return sample.stated(source.layout.label or "1", "--label")
    others = [n for n, name in enumerate(names) if not name.startswith(_OF_EVERY_WORD)] or [len(names) - 1]
    if usual := sample.named_as(wanted.usual, [wanted.usual and wanted.usual.label]):
        return usual[0]
    others = [n for n in others if names[n].endswith(" value")] or others
    if len(others) > 1:
        raise sample.unclear("the spans", "--label")
    return others[0]


def _text_of(source: Source, sentence: Sentence) -> str:
    """That of #Text if it has the words at their offsets, and otherwise the words with spaces between them."""
    stated, spaced, base, fits = "\n".join(sentence.text), bytearray(), sentence.rows[0].start, True
    units = stated.encode("utf-16-le")
    for line, is_part, start, end, word, _ in sentence.rows:
        if utf16_length(word) != end - start or not 0 <= start - base <= max(len(units), len(spaced)) // 2 + 1000:
            raise source.line(line).error(f"{word[:40]!r} does not fit the offsets {start}-{end}. Export it again.")
        if not is_part:
            place = slice(2 * (start - base), 2 * (end - base))
            spaced += " ".encode("utf-16-le") * (start - base - len(spaced) // 2)
            spaced[place] = word.encode("utf-16-le")
            fits = fits and units[place] == spaced[place]
    return stated if fits else spaced.decode("utf-16-le", "replace")


def _rows(source: Source, column: int | None) -> Iterator[Row]:
    passage, key = None, "" if column is None else feature_names(source)[column]
    with Tally() as tally:
        layers = (source.line(n) for n, line in enumerate(source.head, 1) if line.startswith(("#T_RL=", "#T_CH=")))
        tally.add("layers of relations or chains, which are not learned", *layers if key else ())
    for sentence in sentences_in(source):
        text, base = _text_of(source, sentence), sentence.rows[0].start
        values = [(row, *value) for row in sentence.rows if key for value in values_in(row.cells[column or 0], key)]
        if not (passage and any(number in passage.spans for *_, number in values)):
            yield from [passage.row(key)] if passage else []
            passage = _Passage(source.line(sentence.rows[0].line), {**sentence.fields})
        shift, find = len(passage.text) + bool(passage.text), Offsets(text, UTF16).code_point
        passage.text += "\n" * bool(passage.text) + text
        for row, label, number in values:
            new: Record = {"start": shift + find(row.start - base), "label": label, "place": source.line(row.line)}
            passage.spans.setdefault(number or len(passage.spans), new)["end"] = shift + find(row.end - base)
    yield from [passage.row(key)] if passage else []


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    """As spans if those are wanted, and otherwise as tags."""
    if wanted.annotation != RANGES:
        return webanno.read(source, wanted)
    column = _column(source, wanted) if wanted.labelled else None
    layout = replace(source.layout, label=None if column is None else feature_names(source)[column])
    return read_rows(replace(source, layout=layout), table_of(source, _rows(source, column)), wanted)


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
