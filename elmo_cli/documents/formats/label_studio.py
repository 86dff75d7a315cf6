"""Label Studio's JSON: a list of tasks, each with its data and the results of annotating it."""

from collections.abc import Iterable, Iterator
from typing import Any

from elmo_cli.documents.document import Document, Record, Tally
from elmo_cli.documents.formats import json
from elmo_cli.documents.formats.doccano import classes_of
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Source, Wanted
from elmo_cli.documents.table import Row, Table, as_value, table_of


def _results(row: Row, tally: Tally) -> list[Any] | None:
    """Those of its last annotation, or of the one that is marked as the ground truth."""
    place, task = row
    given: Any = task.get("annotations") or task.get("completions") or []
    if kept := [annotation for annotation in given if not annotation.get("was_cancelled")]:
        tally.add(
            "tasks with several annotations, of which the last or the ground truth is read", *[place] * (len(kept) > 1)
        )
        return list(max(reversed(kept), key=lambda annotation: bool(annotation.get("ground_truth")))["result"])
    if (predictions := task.get("predictions")) and not given and isinstance(last := predictions[-1], dict):  # type: ignore[index]
        tally.add("tasks with a prediction and no annotation, whose prediction is read", place)
        return list(last["result"])
    return None


def _target(row: Row, wanted: Wanted, tally: Tally) -> Record:
    if (results := _results(row, tally)) is None:
        return {}
    values = [result.get("value", {}) for result in results]
    spans = [value for value in values if "start" in value and "labels" in value]
    classes = [choice for value in values if "start" not in value for choice in value.get("choices", ())]
    numbers = [value[key] for value in values for key in ("rating", "number") if key in value]
    targets: dict[str, Any] = {"ranges": spans, "value": numbers}
    own = targets.get(wanted.annotation or "", classes)
    others = len(results) - (
        len(own) if wanted.annotation in targets else sum("choices" in v and "start" not in v for v in values)
    )
    tally.add("relations and other results that this task does not learn", *[row[0]] * others)
    if wanted.annotation == "value":
        return {"value": numbers[0] if len(numbers) == 1 else numbers or None}
    return {
        {"ranges": "spans", "labels": "labels"}.get(wanted.annotation or "", "label"): own
        if own or wanted.annotation != "label"
        else None
    }


def _rows(source: Source, wanted: Wanted) -> Iterator[Row]:
    """A task without `data` is from a minimal export, which is an ordinary table."""
    with Tally() as tally:
        for place, task in json.read_rows(source):
            if not isinstance(data := task.get("data"), dict) or "text" in task:
                yield place, task
                continue
            try:
                target = _target((place, task), wanted, tally) if wanted.labelled else {}
            except (AttributeError, KeyError, TypeError):
                raise place.error(
                    'each of the "annotations" needs a list "result" of objects. Export it again.'
                ) from None
            yield place, ({"id": task["id"]} if "id" in task else {}) | data | target


def read_table(source: Source, wanted: Wanted) -> Table:
    return table_of(source, _rows(source, wanted))


def _task(document: Document) -> Record:
    """The names are those of Label Studio's own templates for entities and for classification."""
    classes, names = classes_of(document), {"from_name": "label", "to_name": "text"}
    results: list[Record] = [{**names, "type": "choices", "value": {"choices": classes}}] if classes else []
    for number, (start, end, label, sure) in enumerate(ranges_of(document) if classes is None else ()):
        value: Record = {"start": start, "end": end, "text": document.text[start:end], "labels": [label]}
        results.append({"id": f"s{number}", **names, "type": "labels", "value": value, "score": round(sure, 4)})
    others = {f"input_{key}" if key == "text" else key: as_value(value) for key, value in document.fields.items()}
    return {"data": {"text": document.text, **others}, "predictions": [{"model_version": "elmo", "result": results}]}


def write(documents: Iterable[Document]) -> Iterator[str]:
    yield "[\n"
    yield from ("," * bool(number) + line for number, line in enumerate(json.write_lines(map(_task, documents))))
    yield "]\n"
