"""`eval --errors`: each mistake with its context, most confident first, as a table or a page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elmo_cli import pictures
from elmo_cli.documents.annotations.base import Annotation, Outcome, Pairs
from elmo_cli.documents.cells import as_text, value_in
from elmo_cli.documents.document import Document, Record
from elmo_cli.documents.formats import delimited, json
from elmo_cli.errors import ElmoError, counted

_SUFFIXES = (".html", ".csv", ".tsv", ".jsonl")
_CONTEXT = 80  # characters on each side


def check_name(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise ElmoError(f"--errors cannot write {path.name}. End its name in {' or '.join(_SUFFIXES)}.")


def _row(document: Document, outcome: Outcome) -> Record:
    whole, at, _ = document.part or (document, 0, True)
    if not whole.text.startswith(document.text, at):  # a parser's sentence is spaced anew
        whole, at = document, 0
    start, end = (at + edge for edge in outcome.bounds or (0, len(document.text)))
    before, after = whole.text[max(start - _CONTEXT, 0) : start], whole.text[end : end + _CONTEXT]
    row: Record = {"confidence": None if outcome.confidence is None else round(float(outcome.confidence), 4)}
    row |= {"gold": outcome.gold, "predicted": outcome.predicted}
    row |= {"before": before, "text": whole.text[start:end], "after": after, "start": start, "end": end}
    row |= {"other_text": document.second.text} if document.second else {}
    return row | {"file": whole.place.file, "place": whole.place.where, "id": value_in(whole.fields, "id")}


def mistakes_in(pairs: Pairs, annotation: Annotation[Any]) -> list[Record]:
    """Those without a confidence, such as missed spans, come last. Numbers are in the order of their errors."""
    wrong = [(gold, o) for gold, found in pairs for o in annotation.outcomes(gold, found) if not o.is_right]
    wrong.sort(key=lambda mistake: -(mistake[1].confidence or mistake[1].distance))
    return [_row(gold, outcome) for gold, outcome in wrong]


def written(rows: list[Record], path: Path) -> Iterator[str]:
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        return json.write_lines(rows)
    if suffix != ".html":
        return delimited.write_table("," if suffix == ".csv" else "\t", rows)
    shown = []
    for row in rows:
        cells = {key: as_text(value) for key, value in row.items()}
        after = cells["after"] + (f" ‖ {cells['other_text']}" if "other_text" in cells else "")
        facts = [cells["confidence"], cells["gold"] or "(none)", cells["predicted"] or "(none)", cells["place"]]
        shown.append((facts, cells["before"], cells["text"], after))
    table = pictures.marked_table(["confidence", "true", "predicted", "where", "text"], shown)
    lead = f"{counted(len(rows), 'mistake')}, most confident first. A sure one is often a wrong label."
    return iter([pictures.page("Mistakes", lead, {"In their context": table})])
