"""Which of a file's annotations are the truth: not those that nobody made, nor predictions that nobody checked."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.document import PREDICTED, REVIEWED, Document, Tally
from elmo_cli.documents.marks import decisions_of, has_mark, mark_of
from elmo_cli.documents.ranges import ranges_of
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tags import NOT_KNOWN, UNKNOWN, are_span_tags
from elmo_cli.errors import ElmoError, counted

_SYMBOLS = {"-", "--", "_", "?"}
_PLACEHOLDERS = {"#n/a", "n/a", "null", "nan", "<na>", "#ref!", "#value!", "unlabeled", "unlabelled"}
_PREDICTED_COLUMNS = {"", "label", "labels", "value", "spans", "entities", "tags", "tag", "upos", "xpos", "ner"}
_PREDICTED_COLUMNS |= {"namedentity value"}  # in WebAnno's format
_MAY_BE_EMPTY = (RANGES, LABELS, TAGS, FRAMES, CLUSTERS)
_LEAST_DOUBTED = 10  # texts; fewer are never taken for unfinished work
_CHANCE = 1e-4  # a run that is less likely than this is no accident
# How often empty texts may hold a known name, as a share of how often the others do. Finished corpora stay under 0.1.
_MOST_SLIPS = 0.2
_WORD = re.compile(r"\w+")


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
            kept.append(replace(document, fields={**document.fields, REVIEWED: True}) if answer else document)
    return kept


def _placeholders(documents: list[Document], known: Collection[str], doubtful: str) -> set[str]:
    """The labels that stand for "no label". None do if under two classes would remain."""
    places = {label: d.place for d in reversed(documents) for label in d.labels or filter(None, [d.label])}
    classes = {*known, *places} - _SYMBOLS
    names = _PLACEHOLDERS if any(not any(map(str.isalnum, label)) for label in classes) else _PLACEHOLDERS | _SYMBOLS
    found = {label for label in places if label.casefold() in names | {"na"} and label not in known}
    if doubtful == "keep" or (not known and len(places) - len(found) < 2):
        return set()
    for label in (label for label in found if label.casefold() == "na" and doubtful == "auto" and not known):
        raise places[label].error(
            f"the label {label!r} could be a class, or mean that the text has none. Add --doubtful keep to learn it, "
            "or --doubtful skip to leave those texts out."
        )
    return found


def _with_unknown_words(documents: list[Document], column: str, layout: Layout, tally: Tally) -> Iterator[Document]:
    """spaCy writes - among span tags, and CoNLL-U has _, for a tag that is not known."""
    tags = {tag for document in documents for tag in document.tags or ()}
    unknown = NOT_KNOWN if layout.tags != "plain" and are_span_tags(tags) else {UNKNOWN}
    unknown |= {"_"} if column in ("upos", "xpos", "deprel") else set()
    for document in documents:
        if any(span.label in NOT_KNOWN for span in document.ranges or ()):
            document = replace(document, ranges=None)
        elif not unknown.isdisjoint(document.tags or ()):
            known = [UNKNOWN if tag in unknown else tag for tag in document.tags or ()]
            if set(known) != {UNKNOWN}:
                tally.add("words whose tag is not known, passed over", *[document.place] * known.count(UNKNOWN))
            document = replace(document, tags=known if set(known) != {UNKNOWN} else None)
        yield document


def _unlikely_run(flags: Sequence[bool]) -> range:
    """The longest run of True, if it is a tenth of all or 300, and chance does not explain it."""
    longest, start = range(0), 0
    for flag, run in groupby(flags):
        found = range(start, start := start + len(list(run)))
        longest = max(longest, found, key=len) if flag else longest
    elsewhere = (sum(flags) - len(longest) + 1) / (len(flags) - len(longest) + 2)
    is_long = len(longest) >= max(_LEAST_DOUBTED, min(len(flags) / 10, 300))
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
    column = columns.names[columns.label].lower() if columns and columns.names and columns.label is not None else ""
    documents = list(_with_unknown_words(_accepted(documents, tally), column, layout, tally))
    absent, kept = _placeholders(documents, known, layout.doubtful), []
    for document in documents:
        if placeholders := sorted(absent.intersection(document.labels or [document.label])):
            tally.add(f'examples labelled {placeholders[0]!r}, read as "no label" and left out', document.place)
        elif annotation.of(document) is None:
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
    return annotation in _MAY_BE_EMPTY and not (document.fields.get(REVIEWED) or decisions_of(document, annotation))


def _with_missed_spans(labelled: list[Document], empty: list[Document]) -> list[Document]:
    """The empty texts with a word that is always in a span elsewhere, if there are too many for slips."""
    inside, anywhere = Counter[str](), Counter[str]()
    for document in labelled:
        inside.update(
            word for start, end, *_ in ranges_of(document) for word in _WORD.findall(document.text[start:end])
        )
        anywhere.update(_WORD.findall(document.text))
    names = {word for word, count in inside.items() if count >= max(anywhere[word], 2)}
    found, missed = ([d for d in side if not names.isdisjoint(_WORD.findall(d.text))] for side in (labelled, empty))
    is_common = len(missed) / len(empty) > _MOST_SLIPS * len(found) / len(labelled)
    return missed if is_common and len(missed) >= _LEAST_DOUBTED else []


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
    if annotation == LABELS and len(empty) > max(len(others), _LEAST_DOUBTED):
        raise _two_readings(empty[0], f"{len(empty):,} of {counted(len(flags), 'text')} have no label", *readings)
    if annotation in (RANGES, TAGS) and (missed := _with_missed_spans(others, empty)):
        found = f"{len(missed):,} texts like this one have nothing labelled, but hold words that are labelled elsewhere"
        raise _two_readings(missed[0], found, *readings)
    return documents
