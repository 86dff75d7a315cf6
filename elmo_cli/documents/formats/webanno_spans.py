"""WebAnno TSV 3 as ranges of characters, in and out. Its offsets count UTF-16 units. A sentence is a document."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from elmo_cli.documents.document import Document, Place, Record, Tally
from elmo_cli.documents.formats.spacy import token_edges
from elmo_cli.documents.formats.webanno import FIRST_LINE, feature_names, values_in
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Sample, Table, as_text, table_of, value_in
from elmo_cli.errors import log

_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,10})-(\d{1,10})\t([^\t]*)\t(.*)")
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_OF_EVERY_WORD = ("POS ", "Lemma ", "Token ", "MorphologicalFeatures ")


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: {"t": "\t", "n": "\n", "r": "\r"}.get(match[1], match[1]), text)


def _escaped(text: str) -> str:
    return re.sub(r"[\\\[\]|_;*\t\n\r]|->", lambda match: _ESCAPES.get(match[0]) or f"\\{match[0]}", text)


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


@dataclass
class _Passage:
    """A sentence, or several if a span runs through them."""

    place: Place
    name: str | None
    text: str = ""
    spans: dict[object, Record] = field(default_factory=dict)  # by their numbers

    def row(self, key: str | None) -> Row:
        record: Record = {"text": self.text} | ({key: list(self.spans.values())} if key else {})
        return self.place, ({"id": self.name} if self.name else {}) | record


def _column(source: Source, wanted: Wanted) -> int:
    """The one that --label or the training file names, or else the last `value` that is not on every word."""
    names = feature_names(source)
    sample = Sample(names, [[""]] * len(names), source.line(2))
    if source.layout.label or not names:
        return sample.stated(source.layout.label or "1", "--label")
    others = [n for n, name in enumerate(names) if not name.startswith(_OF_EVERY_WORD)] or [len(names) - 1]
    if usual := sample.named_as(wanted.usual, [wanted.usual and wanted.usual.label]):
        return usual[0]
    chosen = max(others, key=lambda n: (names[n].startswith("NamedEntity"), names[n].endswith(" value"), n))
    if rest := [names[n] for n in others if n != chosen]:
        log.warning(f"{source.name} has other features that could be labels: {', '.join(rest)}. --label picks one.")
    return chosen


def _located(source: Source, stated: str, lines: list[tuple[int, str]]) -> tuple[str, list[tuple[int, int, int, str]]]:
    """A sentence's text, and each row's line, bounds in code points and cells. The tokens win over #Text."""
    rows = []
    for number, line in lines:
        if not (match := _ROW.fullmatch(line)):
            raise source.line(number).error("a word's row starts with its number, its offsets and its text. Mend it.")
        rows.append((number, int(match[2]), int(match[3]), _unescaped(match[4]), match[5], bool(match[1])))
    base, units = rows[0][1], bytearray(stated.encode("utf-16-le"))
    for number, start, end, word, _, is_part in rows:
        if _units(word) != end - start or not base <= start <= base + len(units) // 2 + 1000:
            raise source.line(number).error(
                f"{word[:40]!r} does not fit the offsets {start}-{end}. Export the file again."
            )
        if not is_part:
            units += " ".encode("utf-16-le") * (end - base - len(units) // 2)
            units[2 * (start - base) : 2 * (end - base)] = word.encode("utf-16-le")
    if not stated.startswith(rows[0][3]):  # then nothing says where its spaces are
        covered = {n for _, start, end, *_ in rows for n in range(start - base, end - base)}
        units = bytearray(
            b"".join(units[2 * n : 2 * n + 2] if n in covered else b" \0" for n in range(max(covered, default=0) + 1))
        )
    text = units.decode("utf-16-le", "replace")
    index = [n for n, character in enumerate(text) for _ in range(1 + (character > "\uffff"))] + [len(text)]
    return text, [
        (n, index[min(a - base, len(index) - 1)], index[min(b - base, len(index) - 1)], cells)
        for n, a, b, _, cells, _ in rows
    ]


def _rows(source: Source, column: int | None) -> Iterator[Row]:
    passage, key = None, None if column is None else feature_names(source)[column]
    with Tally() as tally:
        for _, block in groupby(enumerate(source.lines, 1), lambda pair: bool(pair[1].strip())):
            lines = [(number, line) for number, line in block if line.strip()]
            layers = (source.line(number) for number, line in lines if line.startswith(("#T_RL=", "#T_CH=")))
            tally.add("layers of relations or chains, which are not learned", *layers if key else ())
            if not (words := [(number, line) for number, line in lines if line[0] != "#"]):
                continue
            stated = "\n".join(_unescaped(line[6:]) for _, line in lines if line.startswith("#Text="))
            text, rows = _located(source, stated, words)
            cells = [[*row[3].split("\t"), *[""] * column][column] if column is not None else "_" for row in rows]
            values = [values_in(cell) for cell in cells]
            if not (passage and any(number in passage.spans for own in values for _, number in own)):
                yield from [passage.row(key)] if passage else []
                name = next((_unescaped(line[13:]) for _, line in lines if line.startswith("#Sentence.id=")), None)
                passage = _Passage(source.line(words[0][0]), name)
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
            text, sentence, name = document.text, sentence + 1, as_text(value_in(document.fields, "id"))
            yield f"\n#Sentence.id={_escaped(name)}\n" if name else "\n"
            yield from (f"#Text={_escaped(line)}\n" for line in text[tokens[0][0] : tokens[-1][1]].split("\n"))
            waiting, opened, before = sorted(ranges_of(document), reverse=True), list[tuple[int, str]](), tokens[0][0]
            for number, (start, end) in enumerate(tokens, 1):
                while waiting and waiting[-1].start <= start:
                    opened.append(((span := waiting.pop()).end, f"{_escaped(span.label)}[{(spans := spans + 1)}]"))
                opened, offset = [pair for pair in opened if pair[0] > start], offset + _units(text[before:start])
                bounds, cell = f"{offset}-{offset + _units(text[start:end])}", "|".join(value for _, value in opened)
                yield f"{sentence}-{number}\t{bounds}\t{_escaped(text[start:end])}\t{cell or '_'}\t\n"
                offset, before = offset + _units(text[start:end]), end
            offset += 1
