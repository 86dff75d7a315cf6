"""doccano's JSON lines. They are read as any others are, but for what their offsets count."""

import re

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.label import LABEL, Classes
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES, SPAN_NAMES, ranges_of
from elmo_cli.documents.document import PREDICTED, Document, Record, Value
from elmo_cli.documents.formats import json
from elmo_cli.documents.formats.base import Format, TaskInfo
from elmo_cli.documents.rows.records import with_fields
from elmo_cli.documents.source import Source
from elmo_cli.documents.tables.offsets import UTF16, Offsets
from elmo_cli.documents.tables.spans import UNCLEAR
from elmo_cli.documents.tables.table import Table

_SIGNS = re.compile(r'"labels?":\s*\[\s*\[\s*\d|"start_offset":|"Comments":\s*\[')


def read_table(source: Source, wanted: Wanted) -> Table:
    """Files from Python look the same, unless they have a key that only doccano or elmo writes."""
    table = json.read_table(source, wanted)
    is_sure = source.layout.format == FORMAT.name or {"Comments", "relations", PREDICTED}.intersection(table.keys)
    return table._replace(offsets=UTF16 if is_sure else UNCLEAR)


def _record(document: Document, task: TaskInfo) -> Record:
    """The input's annotations get other names, so that they cannot be read in the place of the corrections."""
    label: Value
    if isinstance(task.annotation, Classes):
        label = task.annotation.classes(document)
    else:
        offsets = Offsets(document.text, {**task.project, **(document.project or {})}.get("offsets", UTF16))
        label = [[*offsets.in_units(span.start, span.end), span.label] for span in ranges_of(document)]
    old = {key for key in document.fields if key.lower() in (*SPAN_NAMES, "relations")}
    others = {f"input_{k}" if k in old else k: value for k, value in document.fields.items() if value or k not in old}
    return with_fields({"text": document.text, "label": label}, others)


FORMAT: Format = Format(
    name="doccano",
    description="doccano's JSON lines",
    sniff=lambda head: bool(_SIGNS.search(json.json_in(head))),
    read_table=read_table,
    has_columns=True,
    write=lambda documents, task: json.write_lines(_record(document, task) for document in documents),
    annotations=[RANGES, LABEL, LABELS],
    is_tool=True,
    shared_suffixes=(".jsonl",),
)
