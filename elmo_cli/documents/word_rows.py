"""From rows that each hold a word to documents. CoNLL files, WebAnno's and tables all come through here."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise
from sys import intern
from typing import NamedTuple

from elmo_cli.documents import brackets
from elmo_cli.documents.document import Document, Tally, from_words
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import SAMPLE_ROWS, Sample, as_label, keys_for, plain_name
from elmo_cli.documents.tags import OUTSIDE, are_span_tags
from elmo_cli.documents.word_columns import choose_word_columns, has_id_name, is_counter, is_id
from elmo_cli.errors import counted, log

_LONG_SENTENCE = 10  # words; a file that is one longer sentence has probably lost its breaks


class Block(NamedTuple):
    """The rows between two blank lines."""

    lines: list[int]
    rows: list[list[str]]
    group: str = ""  # where the document that it belongs to begins
    fields: Mapping[str, str] = {}  # from its comments


def _check_width(source: Source, block: Block, width: int, at_least: bool = False) -> None:
    for number, row in zip(block.lines, block.rows, strict=True):
        if len(row) < width or (len(row) > width and not at_least):
            raise source.line(number).error(
                f"this row has {counted(len(row), 'column')} where the others have {width}. Add what is "
                "missing; if a word holds a space, put tabs between the columns."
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
            yield block._replace(lines=block.lines[start:end], rows=rows[start:end])


def _warn_of_oddities(source: Source, words: list[str], sentences: int, wanted: Wanted) -> None:
    prefixes = {word.partition(":")[0] for word in words}
    if len(prefixes) == 1 and len(set(words)) > 2 and all(":" in word for word in words):
        log.warning(f"{source.name}: every word starts with '{prefixes.pop()}:'. If that is no part of it, remove it.")
    if sentences == 1 and len(words) > _LONG_SENTENCE and wanted.annotation:
        log.warning(
            f"{source.name} has no sentence breaks, so it is read as one sentence. Put a blank line after each, "
            "or add a column of sentence ids."
        )


def read_word_rows(
    source: Source, names: list[str] | None, blocks: Iterator[Block], wanted: Wanted
) -> tuple[Iterator[Document], Columns]:
    head, usual = list(islice(blocks, source.sample)), wanted.usual
    if not head:
        raise source.no_examples()
    wants_tags = wanted.annotation == "tags"  # the other annotations have a varying number of columns
    key = source.layout.label or (usual and usual.names and usual.label is not None and usual.names[usual.label])
    is_key = wants_tags and wanted.labelled and names and key and plain_name(key) not in map(plain_name, names)
    if is_key and names and key and (extended := _with_attribute(head, key)):
        names, head = [*names, key], extended
    width = len(names) if names else _usual_width(head)
    if wants_tags:
        _check_width(source, head[0], width)
    sample = _sample(source, names, head, width)
    chosen = choose_word_columns(sample, source.layout, wanted)
    word = chosen.text[0]
    markers = [c for c in range(width if names else word) if c not in (word, chosen.label)]
    counters = [c for c in markers if c < word and not has_id_name(sample, c) and is_counter(sample.texts(c))]
    ids = [c for c in markers if has_id_name(sample, c) or (c < word and c not in counters and is_id(sample, c))]
    head = list(_sentences(head, ids, counters))
    _warn_of_oddities(source, sample.texts(word), len(head), wanted)
    sentences = chain(head, _sentences(blocks, ids, counters))
    if wanted.annotation == "clusters":
        return _coreference(source, sentences, word, wanted.labelled), chosen
    others = [c for c in range(width) if c not in (word, chosen.label, *ids, *counters) and {*sample.texts(c)} - {"_"}]
    return _documents(source, sentences, chosen, ids, others if wants_tags else [], wanted), chosen


def _group(block: Block, word: int) -> str:
    """By the marks in the file, or by the name that CoNLL-2012 puts first in each row."""
    return block.group or (block.rows[0][0] if word > 2 else "")


def _words(source: Source, block: Block, word: int, tally: Tally) -> list[str]:
    _check_width(source, block, word + 1, at_least=True)
    empty = (source.line(number) for number, row in zip(block.lines, block.rows, strict=True) if not row[word])
    tally.add("rows whose word is empty, kept as empty words", *empty)
    return [row[word] for row in block.rows]


def _documents(
    source: Source, sentences: Iterable[Block], chosen: Columns, ids: list[int], others: list[int], wanted: Wanted
) -> Iterator[Document]:
    """One for each sentence."""
    word, keys = chosen.text[0], keys_for(chosen.names, chosen.width)
    with Tally() as tally:
        for block in sentences:
            lines, rows, frames = block.lines, block.rows, None
            if wanted.annotation:
                _check_width(source, block, chosen.width if wanted.annotation == "tags" else _usual_width([block]))
            words = _words(source, block, word, tally)
            if wanted.annotation == "frames":
                frames = brackets.read_frames(source.name, lines, rows, word, tally)
            yield Document(
                " ".join(words),
                tuple(map(intern, words)),
                tags=None if chosen.label is None else [as_label(row[chosen.label]) for row in rows],
                frames=frames,
                fields={**block.fields, **{keys[c]: rows[0][c] for c in ids if c < len(rows[0])}},
                word_fields={keys[column]: [row[column] for row in rows] for column in others},
                group=_group(block, word),
                place=source.line(lines[0]),
            )


def _coreference(source: Source, sentences: Iterable[Block], word: int, labelled: bool) -> Iterator[Document]:
    """One for each of the file's documents."""
    with Tally() as tally:
        for _, group in groupby(sentences, lambda block: _group(block, word)):
            blocks = list(group)
            lines, rows = [line for block in blocks for line in block.lines], [block.rows for block in blocks]
            named = dict(zip(("doc_key", "part"), rows[0][0], strict=False)) if word > 2 else {}
            yield replace(
                from_words(text for block in blocks for text in _words(source, block, word, tally)),
                sentences=tuple(map(len, rows)),
                clusters=brackets.read_clusters(source.name, lines, rows, word) if labelled else None,
                fields=named | {key: value for key, value in blocks[0].fields.items() if key != "id"},
                place=source.line(lines[0]),
            )
