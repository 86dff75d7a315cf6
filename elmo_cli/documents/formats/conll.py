"""Files with a word on each line and a blank line after each sentence: CoNLL columns, CoNLL-U and CoNLL-U Plus."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from elmo_cli.documents import brackets
from elmo_cli.documents.document import PREDICTED, Document, Tally
from elmo_cli.documents.formats.delimited import guarded, usual_width
from elmo_cli.documents.header import find_header
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import as_text, value_in
from elmo_cli.documents.tags import are_span_tags, is_span_tag
from elmo_cli.documents.visible import clean
from elmo_cli.documents.word_rows import Block, read_word_rows
from elmo_cli.errors import ElmoError, log

CONLLU_COLUMNS = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]

_DOCUMENT_MARK = re.compile(r"-DOCSTART-(\s|$)|#\s*(begin document|newdoc\b|(?P<end>end document))")
_DOCUMENT_NAME = re.compile(r"#\s*begin document \((?P<doc_key>.*)\); part (?P<part>\d+)")
_METADATA = re.compile(r"# \w[^\t]*( =( |$)|\t)")  # as in: # text = We sang
_QUOTED = re.compile(r'"((?:[^"]|"")++)"')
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


def wrong_row(source: Source, number: int, row: list[str], width: int, other_cure: str = "") -> ElmoError:
    return source.line(number).error(
        f"CoNLL-U needs a number and {width - 1} more columns, and this row has {len(row)}, starting "
        f"with '{row[0][:20]}'. Mend the row{other_cure}."
    )


def _conllu_rows(source: Source, lines: Lines, names: list[str]) -> dict[int, list[str]]:
    """Without multiword ranges and empty nodes."""
    rows = {number: cells_of(line) for number, line in lines if not line.startswith("#")}
    for number, row in rows.items():
        if len(row) != len(names) or (names[0] == "id" and not re.fullmatch(r"\d+([-.]\d+)?", row[0])):
            raise wrong_row(source, number, row, len(names), ", or add --format conll")
    return {number: row for number, row in rows.items() if names[0] != "id" or row[0].isdecimal()}


def _blocks(source: Source, conllu_names: list[str] | None) -> Iterator[Block]:
    lines: Lines = []
    group, named, first = "", dict[str, str](), _FirstRows(source.head)
    with Tally() as tally:
        for number, line in enumerate(chain(source.lines, [""]), 1):
            mark = line[:1] in "-#" and _DOCUMENT_MARK.match(line)
            if line.strip() and not mark:
                lines.append((number, line))
                continue
            rows, fields = _conllu_rows(source, lines, conllu_names) if conllu_names else _rows(lines, first), named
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


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    blocks, names = _blocks(source, None), None
    head = list(islice(blocks, 200))
    rows = [row for block in head for row in zip(block.lines, block.rows, strict=True)]
    width = usual_width(cells for _, cells in rows)[0]
    if (width > 1 or source.layout.header) and (header := find_header(source, rows, width, wanted)):
        names, cuts = header[1], (sum(line <= header[0] for line in block.lines) for block in head)
        head = [b._replace(lines=b.lines[n:], rows=b.rows[n:]) for b, n in zip(head, cuts, strict=True) if b.rows[n:]]
    return read_word_rows(source, names, chain(head, blocks), wanted)


def conllu_names(source: Source) -> list[str]:
    declared = (line.partition("=")[2].lower().split() for line in source.head if re.match(r"#\s*global.columns", line))
    return next(declared, None) or CONLLU_COLUMNS


def read_conllu(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    names = conllu_names(source)
    return read_word_rows(source, names, _blocks(source, names), wanted)


def _as_cell(word: str) -> str:
    return re.sub(r"[\t\r\n]", " ", clean(word) if "\n" in word else word).strip(" ") or "_"


def _mark(document: Document) -> str:
    return f"# {PREDICTED} = {document.fields[PREDICTED]}\n" if PREDICTED in document.fields and document.words else ""


def _sentence(columns: Iterable[Sequence[str]]) -> str:
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)) + "\n"


def _warning_of_lost_columns(documents: Iterable[Document], kept: Sequence[str] = ()) -> Iterator[Document]:
    lost: dict[str, object] = {}
    for document in documents:
        lost |= {**document.fields, **(document.word_fields or {})}
        yield document
    if names := [name for name in lost if name not in (*kept, PREDICTED)]:
        log.warning(f"This layout has no room for the input's other columns: {', '.join(names)}. .jsonl and .csv do.")


def write_tags(documents: Iterable[Document], for_spreadsheets: bool = False) -> Iterator[str]:
    for document in _warning_of_lost_columns(documents):
        columns = (map(_as_cell, cells) for cells in (document.words, document.tags or ()))
        yield _mark(document) + _sentence(list(map(guarded, cells) if for_spreadsheets else cells) for cells in columns)


def write_frames(documents: Iterable[Document], with_words: bool = True) -> Iterator[str]:
    """CoNLL-2005's columns. Its scorer, srl-eval.pl, takes them without the words."""
    for document in _warning_of_lost_columns(documents):
        words = list(map(_as_cell, document.words))
        columns = (list(map(_as_cell, cells)) for cells in brackets.frame_columns(document.frames or [], words))
        yield _mark(document) + _sentence([*[words] * with_words, *columns])


def write_clusters(documents: Iterable[Document]) -> Iterator[str]:
    """CoNLL-2012's scorer pairs documents by name and part, so both stay as the input had them."""
    parts = Counter[str]()
    for count, document in enumerate(_warning_of_lost_columns(documents, ("doc_key", "id", "part"))):
        name = re.sub(r"[\r\n]", " ", as_text(value_in(document.fields, "doc_key", "id"))) or str(count)
        stated = as_text(document.fields.get("part"))
        part, parts[name] = int(stated) if re.fullmatch("[0-9]{1,9}", stated) else parts[name], parts[name] + 1
        rows = zip(document.words, brackets.cluster_column(document.clusters or [], len(document.words)), strict=True)
        start, lines = re.sub(r"[\s()#]", "_", name), [f"#begin document ({name}); part {part:03d}\n", _mark(document)]
        for length in document.sentence_lengths():
            lines += (
                f"{start}\t{part}\t{n}\t{_as_cell(w)}\t{cell}\n" for n, (w, cell) in enumerate(islice(rows, length))
            )
            lines.append("\n")
        yield "".join(lines) + "#end document\n"
