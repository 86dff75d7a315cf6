"""Label Studio's JSON: a list of tasks, each with its data and the results of annotating it.

A project's labelling setup has controls, each with a name (`from_name`) and the object that it labels (`to_name`).
Here a control is a column, and an annotation is a row.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from elmo_cli.documents.annotations.base import Wanted, rounded
from elmo_cli.documents.annotations.label import LABEL, Classes
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.cells import as_value, is_annotated
from elmo_cli.documents.document import PREDICTED, REVIEWED, Document, Record, Tally
from elmo_cli.documents.formats import json
from elmo_cli.documents.formats.base import Format, Head, TaskInfo
from elmo_cli.documents.rows.text_rows import read_rows
from elmo_cli.documents.source import Columns, Source
from elmo_cli.documents.tables.table import Row, table_of
from elmo_cli.documents.tables.targets import number_in
from elmo_cli.errors import ElmoError

_TEMPLATE = {"key": "text", "from_name": "label", "to_name": "text"}  # the names in Label Studio's own templates
_BOOKKEEPING = (REVIEWED, "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
_ANNOTATIONS = ("annotations", "completions")  # the second is the older name
_NUMBERS = ("rating", "number")
_KINDS = {RANGES: "spans", TAGS: "spans", LABEL: "choices", LABELS: "choices", VALUE: "numbers"}
_TASKS = {"spans": "--task spans", "choices": "--task classify or multilabel", "numbers": "--task regress"}


class _Control(NamedTuple):
    from_name: str
    to_name: str
    kind: str  # one of `_TASKS`, or "" if no task learns it


Results = list[tuple[_Control, Any]]  # each with its value


def _results(row: Row, *keys: str) -> list[Results]:
    """Of each annotation or prediction that was not cancelled. If one is marked as the ground truth, of that alone."""

    def with_control(result: Any) -> tuple[_Control, Any]:
        value, names = result.get("value") or {}, _TEMPLATE | result
        if "start" in value:
            kind = "spans" if "labels" in value or result.get("type") == "labels" else ""
            found = [{"labels": [], **value}]
        elif "choices" in value:
            kind, found = "choices", list(value["choices"])
        else:
            found = [value[key] for key in _NUMBERS if key in value]
            kind = "numbers" if found else ""
        return _Control(str(names["from_name"]), str(names["to_name"]), kind), found

    place, task = row
    try:
        given: Any = [item for key in keys for item in task.get(key) or () if isinstance(item, dict)]  # type: ignore[union-attr]
        kept = [item for item in given if not (item.get("was_cancelled") or item.get("skipped"))]
        kept = [item for item in kept if item.get("ground_truth")] or kept
        return [list(map(with_control, item["result"] or ())) for item in kept]
    except (AttributeError, KeyError, TypeError):
        raise place.error('each of the "annotations" needs a list "result" of objects. Export it again.') from None


def _is_full(task: Record) -> bool:
    """A task without `data` is from a minimal export, which is an ordinary table."""
    return isinstance(task.get("data"), dict) and "text" not in task


def _choose_control(source: Source, head: Sequence[Row], wanted: Wanted) -> _Control | None:
    """The one that --label or the training file names, or the only one that suits the task. None reads no results."""
    keys = _ANNOTATIONS if wanted.labelled else (*_ANNOTATIONS, "predictions")
    annotations = [results for row in head if _is_full(row[1]) for results in _results(row, *keys)]
    controls = dict.fromkeys(control for results in annotations for control, _ in results if control.kind)
    kind = _KINDS.get(wanted.annotation)
    project, stated = wanted.training_columns and wanted.training_columns.project, source.layout.label
    names = _TEMPLATE | (project or {})
    suited = [control for control in controls if control.kind == kind and stated in (None, control.from_name)]
    if project and not stated:
        suited = [control for control in suited if control.from_name == names["from_name"]] or suited
    if len(suited) == 1 and not (wanted.labelled and wanted.needs_words):
        return suited[0]
    if wanted.labelled and not (annotations or stated) and any(task.get("predictions") for _, task in head):
        raise ElmoError(f"{source.name} has predictions and no annotation. Submit them in Label Studio, and export.")
    if not (wanted.labelled and annotations) or any(_is_full(task) and stated in task["data"] for _, task in head):  # type: ignore[operator]
        return None
    if not controls:
        return _Control(stated or names["from_name"], names["to_name"], kind or "")
    listing = "; ".join(f"{name} on {target}, for {_TASKS[kind]}" for name, target, kind in controls)
    raise ElmoError(f"A task learns one control, and {source.name} has: {listing}. Choose with --task and --label.")


def _rows(tasks: Iterable[Row], control: _Control | None, wanted: Wanted) -> Iterator[Row]:
    """A prediction is never read as a label."""
    with Tally() as tally:
        for place, task in tasks:
            if not _is_full(task):
                if wanted.labelled and is_annotated(task):
                    task = {key: number_in(cell) for key, cell in task.items()} | {REVIEWED: True}
                yield place, task
                continue
            data: Record = ({"id": task["id"]} if "id" in task else {}) | task["data"]  # type: ignore[operator]
            if not (control and wanted.labelled):
                yield place, data
                continue
            data = {key: cell for key, cell in data.items() if key not in (control.from_name, *_BOOKKEEPING)}
            for results in (annotations := _results((place, task), *_ANNOTATIONS)):
                cell = [item for other, found in results if other == control for item in found]
                unread = (place for other, _ in results if not other.kind)
                tally.add("relations and other results, which are not learned", *unread)
                if wanted.annotation in (LABEL, VALUE) and len(cell) < 2:
                    cell = cell[0] if cell else None  # type: ignore[assignment]
                yield place, data | {control.from_name: cell, REVIEWED: True}
            yield from [] if annotations else [(place, data)]


def read(source: Source, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    """The columns and each document carry the project's names, as far as the file shows them."""
    tasks = json.records_in(source)
    head = list(islice(tasks, source.sniff_rows))
    control = _choose_control(source, head, wanted)
    first = list(islice(rows := _rows(chain(head, tasks), control, wanted), source.sniff_rows))
    hidden = (*_BOOKKEEPING, PREDICTED) if wanted.labelled else ()  # they are neither the text nor the label
    keys = list({key: None for _, record in first for key in record if key not in hidden})
    layout = source.layout
    if control and wanted.labelled:
        has_text = control.kind == "spans" and control.to_name in keys and control.to_name != control.from_name
        layout = replace(layout, label=control.from_name, text=layout.text or ((control.to_name,) if has_text else ()))
    documents, columns = read_rows(table_of(replace(source, layout=layout), chain(first, rows), keys), wanted)
    project = {"key": keys[columns.text[0]]} if len(columns.text) == 1 else {}
    if control:
        project |= {"from_name": control.from_name, "to_name": control.to_name}
    elif columns.label is not None and any(is_annotated(task) for _, task in head):  # a minimal export has no to_name
        project["from_name"] = keys[columns.label]
    return (replace(document, project=project) for document in documents), columns._replace(project=project)


def _task(document: Document, info: TaskInfo) -> Record:
    """The input's names win over the training file's."""
    project = {**_TEMPLATE, **info.project, **(document.project or {})}
    classes = info.annotation.classes(document) if isinstance(info.annotation, Classes) else None
    key, names = project["key"], {name: project[name] for name in ("from_name", "to_name")}
    results: list[Record] = [{**names, "type": "choices", "value": {"choices": classes}}] if classes else []
    for number, (start, end, label, confidence) in enumerate(ranges_of(document) if classes is None else ()):
        value: Record = {"start": start, "end": end, "text": document.text[start:end], "labels": [label]}
        results.append({"id": f"s{number}", **names, "type": "labels", "value": value, "score": rounded(confidence)})
    taken = (key, names["from_name"], *_BOOKKEEPING)  # a minimal export would mix those with its own
    others = {f"input_{name}" if name in taken else name: as_value(cell) for name, cell in document.fields.items()}
    return {"data": {key: document.text, **others}, "predictions": [{"model_version": "elmo", "result": results}]}


def write(documents: Iterable[Document], info: TaskInfo) -> Iterator[str]:
    yield "[\n"
    for number, line in enumerate(json.write_lines(_task(document, info) for document in documents)):
        yield f",{line}" if number else line
    yield "]\n"


def _sniff(head: Head) -> bool:
    start = json.json_in(head)
    has_results = re.search(r'"data":\s*\{', start) and re.search(
        r'"(annotations|completions|predictions)":\s*\[', start
    )
    has_only_data = re.match(r'\s*\[\s*\{\s*("id":\s*\d+,\s*)?"data":\s*\{', start)
    is_minimal = start.lstrip().startswith("[") and '"annotation_id"' in start and '"lead_time"' in start
    return bool(has_results or has_only_data or is_minimal or ('"annotations"' in start and '"from_name"' in start))


FORMAT = Format(
    name="label-studio",
    description="Label Studio's JSON",
    sniff=_sniff,
    read=read,
    write=write,
    annotations=[RANGES, LABEL, LABELS],
    is_tool=True,
    shared_suffixes=(".json",),
)
