"""Extractive question answering: the span of a passage that answers a question, or that there is none."""

import bisect
import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.errors import ElmoError
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Dataset, Example, Reading, Record, Split, Text, id_of, text_of, value_of
from elmo_cli.tasks.kind import Head, Kind, Schema
from elmo_cli.tasks.layers import NEVER, BiLSTM, Dense, Pass, grid, lengths_of, pool, ranges, starts_of
from elmo_cli.tasks.matching import MATCHES, Attention, two_texts, word_codes
from elmo_cli.tasks.settings import Settings
from elmo_cli.text.columns import as_text, is_words
from elmo_cli.text.records import read_records
from elmo_cli.text.source import Source
from elmo_cli.text.tables import read_table

_TOGETHER = 5  # questions that share one reading of their passage
_WINDOWS = (2, 5, 12)  # words on each side, over which matches with the question are summed
_CLUES = MATCHES + 4 + 2 * len(_WINDOWS)
_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Answers(NamedTuple):
    """Those that people gave to one question; none if it has no answer."""

    texts: list[str]
    spans: list[tuple[int, int]]  # the first and last words of those that the passage holds


class Answer(NamedTuple):
    first: int
    past: int  # equal to `first` for no answer
    confidence: float


def _given(source: Source, place: str, record: Record) -> list[tuple[str, Any]] | None:
    """Each answer's text and start, from SQuAD's list or from the two lists of the Hugging Face layout."""
    answers = value_of(record, ["answers"])
    if record.get("is_impossible") is True:
        return []
    if isinstance(answers, dict) and is_words(texts := answers.get("text", "")):
        starts = answers.get("answer_start") or [None] * len(texts)
        if isinstance(starts, list) and len(starts) == len(texts):
            return list(zip(texts, starts, strict=True))
    if isinstance(answers, list) and all(isinstance(a, dict) and isinstance(a.get("text"), str) for a in answers):
        return [(answer["text"], answer.get("answer_start")) for answer in answers]
    if answers is None and (alone := value_of(record, ["answer"])) is not None:  # as a spreadsheet has it
        start = as_text(value_of(record, ["answer_start"]))
        return [(as_text(alone), int(start) if re.fullmatch("[0-9]{1,9}", start) else None)]
    if answers is not None:
        raise source.error(place, '"answers" must be as in {"text": ["Paris"], "answer_start": [17]}. Mend it.')
    return None


def _located(passage: Text, given: list[tuple[str, Any]], faults: dict[str, list[str]], place: str) -> Answers:
    starts, ends = zip(*passage.offsets(), strict=True) if passage.words else ((), ())
    given, spans = [(text, start) for text, start in given if text.strip()], []
    for text, start in given:
        if type(start) is not int or start < 0 or not passage.string.startswith(text, start):
            found = [match.start() for match in re.finditer(re.escape(text), passage.string)]
            if start is not None or len(found) != 1:
                faults["moved" if found else "absent"].append(place)
            if not found:
                continue
            start = found[int(np.abs(np.array(found) - (start if type(start) is int else 0)).argmin())]
        spans.append((bisect.bisect_right(ends, start), bisect.bisect_left(starts, start + len(text)) - 1))
    return Answers([text for text, _ in given], sorted(set(spans)))


def _records(source: Source) -> Iterator[tuple[str, Record]]:
    if source.format == "json":
        return read_records(source)
    source.format = "csv"
    table = read_table(source, ("question", "context", "passage"))
    names = table.names or ["question", "context"]
    if len(names) != table.width:
        raise source.error(table.places[0], "a question and a passage are needed, with a tab between. Or give JSON.")
    return ((place, dict(zip(names, row, strict=True))) for place, row in table.every())


def read(source: Source, reading: Reading) -> Dataset:
    return Dataset(_examples(source, reading))


def _examples(source: Source, reading: Reading) -> Iterator[Example]:
    """An example is a passage and a few of its questions. `kept` has what each of them carries to the output."""
    last: Example | None = None
    faults: dict[str, list[str]] = {"moved": [], "absent": []}
    for place, record in _records(source):
        question, context = value_of(record, ["question"]), value_of(record, ["context", "passage"])
        if not (isinstance(question, str) and isinstance(context, str)):
            raise source.error(
                place, f'a "question" and a "context" are needed, and the keys are: {", ".join(record)}.'
            )
        passage = last.texts[0] if last and last.texts[0].string == context else text_of(context, reading.split)
        asked = text_of(question, reading.split)
        given = _given(source, place, record) if reading.labelled else None
        alike = last and asked.words and not last.is_blank and (last.gold is None) == (given is None)
        if not (last and alike and last.texts[0] is passage and len(last.texts) <= _TOGETHER):
            if last:
                yield last
            title = str(value_of(record, ["title"]) or hash(context))
            last = Example(place, [passage], None if given is None else [], title, {"each": []})
        last.texts.append(asked)
        last.kept["each"].append(id_of(record))
        if given is not None:
            last.gold.append(_located(passage, given, faults, place))
    if last:
        yield last
    source.tally(
        faults["moved"], "answers that are not at their answer_start, taken from the nearest place that has them"
    )
    source.tally(faults["absent"], "answers that are not in their passage, scored but not learned from")


def example(value: Any, split: Split) -> Example:
    if isinstance(value, Mapping):
        value = [value_of(dict(value), names) for names in (["question"], ["context", "passage"])]
    return Example("", two_texts(value, split, "a question and a passage")[::-1], kept={"each": [{}]})


def schema(examples: Sequence[Example], name: str) -> Schema:
    """Answers may be as long as all but one in a hundred of the training file's."""
    answers = [answers for example in examples for answers in example.gold]
    lengths = [last - first + 1 for own in answers for first, last in own.spans]
    if not lengths:
        raise ElmoError(f"{name} has no answer that is in its passage, so there is nothing to learn. Check the file.")
    return {"longest": max(int(np.percentile(lengths, 99)), 15), "may_abstain": any(not own.texts for own in answers)}


def _clues(passage: Text, codes: np.ndarray, matches: np.ndarray) -> np.ndarray:
    """(questions, words, _CLUES) from `matches` (questions, words, MATCHES): how each word and its surroundings match.

    A word that the passage has once says more than one that it repeats.
    """
    _, kinds, counts = np.unique(codes[:, -1], return_inverse=True, return_counts=True)
    rarity, length = 1 / counts[kinds], len(kinds)
    weight = matches[:, :, -1] * rarity * np.array([word[:1].isalnum() for word in passage.words])
    weight /= weight.sum(1, keepdims=True) + 1
    sums, places = np.pad(weight.cumsum(1), ((0, 0), (1, 0))), np.arange(length)
    sentences = np.array(passage.sentence_lengths())
    overlap = np.repeat(np.add.reduceat(weight, starts_of(sentences), 1), sentences, 1)
    before = (sums[:, places] - sums[:, np.maximum(places - reach, 0)] for reach in _WINDOWS)
    after = (sums[:, np.minimum(places + 1 + reach, length)] - sums[:, places + 1] for reach in _WINDOWS)
    best = overlap / (overlap.max(1, keepdims=True) + 1e-6)
    clues = [np.broadcast_to(rarity, weight.shape), best, *(3 * clue for clue in (weight, overlap, *before, *after))]
    return np.concatenate([matches, np.stack(clues, 2)], 2).astype(np.float32)


class Reader(Head):
    """Passage words attend to the question, as in BiDAF (Seo et al. 2017), and carry exact-match features, as in
    DrQA (Chen et al. 2017). A BiLSTM reads the whole passage again, and points at the answer's two ends.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._longest, self.context = int(schema["longest"]), BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.attention, self.focus, self.gist = Attention(width), nn.Linear(width, 1), nn.Linear(2 * width, width)
        self.merger, self.clues = Dense(4 * width, width), nn.Linear(_CLUES, width)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.pointers = nn.Linear(width, 2 * self.reader.width)
        self.abstainer = nn.Linear(self.reader.width, 2) if schema["may_abstain"] else None

    def _log_chances(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, np.ndarray]:
        """(questions, 2, 1 + words): of no answer and then of each word, as the start and as the end."""
        texts, counts = [text for e in examples for text in e.texts], np.array([len(e.texts) - 1 for e in examples])
        lengths, codes = lengths_of(texts), word_codes(texts)
        h, starts, firsts = self.context(x, lengths, run), starts_of(lengths), starts_of(counts + 1)
        passages, questions = ((starts[n], lengths[n]) for n in (np.repeat(firsts, counts), ranges(firsts + 1, counts)))

        rows, real = grid(*questions)
        asked = run.rows(h, rows)
        focus = self.focus(asked).masked_fill(run.tensor(~real).unsqueeze(2), NEVER).softmax(1)
        gist = self.gist(torch.cat([(focus * asked).sum(1), asked[:, 0]], 1))

        found, matches = self.attention(h, codes, passages, questions, run)
        clues = [
            _clues(texts[n], codes[starts[n] :][: lengths[n]], own.reshape(-1, lengths[n], MATCHES)).reshape(-1, _CLUES)
            for n, own in zip(firsts, np.split(matches, np.cumsum(counts * lengths[firsts])[:-1]), strict=True)
        ]
        words, sizes = run.rows(h, ranges(*passages)), passages[1]
        whole = run.rows(gist, np.repeat(np.arange(len(sizes)), sizes))
        merged = self.merger(torch.cat([words, whole, words * found, words * whole], 1), run)
        read = self.reader((merged + self.clues(run.tensor(np.concatenate(clues)))).relu(), sizes, run)

        rows, real = grid(starts_of(sizes), sizes)
        scores = self.pointers(gist).view(len(sizes), 2, -1) @ run.rows(read, rows).mT
        none = self.abstainer(pool(read, sizes, "max")) if self.abstainer else scores.new_full((len(sizes), 2), NEVER)
        scores = scores.masked_fill(run.tensor(~real).unsqueeze(1), NEVER)
        return torch.cat([none.unsqueeze(2), scores], 2).log_softmax(2), sizes

    def loss(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, int]:
        """Any of a question's answers will do."""
        logs, _ = self._log_chances(x, examples, run)
        golds = [answers.spans if answers.texts else [(-1, -1)] for example in examples for answers in example.gold]
        counts = np.array([len(spans) for spans in golds])
        if not counts.any():
            return 0 * logs[:, :, 1].sum(), 0
        ends = np.array([span for spans in golds for span in spans]) + 1
        places = (2 * np.repeat(np.arange(len(golds)), counts)[:, None] + [0, 1]) * logs.shape[2] + ends
        rows, real = grid(starts_of(counts)[counts > 0], counts[counts > 0])
        each = run.rows(logs.flatten(), places[rows]).sum(2).masked_fill(run.tensor(~real), NEVER)
        return -each.logsumexp(1).sum(), len(each)

    def predict(self, x: Tensor, examples: Sequence[Example], run: Pass) -> list[list[Answer]]:
        logs, sizes = self._log_chances(x, examples, run)
        answers = (self._best(own[:, : size + 1]) for own, size in zip(logs.cpu().numpy(), sizes, strict=True))
        return [[next(answers) for _ in example.texts[1:]] for example in examples]

    def _best(self, logs: np.ndarray) -> Answer:
        longest = min(self._longest, logs.shape[1] - 1)
        ends = np.lib.stride_tricks.sliding_window_view(
            np.pad(logs[1, 1:], (0, longest - 1), constant_values=NEVER), longest
        )
        spans = logs[0, 1:, None] + ends
        first, more = divmod(int(spans.argmax()), longest)
        if (none := logs[:, 0].sum()) > spans[first, more]:
            return Answer(0, 0, float(np.exp(none)))
        return Answer(first, first + more + 1, float(np.exp(spans[first, more])))


def _normal_words(text: str) -> list[str]:
    """By SQuAD's rules: no case, no ASCII punctuation and no English articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()


def agreement(answer: str, golds: Sequence[str]) -> tuple[float, float]:
    """Exact match and F1 with the best of `golds`, of which an unanswerable question has none."""
    own, others = _normal_words(answer), [words for gold in golds if (words := _normal_words(gold))] or [[]]

    def f1(other: list[str]) -> float:
        shared = (Counter(own) & Counter(other)).total()
        return 2 * shared / (len(own) + len(other)) if own and other else float(own == other)

    return 100.0 * (own in others), 100 * max(map(f1, others))


def records(example: Example, answers: list[Answer] | None, _schema: Schema) -> list[Record]:
    """In the Hugging Face layout, with the answer also by itself."""
    (passage, *questions), offsets, shown = example.texts, example.texts[0].offsets(), []
    for number, question in enumerate(questions):
        first, past, confidence = answers[number] if answers else Answer(0, 0, 0.0)
        start, end = (offsets[first][0], offsets[past - 1][1]) if past > first else (None, None)
        text = "" if start is None else passage.string[start:end]
        record = example.kept["each"][number] | {"question": question.string, "context": passage.string, "answer": text}
        record |= {"start": start, "end": end, "confidence": round(confidence, 4)}
        shown.append(record | {"answers": {"text": [text] if text else [], "answer_start": [start] if text else []}})
    return shown


def score(examples: Sequence[Example], predictions: Sequence[list[Answer] | None], schema: Schema) -> metrics.Score:
    each = [
        agreement(record["answer"], gold.texts)
        for example, answers in zip(examples, predictions, strict=True)
        for record, gold in zip(records(example, answers, schema), example.gold, strict=True)
    ]
    exact, f1 = np.mean(each, 0).tolist()
    return metrics.Score("f1", f1, {"exact_match": exact, "f1": f1, "questions": len(each)}, {})


KIND = Kind(
    "qa",
    Settings(hidden=48, depth=3, projection=96, word_size=32, character_size=24, dropout=0.25, batch_size=6, epochs=9),
    read,
    example,
    lambda _example, _schema: (),
    schema,
    Reader,
    score,
    records,
    {},
    texts=2,
)
