"""From rows that each hold a word to documents. CoNLL files, WebAnno's and tables all come through here."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice, pairwise
from sys import intern
from typing import NamedTuple

from elmo_cli.documents.annotations.base import NOTHING, Wanted
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import as_label, plain_name
from elmo_cli.documents.document import PREDICTED, Document, Tally, from_words
from elmo_cli.documents.rows import brackets
from elmo_cli.documents.source import Columns, Source
from elmo_cli.documents.tables.table import SAMPLE_ROWS, Sample, keys_for
from elmo_cli.documents.tables.word_columns import choose_word_columns, has_id_name, is_counter, is_id
from elmo_cli.documents.tags import OUTSIDE, are_span_tags
from elmo_cli.errors import counted, log

_LONG_SENTENCE = 10  # words; a file that is one longer sentence has probably lost its breaks
_WIDE = 10  # columns


class Block(NamedTuple):
    """The rows between two blank lines."""

    lines: list[int]
    rows: list[list[str]]
    group: str = ""  # where the document that it belongs to begins
    fields: Mapping[str, str] = {}  # from its comments


def _check_width(source: Source, block: Block, width: int, at_least: bool = False) -> None:
    if min(map(len, block.rows)) >= width and (at_least or max(map(len, block.rows)) == width):
        return
    index = next(n for n, row in enumerate(block.rows) if len(row) < width or (len(row) > width and not at_least))
    raise source.line(block.lines[index]).error(
        f"this row has {counted(len(block.rows[index]), 'column')} where the others have {width}. It starts with "
        f"{block.rows[index][0][:20]!r}. Mend it; if a word holds a space, put tabs between the columns."
    )


def _usual_width(blocks: Iterable[Block]) -> int:
    return Counter(len(row) for block in blocks for row in block.rows).most_common(1)[0][0]


def _sample(source: Source, names: list[str] | None, blocks: Sequence[Block], width: int) -> Sample:
    rows = [row + [""] * (width - len(row)) for row in islice((r for b in blocks for r in b.rows), SAMPLE_ROWS)]
    return Sample(names, list(zip(*rows, strict=False))[:width], source.line(blocks[0].lines[0]))


def _with_attribute(blocks: list[Block], name: str) -> list[Block] | None:
    """With one more column, from cells such as `SpaceAfter=No|name=B-LOC`; or None if no cell has that key."""
    find = re.compile(rf"[\t|]{re.escape(name)}=([^\t|]*)", re.I).search
    values = [[match[1] if (match := find("\t".join(row))) else "" for row in block.rows] for block in blocks]
    if not (found := set(chain.from_iterable(values)) - {""}):
        return None
    absent = OUTSIDE if are_span_tags(found) else "_"
    return [
        block._replace(rows=[[*row, cell or absent] for row, cell in zip(block.rows, cells, strict=True)])
        for block, cells in zip(blocks, values, strict=True)
    ]


def _sentences(blocks: Iterable[Block], ids: list[int], counters: list[int]) -> Iterator[Block]:
    """A sentence also ends where an id changes or a counter starts again."""
    for block in blocks:
        starts, rows = {0, len(block.rows)}, block.rows
        for column in ids:
            filled = [(index, row[column]) for index, row in enumerate(rows) if any(row[column : column + 1])]
            starts |= {index for (_, before), (index, cell) in pairwise(filled) if cell != before}
        for column in counters:
            if (first := rows[0][column : column + 1]) in (["0"], ["1"]):
                starts |= {index for index, row in enumerate(rows) if row[column : column + 1] == first}
        for start, end in pairwise(sorted(starts)):
            yield Block(block.lines[start:end], rows[start:end], block.group, block.fields)


def _warn_of_oddities(source: Source, words: list[str], sentences: int, wanted: Wanted) -> None:
    prefixes = {word.partition(":")[0] for word in words}
    if len(prefixes) == 1 and len(set(words)) > 2 and all(":" in word for word in words):
        log.warning(f"{source.name}: every word starts with '{prefixes.pop()}:'. If that is no part of it, remove it.")
    if sentences == 1 and len(words) > _LONG_SENTENCE and wanted.annotation != NOTHING:
        log.warning(
            f"{source.name} has no sentence breaks, so it is read as one sentence. Put a blank line after each, "
            "or add a column of sentence ids."
        )


def _markers(sample: Sample, chosen: Columns, has_breaks: bool) -> tuple[list[int], list[int]]:
    """The columns of sentence or document ids, and those that count the words.

    They stand before the word. An id may also stand after it if its name says so, or nothing else ends sentences.
    """
    word, ids, counters = chosen.text[0], list[int](), list[int]()
    for column in (column for column in range(sample.width) if column not in (word, chosen.label)):
        if sample.names and sample.names[column] == PREDICTED:
            continue
        if has_id_name(sample, column):
            ids.append(column)
        elif column < word and is_counter(sample.texts(column)):
            counters.append(column)
        elif column < word or not (has_breaks or ids or counters or len({*sample.texts(column)}) < 3):
            ids += [column] if is_id(sample, column, within=ids[-2:]) else []
    return ids, counters


def read_word_rows(
    source: Source, names: list[str] | None, blocks: Iterator[Block], wanted: Wanted
) -> tuple[Iterator[Document], Columns]:
    if not (head := list(islice(blocks, source.sniff_rows))):
        raise source.no_examples()
    wants_tags = wanted.annotation == TAGS
    name = source.layout.label or wanted.trained_label
    if names and name and wants_tags and wanted.labelled and plain_name(name) not in map(plain_name, names):
        extended = _with_attribute(head, name)
        if extended:
            names, head = [*names, name], extended
    width = len(names) if names else _usual_width(head)
    # Wide files end in a column for each predicate. A tag can be read from those before, given its number.
    narrowest = min(len(block.rows[0]) for block in head)
    knows_tag = (source.layout.label or "").isdecimal() or wanted.training_columns or not wanted.labelled
    is_fixed = wants_tags and not (narrowest >= _WIDE and knows_tag and not names)
    if is_fixed:
        _check_width(source, head[0], width)
    elif wants_tags:
        width = narrowest
    sample = _sample(source, names, head, width)
    chosen = choose_word_columns(sample, source.layout, wanted.training_columns, wants_tags and wanted.labelled)
    word = chosen.text[0]
    ids, counters = _markers(sample, chosen, has_breaks=len(head) > 1)
    if ids or counters:
        head, blocks = list(_sentences(head, ids, counters)), _sentences(blocks, ids, counters)
    _warn_of_oddities(source, sample.texts(word), len(head), wanted)
    if wanted.annotation == CLUSTERS:
        return _coreference(source, chain(head, blocks), word, wanted.labelled), chosen
    used = {word, chosen.label, *ids, *counters}
    others = [c for c in range(width) if wants_tags and c not in used and {*sample.texts(c)} - {"_"}]
    blocks = chain(head, blocks)
    if wanted.annotation != NOTHING:
        blocks = _of_even_width(source, blocks, width if wants_tags else 0, is_fixed)
    return _documents(source, blocks, chosen, ids, others, wanted), chosen


def _of_even_width(source: Source, sentences: Iterable[Block], least: int, is_fixed: bool) -> Iterator[Block]:
    for block in sentences:
        _check_width(source, block, least if is_fixed else max(least, _usual_width([block])))
        yield block


def _group(block: Block, word: int) -> str:
    """By the marks in the file, or by the name that CoNLL-2012 puts first in each row."""
    return block.group or (block.rows[0][0] if word > 2 else "")


def _words(source: Source, block: Block, word: int, tally: Tally) -> list[str]:
    _check_width(source, block, word + 1, at_least=True)
    words = [row[word] for row in block.rows]
    if "" in words:
        empty = (source.line(number) for number, text in zip(block.lines, words, strict=True) if not text)
        tally.add("rows whose word is empty, kept as empty words", *empty)
    for number, text in zip(block.lines, words, strict=True) if "\n" in "".join(words) else ():
        if "\n" in text.strip():
            raise source.line(number).error('this word runs on over several lines. Write the word " as """".')
    return words


def _documents(
    source: Source, sentences: Iterable[Block], chosen: Columns, ids: list[int], others: list[int], wanted: Wanted
) -> Iterator[Document]:
    """One for each sentence."""
    word, keys = chosen.text[0], keys_for(chosen.names, chosen.width)
    names = [key if chosen.names or n != word else "word" for n, key in enumerate(keys)]  # for a table of predictions
    names = names if wanted.annotation == TAGS else []
    of_sentence = [*ids, *(column for column, key in enumerate(keys) if key == PREDICTED)]
    with Tally() as tally:
        for block in sentences:
            lines, rows, words = block.lines, block.rows, _words(source, block, word, tally)
            document = Document(
                " ".join(words),
                tuple(map(intern, words) if wanted.labelled else words),  # labelled files are held in memory
                fields={**block.fields, **{keys[c]: rows[0][c] for c in of_sentence if c < len(rows[0])}},
                rows=() if wanted.labelled or not names else [dict(zip(names, row, strict=False)) for row in rows],
                word_fields={keys[column]: [row[column] for row in rows] for column in others},
                group=_group(block, word),
                place=source.line(lines[0]),
            )
            if chosen.label is not None:
                document = TAGS.put(document, [intern(as_label(row[chosen.label])) for row in rows])
            if wanted.annotation == FRAMES:
                document = FRAMES.put(document, brackets.read_frames(source.name, lines, rows, word, tally))
            yield document


def _coreference(source: Source, sentences: Iterable[Block], word: int, labelled: bool) -> Iterator[Document]:
    """One for each of the file's documents."""
    with Tally() as tally:
        for _, group in groupby(sentences, lambda block: _group(block, word)):
            blocks = list(group)
            lines, rows = [line for block in blocks for line in block.lines], [block.rows for block in blocks]
            named = dict(zip(("doc_key", "part"), rows[0][0], strict=False)) if word > 2 else {}
            yield CLUSTERS.put(
                from_words(text for block in blocks for text in _words(source, block, word, tally)),
                brackets.read_clusters(source.name, lines, rows, word) if labelled else None,
                sentences=tuple(map(len, rows)),
                fields=named | {key: value for key, value in blocks[0].fields.items() if key != "id"},
                place=source.line(lines[0]),
            )
