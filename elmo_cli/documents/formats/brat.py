"""brat's standoff format: each text is a .txt file, and its annotations are in the .ann file beside it."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.cells import as_text, value_in
from elmo_cli.documents.document import PREDICTED, Document, Place, Record, Tally
from elmo_cli.documents.formats.base import Format, refuse_all_but_spans
from elmo_cli.documents.reading.lines import read_lines, read_whole, visible_files
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.table import Row, Table, table_of
from elmo_cli.errors import ElmoError, log

_CONFIG = "annotation.conf"
# Our comments in it: the label that a type stands for, and the mark of a text's prediction.
_NOTE = re.compile(rf'# (label|{PREDICTED}) (\S+) ("(?:[ !#-\[\]-~]|\\["\\bfnrt]|\\u[0-9a-f]{{4}})*")\s*')
_SPAN = re.compile(r"T\S*\t(\S+) (\d{1,10} \d{1,10}(?:;\d{1,10} \d{1,10})*)(?:\t(.*))?", re.S)
_FIRST_LINE = re.compile(r"T\d+\t\S+ \d+ \d+[\t;]")
_UNLEARNED = {"R": "relations", "*": "relations", "E": "events", "A": "attributes", "M": "attributes", "N": "links"}


def _notes(folder: Path) -> dict[tuple[str, str], str]:
    """By kind and name."""
    lines = (folder / _CONFIG).read_text("utf-8", "replace").splitlines() if (folder / _CONFIG).is_file() else []
    return {(note[1], note[2]): json.loads(note[3]) for note in map(_NOTE.fullmatch, lines) if note}


def _spans(
    path: Path, text: str, encoding: str | None, notes: Mapping[tuple[str, str], str], tally: Tally
) -> Iterator[Record]:
    for number, line in enumerate(read_lines(path, encoding, composed=False), 1):
        place = Place(str(path), f"line {number}")
        if match := _SPAN.fullmatch(line):
            edges = list(map(int, re.split("[ ;]", match[2])))
            if any(
                text[end:start].strip() or end > start for end, start in zip(edges[1::2], edges[2::2], strict=False)
            ):
                tally.add("discontinuous spans, which are not learned", place)
            else:  # brat cuts a span at each line end
                label = notes.get(("label", match[1]), match[1])
                yield {"start": edges[0], "end": edges[-1], "label": label, "text": match[3], "place": place}
        elif re.match(r"[REAMN*]\S*\t", line):
            tally.add(f"{_UNLEARNED[line[0]]}, which are not learned", place)
        elif line.strip() and not line.startswith("#"):
            raise place.error(f"{line[:40]!r} is not an annotation such as 'T1<tab>PER 0 2<tab>Jo'. Mend it.")


def _rows(source: Source, labelled: bool) -> Iterator[Row]:
    assert source.path
    folder = source.path if source.path.is_dir() else source.path.parent
    found = [source.path]
    if source.path.is_dir():
        found = [path for path in visible_files(folder) if path.suffix in (".ann", ".txt") or path.is_dir()]
    if locked := next(filter(Path.is_dir, found), None):
        raise ElmoError(f"The folder {locked} cannot be read. Move it, or change its permissions.")
    notes_in = cache(_notes)
    with Tally() as tally:
        for path in sorted({path.with_suffix(".txt") for path in found}):
            if not path.is_file():
                raise ElmoError(f"{path.with_suffix('.ann')} has no {path.name} beside it. Put its text there.")
            name, text = path.relative_to(folder).with_suffix("").as_posix(), read_whole(path, source.encoding)
            record: Record = {"id": name, "text": text}
            if labelled and path.with_suffix(".ann").is_file():
                notes = notes_in(path.parent)
                record["spans"] = list(_spans(path.with_suffix(".ann"), text, source.encoding, notes, tally))
                record |= {PREDICTED: mark} if (mark := notes.get((PREDICTED, path.stem))) else {}
            yield Place(source.name, path.relative_to(folder).as_posix()), record


def read_table(source: Source, wanted: Wanted) -> Table:
    refuse_all_but_spans(source, wanted)
    if not source.path:
        raise ElmoError("brat's annotations are in files beside their texts. Give their folder.")
    return table_of(source, _rows(source, wanted.labelled))


def _add_type(label: str, types: dict[str, str]) -> None:
    """A type's name has only the characters [a-zA-Z0-9_-], and is not all hyphens. No two labels get the same one."""
    name = re.sub(r"[^\w-]|^-", "_", label, flags=re.ASCII)
    is_clear = name == label.replace(" ", "_") and name not in types.values()
    types[label] = name if is_clear else f"{name.strip('_-') or 'type'}_{zlib.crc32(label.encode()):08x}"


def _annotations(document: Document, types: dict[str, str]) -> Iterator[str]:
    for number, (start, end, label, _) in enumerate(ranges_of(document), 1):
        if label not in types:
            _add_type(label, types)
        lines = list(re.compile(r"\S(?:[^\r\n]*\S)?").finditer(document.text, start, end))
        edges, text = ";".join(f"{line.start()} {line.end()}" for line in lines), " ".join(line[0] for line in lines)
        yield f"T{number}\t{types[label]} {edges}\t{text}\n"


def write_folder(documents: Iterable[Document]) -> Iterator[tuple[str, str]]:
    """The name and the content of each file of the folder. A document is named by its id, made safe for any system."""
    taken, types, notes = Counter[str](), dict[str, str](), list[tuple[str, str, str]]()
    for number, document in enumerate(documents, 1):
        name = re.sub(r"[^\w-]+", "_", as_text(value_in(document.fields, "id")))[:60] or f"{number:06}"
        name = re.sub(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)$", r"\1_", name)
        taken[name.casefold()] += 1
        if taken[name.casefold()] > 1:
            name += f"~{taken[name.casefold()]}"
        notes += [(PREDICTED, name, as_text(document.fields[PREDICTED]))] if PREDICTED in document.fields else []
        yield from ((f"{name}.txt", document.text), (f"{name}.ann", "".join(_annotations(document, types))))
    if renamed := {name: label for label, name in types.items() if name != label}:
        name, label = next(iter(renamed.items()))
        log.warning(f"brat allows no type {label!r}, so it is written {name}. Keep {_CONFIG}: it restores such labels.")
        shown = (f"{name} | {' '.join(label.replace('|', ' ').split())}" for name, label in renamed.items())
        yield "visual.conf", "\n".join(["[labels]", *shown, "[drawing]", ""])
    notes += [("label", name, label) for name, label in renamed.items()]
    lines = [
        "[entities]",
        *sorted(types.values()),
        "[relations]",
        "<OVERLAP>\tArg1:<ANY>, Arg2:<ANY>, <OVL-TYPE>:<ANY>",
    ]
    lines += ["[events]", "[attributes]", *(f"# {kind} {name} {json.dumps(value)}" for kind, name, value in notes)]
    yield _CONFIG, "\n".join([*lines, ""])


def owns(path: Path) -> bool:
    return any(file.suffix == ".ann" for file in (visible_files(path) if path.is_dir() else [path]))


def _companions(path: Path) -> list[Path]:
    pair = [path.with_suffix(".txt"), path.with_suffix(".ann")] if path.suffix in (".txt", ".ann") else []
    return pair if all(map(Path.is_file, pair)) else []


def _claims(source: Source, wanted: Wanted) -> bool:
    """A text with annotations beside it, if they are wanted. Annotations under another name have lost their text."""
    if not wanted.labelled or source.layout.format != "auto" or source.format == FORMAT.name:
        return False
    if wanted.annotation == RANGES and source.path and _companions(source.path):
        return True
    if _FIRST_LINE.match(next(filter(str.strip, source.head), "")):
        raise ElmoError(
            f"{source.name} holds brat's annotations. Give the folder that has it and its text, with --task spans."
        )
    return False


FORMAT: Format = Format(
    name="brat",
    description="brat's annotations",
    owns=owns,
    claims=_claims,
    read_table=read_table,
    companions=_companions,
    write_folder=write_folder,
    annotations=[RANGES],
    is_tool=True,
    shared_suffixes=("",),
)
