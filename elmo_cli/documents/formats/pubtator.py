"""PubTator: a title, an abstract, and a line for each mention. Offsets run through both, one character apart."""

import re
from collections.abc import Iterable, Iterator

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.cells import as_text, value_in
from elmo_cli.documents.document import PREDICTED, Document, Record, Tally
from elmo_cli.documents.formats.base import Format, Head, TaskInfo, refuse_all_but_spans
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.table import Row, Table, table_of

_TITLE = re.compile(r"([^|\t]+)\|t\|(.*)")
_ABSTRACT = re.compile(r"([^|\t]+)\|a\|(.*)")
_MENTION = re.compile(r"([^\t]+)\t(\d{1,10})\t(\d{1,10})\t([^\t]*)\t([^\t]+)(?:\t(.*))?")
_BREAKS = str.maketrans("\t\r\n", "   ")


def _rows(source: Source, labelled: bool) -> Iterator[Row]:
    record, spans, place = Record(), list[Record](), source.line(1)
    with Tally() as tally:
        for number, line in enumerate(source.lines, 1):
            if match := _TITLE.fullmatch(line):
                yield from [(place, record)] if record else []
                spans, place = [], source.line(number)
                record = {"id": match[1], "text": match[2]} | ({"spans": spans} if labelled else {})
            elif (match := _ABSTRACT.fullmatch(line)) and match[1] == record.get("id"):
                record["text"] = f"{record['text']}\n{match[2]}".removesuffix("\n")
            elif (match := _MENTION.fullmatch(line)) and match[1] == record.get("id"):
                record |= {PREDICTED: match[6]} if labelled and (match[6] or "").startswith("elmo-") else {}
                span = dict(zip(("start", "end", "text", "label"), match.group(2, 3, 4, 5), strict=True))
                spans.append({**span, "place": source.line(number)})
            elif re.match(rf"{re.escape(as_text(record.get('id')))}\t[^\d\t][^\t]*\t", line):
                if labelled:
                    tally.add("relations, which are not learned", source.line(number))
            elif line.strip():
                raise source.line(number).error(
                    f"{line[:40]!r} is not a title, nor an abstract or a mention of the document before it. Mend it."
                )
    yield from [(place, record)] if record else []


def read_table(source: Source, wanted: Wanted) -> Table:
    refuse_all_but_spans(source, wanted)
    return table_of(source, _rows(source, wanted.labelled))


def write(documents: Iterable[Document], _task: TaskInfo) -> Iterator[str]:
    """A text's first line is its title. Other line ends and tabs become spaces, so that offsets hold.

    A prediction's mark stands where a mention's identifier would.
    """
    for number, document in enumerate(documents, 1):
        name = re.sub(r"[\s|]", "_", as_text(value_in(document.fields, "id"))) or number
        title, _, abstract = (part.translate(_BREAKS) for part in document.text.partition("\n"))
        yield f"{name}|t|{title}\n{name}|a|{abstract}\n"
        for start, end, label, _ in ranges_of(document):
            cells = map(str, (name, start, end, document.text[start:end], label, document.fields.get(PREDICTED, "")))
            yield "\t".join(cell.translate(_BREAKS) for cell in cells) + "\n"
        yield "\n"


def _sniff(head: Head) -> bool:
    has_abstract = any("|a|" in row for row in head.rows[1:2])
    return head.suffix == ".pubtator" or (has_abstract and bool(_TITLE.match(head.rows[0])))


FORMAT = Format(
    name="pubtator",
    description="PubTator",
    suffixes=(".pubtator",),
    sniff=_sniff,
    read_table=read_table,
    write=write,
    annotations=[RANGES],
    is_tool=True,
    shared_suffixes=(".txt",),
)
