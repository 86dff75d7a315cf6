"""The answers to a question, which are parts of a passage. The passage is the document, and the question its second."""

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from elmo_cli.documents.annotations.base import Annotation, Outcome, Reader, Scale, Wanted, rounded
from elmo_cli.documents.annotations.marks import edited_copy, has_mark, is_corrected
from elmo_cli.documents.cells import as_label, as_text, structured, value_in
from elmo_cli.documents.document import Document, Place, Record, Tally, Value
from elmo_cli.documents.tables.table import Table

_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Answer(NamedTuple):
    text: str
    start: int | None = None  # in code points of the passage


class _Answer(msgspec.Struct):
    text: str
    answer_start: int | float | str | None = None


class _AnswerLists(msgspec.Struct):
    """The Hugging Face layout."""

    text: list[str]
    answer_start: list[int | float | str | None] | None = None


def _offset(cell: Value) -> int | None:
    """From 17, "17" or 17.0. Without one, the answer is searched for in its passage."""
    match = re.fullmatch(r"([0-9]{1,9})(\.0*)?", as_label(cell))
    return int(match[1]) if match else None


def _answers_in(place: Place, record: Record) -> list[Answer] | None:
    """From SQuAD's list, from the two lists of the Hugging Face layout, or from one answer as a spreadsheet has it."""
    listed, alone = structured(value_in(record, "answers")), value_in(record, "answer")
    if record.get("is_impossible") is True:
        return []
    if listed is None:
        return None if alone is None else [Answer(as_text(alone).strip(), _offset(value_in(record, "answer_start")))]
    try:
        given = msgspec.convert(listed, list[_Answer] | _AnswerLists)
        if isinstance(given, _AnswerLists):
            starts = given.answer_start or [None] * len(given.text)
            given = [_Answer(*pair) for pair in zip(given.text, starts, strict=True)]
    except (msgspec.ValidationError, ValueError):
        raise place.error('"answers" must be as in {"text": ["Paris"], "answer_start": [17]}. Mend it.') from None
    return [Answer(a.text, _offset(a.answer_start)) for a in given]


def normal_words(text: str) -> list[str]:
    """By SQuAD's rules: no case, no ASCII punctuation and no English articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()


class _Answers(Annotation[Sequence[Answer]]):
    has_offsets = True
    may_be_empty = True
    comes_in_bursts = True
    groups_are_texts = False
    pair_keys = ("question", "context")
    header_names = ()

    def paired(self, first: Document, second: Document) -> Document:
        return replace(second, second=first)

    def _read(self, document: Document, record: Record, _tally: Tally) -> Document:
        """A prediction has its answer twice. Where the two differ, its mark tells which of them a person changed."""
        answers = _answers_in(document.place, record)
        document = self.put(document, answers, group=as_text(value_in(record, "title")) or document.text)
        if record.get("is_impossible") is True:
            document = document.reviewed()
        if answers is None or not {"confidence", "answer", "answers"} <= record.keys():
            return document
        listed = [as_label(answer.text) for answer in answers] or [""]
        if as_label(record["answer"]) in listed or is_corrected(document, self):
            return document
        if not has_mark(document):
            raise edited_copy(document, "answer", "answers")
        text = as_text(record["answer"]).strip()
        return self.put(document, [Answer(text)] if text else [])

    def reader(self, table: Table, wanted: Wanted) -> Reader:
        sample = table.sample
        is_named = sample.named(["question"]) and sample.named(["context", "passage"])
        if sample.names and not (is_named or table.source.layout.text or wanted.training_columns):
            raise sample.unclear('the "question" or the "context"', "--text-column, twice")
        return Reader(self.text_columns(table, wanted), self._read if wanted.labelled else None)

    def record(self, document: Document) -> Record:
        """In the Hugging Face layout, with the answer also by itself."""
        answers = self.of(document) or []
        text, start = answers[0] if answers else Answer("")
        return {
            "question": document.second.text if document.second else "",
            "context": document.text,
            "answer": text,
            "start": start,
            "end": None if start is None else start + len(text),
            "confidence": rounded(document.confidences[0]),
            "answers": {"text": [a.text for a in answers], "answer_start": [a.start for a in answers]},
        }

    def decisions(self, document: Document) -> Iterable[object]:
        return [answer.text for answer in self.of(document) or () if answer.text]

    def united(self, values: Sequence[Sequence[Answer]], is_one_a_row: bool) -> list[Answer]:
        """A question may have several right answers."""
        return list(dict.fromkeys(answer for value in values for answer in value))

    def outcomes(self, gold: Document, found: Document) -> Iterator[Outcome]:
        """Right if it is one of the true answers, by SQuAD's exact match."""
        text, start = (self.of(found) or [Answer("")])[0]
        true = [answer.text for answer in self.of(gold) or ()]
        is_right = normal_words(text) in (list(filter(None, map(normal_words, true))) or [[]])
        bounds = None if start is None else (start, start + len(text))
        yield Outcome(text if is_right else next(iter(true), ""), text, found.confidences[0], bounds)

    def calibrated(self, document: Document, scale: Scale) -> Document:
        return super().calibrated(document, scale) if document.words else document


ANSWERS = _Answers("answers", "answers")
