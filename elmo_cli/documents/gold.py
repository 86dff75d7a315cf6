"""Which of a file's annotations are the truth: not those that nobody made, nor predictions that nobody checked."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

from elmo_cli.documents.annotations.base import LEAST_DOUBTED, Annotation
from elmo_cli.documents.annotations.marks import decisions_of, has_mark, mark_of
from elmo_cli.documents.document import PREDICTED, REVIEWED, Document, Tally
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.errors import ElmoError

_PREDICTED_COLUMNS = {"", "label", "labels", "value", "spans", "entities", "tags", "tag", "upos", "xpos", "ner"}
_PREDICTED_COLUMNS |= {"namedentity value"}  # in WebAnno's format
_CHANCE = 1e-4  # a run that is less likely than this is no accident


def _accepted(documents: list[Document], tally: Tally) -> list[Document]:
    """Prodigy's "answer" says what the annotator made of each row."""
    answers = [str(document.fields.get("answer") or "") for document in documents]
    if not any(answers) or not {"", "accept", "reject", "ignore"}.issuperset(answers):
        return documents
    kept = []
    for document, answer in zip(documents, answers, strict=True):
        if answer in ("reject", "ignore"):
            tally.add(f'examples whose "answer" is "{answer}", left out', document.place)
        else:
            kept.append(document.reviewed() if answer else document)
    return kept


def _unlikely_run(flags: Sequence[bool]) -> range:
    """The longest run of True, if it is a tenth of all or 300, and chance does not explain it."""
    longest, start = range(0), 0
    for flag, run in groupby(flags):
        found = range(start, start := start + len(list(run)))
        longest = max(longest, found, key=len) if flag else longest
    elsewhere = (sum(flags) - len(longest) + 1) / (len(flags) - len(longest) + 2)
    is_long = len(longest) >= max(LEAST_DOUBTED, min(len(flags) / 10, 300))
    return longest if is_long and elsewhere ** len(longest) < _CHANCE else range(0)


def _two_readings(first: Document, found: str, if_kept: str, if_skipped: str) -> ElmoError:
    return first.place.error(
        f"{found}.\n  If {if_kept}, add --doubtful keep.\n"
        f"  If {if_skipped}, delete them, or add --doubtful skip to leave out all such texts."
    )


def _unchecked(documents: list[Document], annotation: Annotation[Any], doubtful: str) -> list[Document]:
    """The predictions that nobody has accepted. A person who corrected one is taken to have read those before it."""
    predictions = [d for d in documents if has_mark(d) and not d.fields.get(REVIEWED) and doubtful != "keep"]
    are_unchanged = [d.fields[PREDICTED] == mark_of(d, annotation) for d in predictions]
    read = max((n + 1 for n, same in enumerate(are_unchanged) if not same and doubtful == "auto"), default=0)
    if run := _unlikely_run(are_unchanged[:read]):
        found = f"from here, {len(run):,} predictions in a row are unchanged, while many others were corrected"
        raise _two_readings(predictions[run[0]], found, "they were checked and are right", "nobody checked them")
    return [d for d, same in zip(predictions[read:], are_unchanged[read:], strict=True) if same]


def labelled_by_people(
    documents: list[Document],
    annotation: Annotation[Any],
    columns: Columns | None,
    layout: Layout,
    known: Collection[str],
    tally: Tally,
) -> list[Document]:
    """Those of one file that somebody labelled. `known` are the labels of the task that is to be scored on them."""
    column = ((columns and columns.label_name) or "").lower()
    kept = []
    for document in annotation.without_unknown(_accepted(documents, tally), column, layout, known, tally):
        if annotation.of(document) is None:
            tally.add("examples with no label, left out", document.place)
        else:
            kept.append(document)
    unchecked = _unchecked(kept, annotation, layout.doubtful) if column in _PREDICTED_COLUMNS else []
    if unchecked and len(unchecked) == len(kept):
        inputs = [key for key in kept[0].fields if key.removeprefix("input_") in _PREDICTED_COLUMNS - {key}]
        raise ElmoError(
            f"{kept[0].place.file} holds elmo's predictions, and none has been corrected, so they are not the truth. "
            + (f"For the labels that came with the texts, add --label {inputs[0]}. " if inputs else "")
            + "If you have checked them and all are right, add --doubtful keep."
        )
    what = "predictions after the last corrected one, left out as unchecked (--doubtful keep takes them)"
    tally.add(what, *(document.place for document in unchecked))
    left_out = set(map(id, unchecked))
    return [document for document in kept if id(document) not in left_out]


def is_untouched(document: Document, annotation: Annotation[Any]) -> bool:
    """Whether it looks as an export shows a text that nobody has opened, though it may truly have nothing to label."""
    return annotation.may_be_empty and not (document.fields.get(REVIEWED) or decisions_of(document, annotation))


def finished(documents: list[Document], annotation: Annotation[Any], doubtful: str, tally: Tally) -> list[Document]:
    """Refuses a half-finished project, in which the texts that nobody opened would be learned as having nothing."""
    flags = [doubtful != "keep" and is_untouched(document, annotation) for document in documents]
    empty, others = ([d for d, flag in zip(documents, flags, strict=True) if flag == side] for side in (True, False))
    if not (empty and others):
        return documents
    if doubtful == "skip":
        tally.add("texts with nothing labelled, left out", *(document.place for document in empty))
        return others
    readings = "they were read, and have nothing to label", "nobody has labelled them yet"
    if run := _unlikely_run(flags):
        found = (
            f"from here, {len(run):,} texts in a row have nothing labelled, unlike the {len(flags) - len(run):,} others"
        )
        raise _two_readings(documents[run[0]], found, *readings)
    if signs := annotation.signs_of_neglect(others, empty):
        raise _two_readings(*signs, *readings)
    return documents
