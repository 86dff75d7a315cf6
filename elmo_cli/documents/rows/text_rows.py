"""From a table to documents: one for each row or, where each row holds a word, one for each sentence."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, tee
from typing import Any

from elmo_cli.documents.annotations.base import NOTHING, Reader, Wanted
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import as_text, is_words, key_in, structured, trimmed, value_in
from elmo_cli.documents.document import Document, Place, Record, Split, Tally, Value, from_words
from elmo_cli.documents.rows.word_rows import Block, read_word_rows
from elmo_cli.documents.source import Columns
from elmo_cli.documents.tables.columns import refuse_mutations
from elmo_cli.documents.tables.table import Table
from elmo_cli.documents.tables.word_lists import has_a_tag_a_character, has_a_word_a_row

_SENTENCE_ID_NAMES = ("sentence", "sentenceid", "sentenceidx", "sentenceno", "sentencenumber", "sent", "sentid")


def _blocks(table: Table) -> Iterator[Block]:
    """A sentence ends where a column that is named for sentences changes, or else at an empty row."""
    named = [column for column in table.sample.named(_SENTENCE_ID_NAMES) if len({*table.sample.texts(column)}) > 1]
    block, sentence = Block([], []), ""
    for place, record in table.rows:
        cells = [as_text(record.get(key)).strip() for key in table.keys]
        if block.rows and (cells[named[0]] not in ("", sentence) if named else not any(cells)):
            yield block
            block = Block([], [])
        if any(cells):
            sentence = (cells[named[0]] or sentence) if named else ""
            block.lines.append(int(place.where.rpartition(" ")[2]))
            block.rows.append(cells)
    if block.rows:
        yield block


def _read_words(table: Table, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    """Each sentence to predict on keeps its rows as they are written, with any empty ones above and among them."""
    source, names = table.source, table.sample.names
    if wanted.labelled or wanted.annotation == NOTHING or not names:
        return read_word_rows(source, names, _blocks(table), wanted)
    rows, copies = tee(table.rows)
    sentences, chosen = read_word_rows(source, names, _blocks(table._replace(rows=rows)), wanted)

    def with_rows(sentence: Document) -> Document:
        records, missing = list[Record](), len(sentence.words)
        while missing:
            if record := next(copies)[1]:
                records.append(record)
            if any(as_text(record.get(key)).strip() for key in table.keys):
                missing -= 1
        return replace(sentence, rows=records)

    return map(with_rows, sentences), chosen


def _text(place: Place, cell: Value, **others: Any) -> Document:
    if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, dict) for item in cell)):
        raise place.error(f"{as_text(cell)[:40]} is not text. Write each example as an object, or give --text-column.")
    return (
        replace(from_words(cell), place=place, **others)
        if is_words(cell)
        else Document(as_text(cell), place=place, **others)
    )


def _words(place: Place, record: Record, keys: list[str], split: Split | None, labelled: bool) -> Document:
    """From a list of words or of sentences, or from a string that `split` cuts into the words that are tagged."""
    cell, text = structured(record.get(keys[0])), value_in(record, "text")
    if is_words(cell):
        return from_words(cell, text)
    if isinstance(cell, list) and all(map(is_words, cell)):
        return replace(from_words(chain.from_iterable(cell), text), sentences=tuple(filter(None, map(len, cell))))
    if isinstance(cell, str) and split:
        return from_words(split(cell), cell)
    if labelled or isinstance(record.get(keys[0]), list | dict):  # a text may look like a list, as [1] does
        raise place.error(
            f'a list of strings is needed under "{keys[0]}". Mend it, or name another with --text-column.'
        )
    return Document(as_text(text) if cell is None else " ".join(as_text(record.get(key)) for key in keys))


def _has_an_empty_text(document: Document) -> bool:
    return any(not text.text.strip() for text in (document, document.second) if text)


def _documents(table: Table, reader: Reader, wanted: Wanted) -> Iterator[Document]:
    annotation, chosen, is_pair = wanted.annotation, reader.columns, reader.is_pair or wanted.texts == 2
    keys, names = [table.keys[c] for c in chosen.text], annotation.pair_keys if is_pair else ("text",)
    used, split = {*keys, *reader.other_keys}, None
    if chosen.label is not None:
        used.add(table.keys[chosen.label])
        by_character = has_a_tag_a_character(table.sample) and " " not in "".join(table.sample.texts(chosen.text[0]))
        split = list if by_character else str.split
    is_trimmed = not annotation.has_offsets or len(keys) > len(names)  # else offsets count its spaces
    # Without a header, the texts' columns take the names that a prediction has for them.
    renamed = {} if chosen.names or len(names) != len(keys) else dict(zip(keys, names, strict=True))
    with Tally() as tally:
        for place, record in table.rows:
            if not record or (wanted.labelled and all(trimmed(cell) in (None, "") for cell in record.values())):
                continue
            cells = [trimmed(record.get(key)) if is_trimmed else record.get(key) for key in keys]
            fields = {key: value for key, value in record.items() if key not in used}
            rows = () if wanted.labelled else [{renamed.get(key, key): cell for key, cell in record.items()}]
            if annotation.needs_words:
                document = _words(place, record, keys, split, wanted.labelled)
                if record.get(text_key := key_in(record, "text")) == document.text:
                    fields.pop(text_key, None)
                document = replace(document, fields=fields, rows=rows, place=place)
            elif is_pair:
                first, second = (_text(place, cell) for cell in cells)
                document = replace(annotation.paired(first, second), fields=fields, rows=rows)
            else:
                cell = cells[0] if len(cells) == 1 else " ".join(map(as_text, cells))
                document = _text(place, cell, fields=fields, rows=rows)
            if rows and (absent := [key for key in keys if key not in record]) and _has_an_empty_text(document):
                tally.add(f"rows with no {absent[0]!r}, read as having no text", place)
            yield reader.read(document, record, tally) if reader.read else document


def read_rows(table: Table, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    if wanted.annotation in (TAGS, NOTHING) and has_a_word_a_row(table.sample, wanted.labelled):
        return _read_words(table, wanted)
    reader = wanted.annotation.reader(table, wanted)
    if not wanted.annotation.has_offsets:
        refuse_mutations(table.sample, reader.columns)
    return _documents(table, reader, wanted), reader.columns
