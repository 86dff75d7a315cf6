"""Files with a word on each line and a blank line after each sentence, as the CoNLL shared tasks have them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, islice, pairwise
from typing import Any

from elmo_cli.documents.annotations.base import Annotation, Wanted
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.cells import as_text, guarded, value_in
from elmo_cli.documents.document import PREDICTED, Document, Tally
from elmo_cli.documents.formats.base import Format, Head, Read, TaskInfo
from elmo_cli.documents.formats.delimited import has_tagged_sentences, usual_width
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.rows import brackets
from elmo_cli.documents.rows.word_rows import Block, read_word_rows
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.header import find_header
from elmo_cli.documents.tags import OUTSIDE, are_span_tags, is_span_tag
from elmo_cli.errors import ElmoError, log

_DOCUMENT_MARK = re.compile(r"-DOCSTART-(\s|$)|#\s*(begin document|newdoc\b|(?P<end>end document))")
_DOCUMENT_NAME = re.compile(r"#\s*begin document \((?P<doc_key>.*)\); part (?P<part>\d+)")
_METADATA = re.compile(r"# \w[^\t]*( =( |$)|\t)")  # as in: # text = We sang
_QUOTED = re.compile(r'"((?:[^"]|"")++)"')
_SPAN_TAG = re.compile(r"O$|[BIESLUM][-_][^\W\d]\S*$|(\([^*()]+)*\*\)*$")
_TAG = re.compile(rf"[A-Z][A-Z0-9$_:+-]*$|{_SPAN_TAG.pattern}")
_FIELD = re.compile(rf"#\s*(sent_id|id|{PREDICTED})\s*=\s*(.*)")

Lines = list[tuple[int, str]]  # each with its number


class _FirstRows:
    """What a file's first rows have in common. By this, comments are told from words that start with #."""

    def __init__(self, head: Sequence[str]) -> None:
        rows = [cells_of(line) for line in head if line.strip() and line[0] != "#"]
        self.width = usual_width(rows)[0]
        self.are_numbered = all(row[0][:1].isdecimal() and row[2:] for row in rows)
        self.end_in_spans = are_span_tags(row[-1] for row in rows)


def cells_of(line: str) -> list[str]:
    """Where there are tabs, only they separate, so a word may hold a space or be empty."""
    if "\t" in line:
        content = line.strip(" \t")
        if "\t" in content or " " not in content:
            return [cell.strip(" ") for cell in line.rstrip(" \t").split("\t")]
        line = content
    cells = line.split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _unquoted(cells: list[str]) -> list[str]:
    """Spreadsheets and pandas quote the cells that hold a quotation mark, and R quotes all, so also the last."""
    quotes_all = _QUOTED.fullmatch(cells[-1])
    return [
        match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) and (quotes_all or '"' in match[1]) else cell
        for cell in cells
    ]


def unquoted_cells(line: str) -> list[str]:
    return _unquoted(cells_of(line)) if '"' in line and "\t" in line else cells_of(line)


def _rows(lines: Lines, first: _FirstRows) -> dict[int, list[str]]:
    """By line number, without comments."""
    rows: dict[int, list[str]] = {}
    for number, line in lines:
        cells = unquoted_cells(line)
        if line[0] == "#":
            if _METADATA.match(line) or not (rows or _is_like_a_row(line, lines[:5], first)):
                continue
        elif line[0] == " " and len(cells) == 1 and first.width == 2:
            cells = ["", *cells]  # the word is empty
        rows[number] = cells
    return rows


def _is_like_a_row(line: str, sentence: Lines, first: _FirstRows) -> bool:
    """Whether a line that starts with #, and stands before a sentence, is a word such as a hashtag."""
    cells, width = cells_of(line), usual_width(cells_of(text) for _, text in sentence if text[0] != "#")[0]
    lacks_tag = line.startswith("# ") and first.end_in_spans and not is_span_tag(cells[-1])
    return len(cells) == (width or first.width) and not first.are_numbered and not lacks_tag


def blocks_in(source: Source, rows_in: Callable[[Lines], dict[int, list[str]]]) -> Iterator[Block]:
    """`rows_in` gives a sentence's cells by line number. Its other lines are comments."""
    lines: Lines = []
    group, named = "", dict[str, str]()
    with Tally() as tally:
        for number, line in enumerate(chain(source.lines, [""]), 1):
            mark = line[:1] in "-#" and _DOCUMENT_MARK.match(line)
            if line.strip() and not mark:
                lines.append((number, line))
                continue
            rows, fields = rows_in(lines), named
            comments = [(n, text) for n, text in lines if n not in rows] if len(rows) < len(lines) else []
            for place, comment in comments:
                if match := _FIELD.match(comment):
                    fields = fields | {match[1].removeprefix("sent_"): match[2].strip()}
                elif re.match(r"#\w[^=:]*$", comment):
                    tally.add("lines like #word that have not a row's columns, read as comments", source.line(place))
            if rows:
                yield Block(list(rows), list(rows.values()), group, fields)
            lines = []
            if mark and not mark["end"]:
                group, named = f"line {number}", match.groupdict() if (match := _DOCUMENT_NAME.match(line)) else {}


def read_sentences(source: Source, names: list[str] | None, blocks: Iterator[Block], wanted: Wanted) -> Read:
    """Where ranges are wanted, they are the spans that the tags mark."""
    if wanted.annotation != RANGES:
        return read_word_rows(source, names, blocks, wanted)
    documents, columns = read_word_rows(source, names, blocks, wanted._replace(annotation=TAGS))
    if not wanted.labelled:
        return documents, columns
    tagged = list(documents)
    tags = {tag for document in tagged for tag in TAGS.of(document) or ()}
    if OUTSIDE not in tags and not are_span_tags(tags):
        raise ElmoError(
            f"The tags of {source.name} in column {columns.title(columns.label or 0)}, such as {min(tags)!r}, mark no "
            "spans. Name others with --label."
        )
    return (RANGES.put(TAGS.put(document, None), TAGS.ranges(document)) for document in tagged), columns


def read(source: Source, wanted: Wanted) -> Read:
    blocks, names = blocks_in(source, partial(_rows, first=_FirstRows(source.head))), None
    hints = wanted.header_hints()._replace(has_words=wanted.needs_words or wanted.annotation == RANGES)
    head = list(islice(blocks, 200))
    rows = [row for block in head for row in zip(block.lines, block.rows, strict=True)]
    width = usual_width(cells for _, cells in rows)[0]
    if (width > 1 or source.layout.header) and (header := find_header(source, rows, width, hints, is_table=False)):
        names, cuts = header[1], (sum(line <= header[0] for line in block.lines) for block in head)
        head = [b._replace(lines=b.lines[n:], rows=b.rows[n:]) for b, n in zip(head, cuts, strict=True) if b.rows[n:]]
    return read_sentences(source, names, chain(head, blocks), wanted)


def _as_cell(word: str) -> str:
    return re.sub(r"[\t\r\n]", " ", clean(word) if "\n" in word else word).strip(" ") or "_"


def _mark(document: Document, task: TaskInfo) -> str:
    is_marked = task.is_for_correcting and PREDICTED in document.fields and document.words
    return f"# {PREDICTED} = {document.fields[PREDICTED]}\n" if is_marked else ""


def _sentence(columns: Iterable[Sequence[str]]) -> str:
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)) + "\n"


def _warning_of_lost_columns(documents: Iterable[Document], kept: Sequence[str] = ()) -> Iterator[Document]:
    lost: dict[str, object] = {}
    for document in documents:
        lost |= {**document.fields, **(document.word_fields or {})}
        yield document
    if names := [name for name in lost if name not in (*kept, PREDICTED)]:
        log.warning(f"This layout has no room for the input's other columns: {', '.join(names)}. .jsonl and .csv do.")


def write_tags(documents: Iterable[Document], task: TaskInfo, for_spreadsheets: bool = False) -> Iterator[str]:
    for document in _warning_of_lost_columns(documents):
        columns = (map(_as_cell, cells) for cells in (document.words, TAGS.of(document) or ()))
        yield _mark(document, task) + _sentence(
            list(map(guarded, cells) if for_spreadsheets else cells) for cells in columns
        )


def write_frames(documents: Iterable[Document], task: TaskInfo, with_words: bool = True) -> Iterator[str]:
    """CoNLL-2005's columns."""
    for document in _warning_of_lost_columns(documents):
        words = list(map(_as_cell, document.words))
        columns = (list(map(_as_cell, cells)) for cells in brackets.frame_columns(FRAMES.of(document) or [], words))
        yield _mark(document, task) + _sentence([words, *columns] if with_words else columns)


def write_clusters(documents: Iterable[Document], task: TaskInfo) -> Iterator[str]:
    """CoNLL-2012's scorer pairs documents by name and part, so both stay as the input had them."""
    parts = Counter[str]()
    for count, document in enumerate(_warning_of_lost_columns(documents, ("doc_key", "id", "part"))):
        name = re.sub(r"[\r\n]", " ", as_text(value_in(document.fields, "doc_key", "id"))) or str(count)
        stated = as_text(document.fields.get("part"))
        part, parts[name] = int(stated) if re.fullmatch("[0-9]{1,9}", stated) else parts[name], parts[name] + 1
        rows = zip(
            document.words, brackets.cluster_column(CLUSTERS.of(document) or [], len(document.words)), strict=True
        )
        start, lines = (
            re.sub(r"[\s()#]", "_", name),
            [f"#begin document ({name}); part {part:03d}\n", _mark(document, task)],
        )
        for length in document.sentence_lengths():
            lines += (
                f"{start}\t{part}\t{n}\t{_as_cell(w)}\t{cell}\n" for n, (w, cell) in enumerate(islice(rows, length))
            )
            lines.append("\n")
        yield "".join(lines) + "#end document\n"


def _marks_spans(tags: list[str]) -> bool:
    """Not so for lines that merely end in B-12 or S-Bahn: real tags have an O, or a span that goes on."""
    goes_on = any(a[0] == "B" and b[0] in "IELM" and a[1:] == b[1:] for a, b in pairwise(tags))
    is_evident = goes_on or "O" in tags or any("*" in tag for tag in tags)
    return is_evident and sum(bool(_SPAN_TAG.match(tag)) for tag in tags) > 0.6 * len(tags)


def _has_a_word_a_line(head: Sequence[str]) -> bool:
    """With tags beside it. Prose whose lines happen to be of one length does not count."""
    kept = ["" if line.startswith("-DOCSTART-") else line.strip() for line in head if not line.startswith("#")]
    blocks = [[line.split(None, 200) for line in lines] for filled, lines in groupby(kept, bool) if filled]
    rows = [row for block in blocks for row in block]
    if not rows or sum(len(row) == len(block[0]) for block in blocks for row in block) <= 0.9 * len(rows):
        return False
    width, tags = Counter(map(len, rows)).most_common(1)[0][0], [row[-1] for row in rows]
    if any(line.startswith("-DOCSTART-") for line in head) and len({len(block[0]) for block in blocks}) < 3:
        return True
    if width == 1 or len(rows) < 2 * len(blocks):
        return False
    if all(len(cell) == 1 for row in rows for cell in row) and "\t" not in "".join(kept):  # a spaced-out protein
        return False
    if _marks_spans(tags) or (width == 2 and _marks_spans([row[0] for row in rows])):
        return True
    if all("\t" in line for line in kept if line):
        return len(blocks) > 2 or sum(len(row) == 2 and bool(_TAG.match(row[1])) for row in rows) > 1
    # Other tags are few beside the words, in sentences of several lengths.
    words = max(len({row[column] for row in rows if row[column:]}) for column in range(width - 1))
    is_short = width <= 3 or (width <= 15 and all(map(_TAG.match, tags[:5])))
    return is_short and len({len(block) for block in blocks}) > 2 and 2 * len(set(tags)) <= words


def _resembles(head: Head) -> bool:
    is_named = head.suffix in FORMAT.suffixes or any(row.startswith("#begin document") for row in head.rows)
    return not has_tagged_sentences(head) and (is_named or _has_a_word_a_line(head.lines))


_WRITERS: dict[Annotation[Any], Callable[[Iterable[Document], TaskInfo], Iterator[str]]] = {
    TAGS: write_tags,
    FRAMES: write_frames,
    CLUSTERS: write_clusters,
}

FORMAT: Format = Format(
    name="conll",
    description="CoNLL columns",
    suffixes=(".conll", ".bio", ".iob", ".iob2", ".bioes"),
    sniff=lambda _head: False,  # CoNLL-U and tables have those suffixes too
    resembles=_resembles,
    read=read,
    write=lambda documents, task: _WRITERS[task.annotation](documents, task),
    annotations=_WRITERS,
)
