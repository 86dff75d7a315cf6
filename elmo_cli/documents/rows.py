"""From a table to documents: one for each row or, where each row holds a word, one for each sentence."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

from elmo_cli.documents import annotations
from elmo_cli.documents.annotations import structured
from elmo_cli.documents.columns import TAG_NAMES, TEXT_NAMES, WORD_NAMES, WORDS_NAMES, choose_columns, is_prose
from elmo_cli.documents.document import Document, Place, Record, Tally, Value, from_words
from elmo_cli.documents.formats.memory import paired
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import Sample, Table, as_label, as_text, is_words, key_in, value_in
from elmo_cli.documents.word_columns import has_id_name, is_id
from elmo_cli.documents.word_rows import Block, read_word_rows


def _lists(sample: Sample) -> list[int]:
    """The columns whose cells are lists."""
    firsts = ([structured(cell) for cell in column[:20] if cell not in (None, "")] for column in sample.columns)
    return [index for index, cells in enumerate(firsts) if cells and all(isinstance(cell, list) for cell in cells)]


def _has_a_tag_a_character(sample: Sample) -> bool:
    """Whether two columns have long strings of the same lengths, as a protein and its structure do."""
    lengths = [tuple(len(cell) if isinstance(cell, str) else 0 for cell in column) for column in sample.columns]
    long = [column for column in lengths if sum(column) > 10 * len(column)]
    return len(set(long)) < len(long)


def has_a_word_a_row(sample: Sample, wanted: Wanted) -> bool:
    if _lists(sample) or _has_a_tag_a_character(sample):
        return False
    if sample.named(TEXT_NAMES) and not wanted.labelled and not sample.named(WORD_NAMES):
        return False
    ids = [column for column in range(sample.width) if has_id_name(sample, column) or is_id(sample, column)]
    cells = {column: sample.texts(column) for column in range(sample.width) if column not in ids}
    spaced = [column for column, texts in cells.items() if sum(" " in text for text in texts) > len(texts) / 2]
    if named := sample.named(WORD_NAMES):
        return named[0] not in spaced or named != sample.named(WORDS_NAMES)
    if wanted.labelled:
        return len(spaced) < 2
    return any(is_id(sample, c) for c in ids) and not spaced and not any(is_prose(sample, c) for c in cells)


def _blocks(table: Table) -> Iterator[Block]:
    """An empty row ends a sentence."""
    for is_filled, group in groupby(table.rows, lambda row: any(cell not in (None, "") for cell in row[1].values())):
        if is_filled and (rows := list(group)):
            numbers = [int(place.where.rpartition(" ")[2]) for place, _ in rows]
            yield Block(numbers, [[as_text(record.get(key)) for key in table.keys] for _, record in rows])


def _word_list_columns(source: Source, sample: Sample, wanted: Wanted) -> Columns:
    """For tasks about words, where a row has a whole sentence. Without labels, it may be raw text."""
    layout, usual, lists = source.layout, wanted.usual, _lists(sample)
    words = [sample.stated(name, "--text-column") for name in layout.text]
    words = words or sample.named(["sentences"] * (wanted.annotation == "clusters"))
    words = words or sample.named_as(usual, usual.text if usual else []) or sample.named(WORDS_NAMES)
    if not wanted.labelled:
        return sample.choice(words) if words else choose_columns(sample, layout, Wanted(wanted.annotation))
    words = words or [c for c in sample.named(TEXT_NAMES) if c in lists] or sample.named(TEXT_NAMES)
    words = words or ([0] if sample.width == 2 else [])
    if not words:
        raise sample.unclear("the words, as a list", "--text-column")
    if wanted.annotation != "tags":
        return sample.choice(words[:1])
    others = [column for column in lists or range(sample.width) if column != words[0]]
    tags = [sample.stated(layout.label, "--label")] if layout.label else sample.named_as(usual, [usual and usual.label])
    named = ([column for column in sample.named(names) if column in others] for names in (["tags"], *TAG_NAMES))
    if len(tags := tags or next(filter(None, named), others)) != 1:
        raise sample.unclear("the tags", "--label")
    return sample.choice(words[:1], tags[0])


def _text(cell: Value) -> Document:
    return from_words(cell) if is_words(cell) else Document(as_text(cell))


def _words(place: Place, record: Record, keys: list[str], by_character: bool, wanted: Wanted) -> Document:
    """From a list of words or of sentences, or from a string whose words or characters are tagged."""
    cell, text = structured(record.get(keys[0])), value_in(record, "text")
    if is_words(cell):
        return from_words(cell, text)
    if isinstance(cell, list) and all(map(is_words, cell)):
        return replace(from_words(chain.from_iterable(cell), text), sentences=tuple(filter(None, map(len, cell))))
    if isinstance(cell, str) and wanted.labelled and wanted.annotation == "tags":
        return from_words(cell if by_character else cell.split(), cell)
    if wanted.labelled or isinstance(cell, list | dict):
        raise place.error(
            f'a list of strings is needed under "{keys[0]}". Mend it, or name another with --text-column.'
        )
    return Document(as_text(text) if cell is None else " ".join(as_text(record.get(key)) for key in keys))


def _documents(table: Table, chosen: Columns, wanted: Wanted) -> Iterator[Document]:
    keys, label_key = [table.keys[c] for c in chosen.text], "" if chosen.label is None else table.keys[chosen.label]
    by_character = _has_a_tag_a_character(table.sample) and " " not in "".join(table.sample.texts(chosen.text[0]))
    with Tally() as tally:
        for place, record in table.rows:
            if not record or (wanted.labelled and all(cell is None for cell in record.values())):
                continue
            cells, used = [record.get(key) for key in keys], [*keys, label_key]
            if wanted.needs_words:
                document = _words(place, record, keys, by_character, wanted)
                used += [key for key in [key_in(record, "text")] if record.get(key) == document.text]
            elif wanted.texts == 2:
                document = paired(_text(cells[0]), _text(cells[1]), wanted)
            else:
                document = _text(cells[0] if len(cells) == 1 else " ".join(map(as_text, cells)))
            fields = {key: value for key, value in record.items() if key not in used}
            yield _annotated(replace(document, place=place, fields=fields), record, label_key, wanted, tally)


def _annotated(document: Document, record: Record, key: str, wanted: Wanted, tally: Tally) -> Document:
    if wanted.annotation == "frames":  # even to predict on: given predicates are kept
        return replace(document, frames=annotations.read_frames(document, record) if document.words else None)
    if not wanted.labelled:
        return document
    if wanted.annotation == "tags":
        return replace(document, tags=annotations.read_tags(document, record, key, tally))
    if wanted.annotation == "clusters":
        return replace(document, clusters=annotations.read_clusters(document, record, tally))
    if wanted.annotation == "answers":
        group = as_text(value_in(record, "title")) or document.text
        return replace(document, answers=annotations.read_answers(document.place, record, tally), group=group)
    if isinstance(label := record.get(key), dict) or (isinstance(label, list) and len(label) != 1):
        raise document.place.error(f"the label is {as_text(label)[:40]!r}, and an example can have one. Keep one.")
    if isinstance(label, str) and label.strip() not in ("", label):
        tally.add("labels with spaces around them, read without", document.place)
    return replace(document, label=as_label(label) or None)


def read_rows(source: Source, table: Table, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    sample = table.sample
    if wanted.annotation in ("tags", None) and has_a_word_a_row(sample, wanted):
        return read_word_rows(source, sample.names, _blocks(table), wanted)
    if wanted.needs_words:
        chosen = _word_list_columns(source, sample, wanted)
    else:
        is_named = sample.named(["question"]) and sample.named(["context", "passage"])
        if wanted.annotation == "answers" and not (is_named or source.layout.text or wanted.usual or not sample.names):
            raise sample.unclear('the "question" or the "context"', "--text-column, twice")
        chosen = choose_columns(
            sample, source.layout, wanted._replace(labelled=wanted.labelled and wanted.annotation == "label")
        )
    return _documents(table, chosen, wanted), chosen
