"""Each annotation as it stands in a row of JSON or of a table: reading it, and writing a prediction."""

import ast
import json
import re
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.brackets import VERB
from elmo_cli.documents.document import PREDICTED, Answer, Clusters, Document, Frame, Place, Record, Span, Value
from elmo_cli.documents.table import as_label, as_text, as_value, key_in, plain_name, value_in
from elmo_cli.documents.tags import UNKNOWN, spans_of
from elmo_cli.documents.trees import EMPTY, Tree, Word
from elmo_cli.errors import counted

OF_WHOLE_TEXTS = (LABEL, LABELS, VALUE)  # the annotations that have no offsets

_INPUT_KEYS = ("text", "text_a", "text_b", "question", "context", "words", "sentences", "word")  # of a prediction
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++"""


def structured(cell: Value) -> Value:
    """A cell that holds a list or an object, as JSON, Python or NumPy prints it. Any other is only trimmed."""
    if not isinstance(cell, str) or (cell := cell.strip())[:1] + cell[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return as_value(json.loads(cell))
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if re.fullmatch(rf"\[(\s*+({_ITEM})\s*+,?+)*+\s*\]", cell):  # NumPy prints no commas
            return [ast.literal_eval(item) for item in re.findall(_ITEM, cell)]
        return as_value(ast.literal_eval(cell))
    return cell


class _Span(msgspec.Struct):
    start_word: int
    end_word: int
    label: str | int = VERB

    def span(self) -> Span:
        return Span(self.start_word, self.end_word, as_label(self.label))


class _Frame(msgspec.Struct):
    predicate: _Span
    arguments: list[_Span]


class _Answer(msgspec.Struct):
    text: str
    answer_start: int | float | str | None = None


class _Answers(msgspec.Struct):
    """The Hugging Face layout."""

    text: list[str]
    answer_start: list[int | float | str | None] | None = None


def _excerpt(document: Document, offsets: Sequence[tuple[int, int]], first: int, past: int) -> Record:
    start, end = offsets[first][0], offsets[past - 1][1]
    return {"text": document.text[start:end], "start": start, "end": end, "start_word": first, "end_word": past}


def _disagrees(shown: Value, document: Document, spans: Sequence[Span]) -> bool:
    """Whether the readable copy of `spans`, which a prediction has beside them, was edited."""
    if not isinstance(shown, list) or not all(isinstance(item, dict) for item in shown):
        return False
    offsets = document.offsets()
    expected = [_excerpt(document, offsets, start, end) | {"label": label} for start, end, label in spans]
    return len(shown) != len(spans) or any(
        item.get(key, value) != value
        for item, other in zip(shown, expected, strict=True)
        for key, value in other.items()
    )


def read_tags(document: Document, record: Record, key: str) -> list[str]:
    cells = structured(record.get(key))
    if isinstance(cells, str):  # with spaces or commas between the tags, or with a character for each
        readings = (re.split(r"(?<=\S), ", cells), cells.split(), cells.split(","), [] if " " in cells else list(cells))
        cells = next((tags for tags in readings if len(tags) == len(document.words) and all(tags)), None)
    if isinstance(cells, list) and any(isinstance(item, list | dict) for item in cells):
        raise document.place.error(
            f'"{key}" holds spans by their offsets, and a tagger needs a tag for each word. Give --task spans.'
        )
    if not isinstance(cells, list) or len(cells) != len(document.words):
        raise document.place.error(
            f'"{key}" must be a list of {counted(len(document.words), "tag")}, one for each word.'
        )
    return [UNKNOWN if cell in (None, -100) else as_label(cell) for cell in cells]  # -100 is PyTorch's ignore_index


def read_frames(document: Document, record: Record) -> list[Frame] | None:
    if not (key := key_in(record, "frames")):
        return None
    try:
        given = msgspec.convert(structured(record[key]), list[_Frame])
        frames = [Frame(f.predicate.span()._replace(label=VERB), sorted(a.span() for a in f.arguments)) for f in given]
        for spans in (sorted([frame.predicate, *frame.arguments]) for frame in frames):
            edges = [0, *(edge for span in spans for edge in span[:2]), len(document.words)]
            if edges != sorted(edges) or any(start == end for start, end, _ in spans):
                raise ValueError("spans must lie apart, and within the sentence")
    except (msgspec.ValidationError, ValueError) as error:
        raise document.place.error(f'"frames" must be as elmo predict writes them ({error}). Mend it.') from None
    return frames


def read_clusters(document: Document, record: Record) -> Clusters | None:
    """A mention is its first and its last word, counted from 0 over the whole document."""
    if not (key := key_in(record, "clusters")):
        return None
    try:
        given = msgspec.convert(structured(record[key]), list[list[tuple[int, int]]])
        if not all(0 <= first <= last < len(document.words) for cluster in given for first, last in cluster):
            raise ValueError
    except (msgspec.ValidationError, ValueError):
        problem = f'"clusters" must be lists of [first word, last word], from 0 to {len(document.words) - 1}. Mend it.'
        raise document.place.error(problem) from None
    return [[(first, last + 1) for first, last in cluster] for cluster in given]


def _offset(cell: Value) -> int | None:
    """From 17, "17" or 17.0. Without one, the answer is searched for in its passage."""
    match = re.fullmatch(r"([0-9]{1,9})(\.0*)?", as_label(cell))
    return int(match[1]) if match else None


def read_answers(place: Place, record: Record) -> list[Answer] | None:
    """From SQuAD's list, from the two lists of the Hugging Face layout, or from one answer as a spreadsheet has it."""
    listed, alone = structured(value_in(record, "answers")), value_in(record, "answer")
    if record.get("is_impossible") is True:
        return []
    if listed is None:
        return None if alone is None else [Answer(as_text(alone).strip(), _offset(value_in(record, "answer_start")))]
    try:
        given = msgspec.convert(listed, list[_Answer] | _Answers)
        if isinstance(given, _Answers):
            starts = given.answer_start or [None] * len(given.text)
            given = [_Answer(*pair) for pair in zip(given.text, starts, strict=True)]
    except (msgspec.ValidationError, ValueError):
        raise place.error('"answers" must be as in {"text": ["Paris"], "answer_start": [17]}. Mend it.') from None
    return [Answer(a.text, _offset(a.answer_start)) for a in given]


def stale_copy(document: Document, record: Record) -> tuple[str, str] | None:
    """A prediction has its annotation twice. If the two now differ: the key that is only shown, and the one read."""
    if document.tags is not None and "confidences" in record:
        differs = _disagrees(structured(record.get("spans")), document, spans_of(document.tags, "IO"))
        return ("spans", "tags") if differs else None
    if document.answers is not None and {"confidence", "answer", "answers"} <= record.keys():
        differs = as_label(record["answer"]) not in ([as_label(answer.text) for answer in document.answers] or [""])
        return ("answer", "answers") if differs else None
    shown, clusters = structured(record.get("mentions")), document.clusters
    if clusters is not None and isinstance(shown, list) and all(isinstance(mentions, list) for mentions in shown):
        spans = [Span(*mention, "") for cluster in clusters for mention in cluster]
        mentions = [mention for cluster in shown for mention in cluster]
        if list(map(len, shown)) != list(map(len, clusters)) or _disagrees(mentions, document, spans):
            return "mentions", "clusters"
    return None


def _rounded(probability: float) -> float:
    return round(float(probability), 4)


def _texts(document: Document) -> Record:
    return {"text_a": document.text, "text_b": document.second.text} if document.second else {"text": document.text}


def _probabilities(document: Document) -> dict[str, float]:
    return {label: _rounded(probability) for label, probability in document.probabilities.items()}


def _label(document: Document) -> Record:
    shown = _probabilities(document)
    sure = shown.get(document.label or "")
    return {**_texts(document), "label": document.label, "confidence": sure, "probabilities": shown}


def _labels(document: Document) -> Record:
    return {**_texts(document), "labels": list(document.labels or ()), "probabilities": _probabilities(document)}


def _value(document: Document) -> Record:
    return {**_texts(document), "value": None if document.value is None else float(f"{document.value:.7g}")}


def _ranges(document: Document) -> Record:
    spans: list[Record] = [
        {"start": start, "end": end, "label": label, "text": document.text[start:end], "confidence": _rounded(sure)}
        for start, end, label, sure in document.ranges or ()
    ]
    return {"text": document.text, "spans": spans}


def _spans(document: Document, offsets: Sequence[tuple[int, int]], spans: Mapping[Span, float]) -> list[Record]:
    return [
        {"label": label, **_excerpt(document, offsets, start, end), "confidence": _rounded(confidence)}
        for (start, end, label), confidence in spans.items()
    ]


def _tags(document: Document) -> Record:
    offsets = document.offsets()
    record: Record = {"text": document.text, "words": list(document.words), "tags": list(document.tags or ())}
    record |= {"confidences": list(map(_rounded, document.confidences)), "offsets": [list(pair) for pair in offsets]}
    return record if document.spans is None else {**record, "spans": _spans(document, offsets, document.spans)}


def _frames(document: Document) -> Record:
    offsets = document.offsets()
    frames: list[Record] = [
        {
            "predicate": _excerpt(document, offsets, frame.predicate.start, frame.predicate.end),
            "arguments": _spans(document, offsets, dict(zip(frame.arguments, frame.confidences, strict=True))),
        }
        for frame in document.frames or ()
    ]
    return {"text": document.text, "words": list(document.words), "frames": frames}


def _answers(document: Document) -> Record:
    """In the Hugging Face layout, with the answer also by itself."""
    answers = document.answers or []
    text, start = answers[0] if answers else Answer("")
    record: Record = {"question": (document.second or Document("")).text, "context": document.text, "answer": text}
    record |= {"start": start, "end": None if start is None else start + len(text)}
    listed: Record = {"text": [answer.text for answer in answers], "answer_start": [answer.start for answer in answers]}
    return {**record, "confidence": _rounded(document.confidences[0]), "answers": listed}


def _clusters(document: Document) -> Record:
    offsets, clusters, name = document.offsets(), document.clusters or [], value_in(document.fields, "doc_key", "id")
    bounds = pairwise(accumulate(document.sentence_lengths(), initial=0))
    return {
        **({} if name is None else {"doc_key": as_value(name)}),
        "text": document.text,
        "sentences": [list(document.words[start:end]) for start, end in bounds],
        "clusters": [[[start, end - 1] for start, end in cluster] for cluster in clusters],
        "mentions": [[_excerpt(document, offsets, *mention) for mention in cluster] for cluster in clusters],
    }


def _sentence(text: str, tree: Tree) -> Record:
    """A word has its token's offsets, and null for an empty column."""
    words: list[Record] = []
    for token, own in tree.by_token():
        for word in own:
            cells = {
                key: None if cell == EMPTY else cell for key, cell in zip(Word._fields[1:7], word[1:], strict=False)
            }
            sure = {"confidence": _rounded(tree.confidences[len(words)])} if tree.confidences else {}
            words.append(
                {"id": len(words) + 1, "form": word.form, **cells, "start": token.start, "end": token.end, **sure}
            )
    start, end = tree.tokens[0].start, tree.tokens[-1].end
    return {"text": text[start:end], "start": start, "end": end, "words": words}


def _trees(document: Document) -> Record:
    return {"text": document.text, "sentences": [_sentence(document.text, tree) for tree in document.trees or ()]}


_WRITERS = {
    LABEL: _label,
    TAGS: _tags,
    FRAMES: _frames,
    ANSWERS: _answers,
    CLUSTERS: _clusters,
    TREES: _trees,
    RANGES: _ranges,
    LABELS: _labels,
    VALUE: _value,
}


def with_fields(record: Record, fields: Mapping[str, Value], shared: Container[str] = ()) -> Record:
    """The input's columns in their order, and then the record's.

    One whose name is taken, such as `label`, becomes `input_label`. The `shared` ones stand for the record's own.
    """
    taken, merged = {*map(plain_name, record)}, Record()
    for name, value in fields.items():
        key = name
        while name not in shared and (plain_name(key) in taken or (key != name and (key in fields or key in merged))):
            key = f"input_{key}"
        merged[key] = as_value(value)
    mark = {PREDICTED: merged.pop(PREDICTED)} if PREDICTED in merged else {}
    return merged | {key: value for key, value in record.items() if key not in merged} | mark


def with_row(record: Record, row: Record, fields: Mapping[str, Value], has_offsets: bool) -> Record:
    """A prediction beside its input's row. The column that it was made from is not repeated under the same name."""
    inputs, shared = {plain_name(key): key for key in record if key in _INPUT_KEYS}, {"doc_key"}
    for name, cell in row.items():
        if key := inputs.get(plain_name(name)):
            value = record[key]
            if name not in fields and (as_text(cell) == value or structured(cell) == value):
                shared.add(name)
            elif not has_offsets:  # so nothing needs the text as the task read it
                shared.add(name)
                record = {other: item for other, item in record.items() if other != key}
    return with_fields(record, {**row, **fields}, shared)


def prediction_of(document: Document, annotation: Annotation[Any]) -> Record:
    return _WRITERS[annotation](document)


def record_of(document: Document, annotation: Annotation[Any]) -> Record:
    """A prediction as `elmo predict` writes it in JSON."""
    record = prediction_of(document, annotation)
    by_word = {f"word_{key}" if key in document.fields else key: v for key, v in (document.word_fields or {}).items()}
    row = document.rows[0] if document.rows and document.word_fields is None else {}
    merged = with_row(record, row, {**document.fields, **by_word}, annotation not in OF_WHOLE_TEXTS)
    return merged if annotation in OF_WHOLE_TEXTS else merged | record  # words are a list, even if their cell was text
