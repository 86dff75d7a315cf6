"""brat's standoff format: each text is a .txt file, and its annotations are in the .ann file beside it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from elmo_cli.documents.document import Document, Place, Record, Tally
from elmo_cli.documents.lines import read_lines, read_whole
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Table, as_text, table_of, value_in
from elmo_cli.errors import ElmoError

_SPAN = re.compile(r"T\S*\t(\S+) (\d{1,10} \d{1,10}(?:;\d{1,10} \d{1,10})*)(?:\t(.*))?", re.S)
_UNLEARNED = {"R": "relations", "*": "relations", "E": "events", "A": "attributes", "M": "attributes", "N": "links"}


def is_brat(path: Path, wanted_spans: bool) -> bool:
    if path.is_dir():
        return any(path.rglob("*.ann"))
    return path.suffix == ".ann" or (wanted_spans and path.suffix == ".txt" and path.with_suffix(".ann").is_file())


def _spans(path: Path, text: str, encoding: str | None, tally: Tally) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, encoding, composed=False), 1):
        place = Place(str(path), f"line {number}")
        if match := _SPAN.fullmatch(line):
            edges = list(map(int, re.split("[ ;]", match[2])))
            if any(
                text[end:start].strip() or end > start for end, start in zip(edges[1::2], edges[2::2], strict=False)
            ):
                tally.add("discontinuous spans, which are not learned", place)
            else:  # brat cuts a span at each line end
                yield {"start": edges[0], "end": edges[-1], "label": match[1], "text": match[3], "place": place}
        elif re.match(r"[REAMN*]\S*\t", line):
            tally.add(f"{_UNLEARNED[line[0]]}, which are not learned", place)
        elif line.strip() and not line.startswith("#"):
            raise place.error(f"{line[:40]!r} is not an annotation such as 'T1<tab>PER 0 2<tab>Jo'. Mend it.")


def _rows(source: Source, labelled: bool) -> Iterator[Row]:
    assert source.path
    folder = source.path if source.path.is_dir() else source.path.parent
    found = [*folder.rglob("*.ann"), *folder.rglob("*.txt")] if source.path.is_dir() else [source.path]
    with Tally() as tally:
        for path in sorted({path.with_suffix(".txt") for path in found if not path.name.startswith(".")}):
            if not path.is_file():
                raise ElmoError(f"{path.with_suffix('.ann')} has no {path.name} beside it. Put its text there.")
            name, text = path.relative_to(folder).with_suffix("").as_posix(), read_whole(path, source.encoding)
            record: Record = {"id": name, "text": text}
            if labelled and path.with_suffix(".ann").is_file():
                record["spans"] = list(_spans(path.with_suffix(".ann"), text, source.encoding, tally))
            yield Place(source.name, path.relative_to(folder).as_posix()), record


def read_table(source: Source, wanted: Wanted) -> Table:
    if not source.path:
        raise ElmoError("brat's annotations are in files beside their texts. Give their folder.")
    return table_of(source, _rows(source, wanted.labelled))


def _annotations(document: Document) -> Iterator[str]:
    for number, (start, end, label, _) in enumerate(ranges_of(document), 1):
        lines = list(re.compile(r"\S(?:[^\r\n]*\S)?").finditer(document.text, start, end))
        edges, text = ";".join(f"{line.start()} {line.end()}" for line in lines), " ".join(line[0] for line in lines)
        yield f"T{number}\t{'_'.join(label.split())} {edges}\t{text}\n"


def files(documents: Iterable[Document]) -> Iterator[tuple[str, str]]:
    """The name and the content of each file of the folder. A document is named by its id, made safe for any system."""
    taken, labels = Counter[str](), set[str]()
    for number, document in enumerate(documents, 1):
        name = re.sub(r"[^\w-]+", "_", as_text(value_in(document.fields, "id")))[:60] or f"{number:06}"
        name = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)$", r"\1_", name)
        taken[name.casefold()] += 1
        name += f"~{taken[name.casefold()]}" * (taken[name.casefold()] > 1)
        labels |= {"_".join(span.label.split()) for span in ranges_of(document)}
        yield from ((f"{name}.txt", document.text), (f"{name}.ann", "".join(_annotations(document))))
    sections = ["[entities]", *sorted(labels), "[relations]", "<OVERLAP>\tArg1:<ANY>, Arg2:<ANY>, <OVL-TYPE>:<ANY>"]
    yield "annotation.conf", "\n".join([*sections, "[events]", "[attributes]", ""])
