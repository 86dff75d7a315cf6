"""Semantic roles: for each predicate of a sentence, the spans that are its arguments."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.errors import ElmoError
from elmo_cli.tasks import metrics
from elmo_cli.tasks.crf import best_paths
from elmo_cli.tasks.example import Dataset, Example, Reading, Record, Split, id_of, text_in, text_of
from elmo_cli.tasks.kind import MOST_SPAN_LABELS, Head, Kind, Schema, label_set
from elmo_cli.tasks.layers import BiLSTM, Dense, Pass, cut, lengths_of, random_weight, ranges, starts_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.spans import Span, legal_links, spans_of, tag_set, tags_of
from elmo_cli.text import columns, conll
from elmo_cli.text.records import read_records
from elmo_cli.text.source import Source

VERB = "V"

_BRACKETS = re.compile(r"((?:\([^*()]+)*)\*((?:[^*()]*\))*)")
_ROLE = re.compile(rf"\(({VERB}|A(RG)?(\d|M-\w+))\*")
_REACH = 16  # words from the predicate, past which distances are all alike
_POSITIONS = 30_000  # that prediction reads at once; a sentence is read once for each predicate


class Frame(NamedTuple):
    predicate: Span
    arguments: list[Span]
    confidences: Sequence[float] = ()


def _bracketed(source: Source, sentence: conll.Sentence, column: int) -> list[Span]:
    spans: list[Span] = []
    opened: tuple[int, str] | None = None
    for place, row in enumerate(sentence.rows):
        where, match = f"line {sentence.lines[place]}, column {column + 1}", _BRACKETS.fullmatch(row[column])
        if not match:
            raise source.error(where, f"{row[column][:20]!r} is not a bracket such as (ARG0*, * or *). Mend it.")
        for label in match[1].split("(")[1:]:
            if opened:
                raise source.error(where, f"({label} opens before the ({opened[1]} above it is closed. Close that one.")
            opened = place, label
        for _ in range(match[2].count(")")):
            if not opened:
                raise source.error(where, "this bracket closes, and none is open. Mend it.")
            spans.append(Span(opened[0], place + 1, opened[1]))
            opened = None
    if opened:
        where = f"line {sentence.lines[opened[0]]}, column {column + 1}"
        raise source.error(where, f"the bracket ({opened[1]} is never closed. Close it within the sentence.")
    return spans


def _frames_in_columns(source: Source, sentence: conll.Sentence, words: int, verbless: list[str]) -> list[Frame]:
    """The columns of roles start at the first with a verb or an argument. Those before it hold syntax and names."""
    cells = list(zip(*sentence.rows, strict=True))
    first = next((c for c in range(words + 1, len(cells)) if any(map(_ROLE.search, cells[c]))), len(cells))
    frames = []
    for column in (c for c in range(first, len(cells)) if any("*" in cell for cell in cells[c])):
        spans = _bracketed(source, sentence, column)
        if verb := next((span for span in spans if span.label == VERB), None):
            frames.append(Frame(verb, [span for span in spans if span.label != VERB]))
        else:
            verbless.append(f"line {sentence.lines[0]}, column {column + 1}")
    return frames


def _read_conll(source: Source) -> Iterator[Example]:
    (_, every, _, words), verbless = conll.read_sentences(source), list[str]()
    for sentence in every:
        width = Counter(map(len, sentence.rows)).most_common(1)[0][0]
        conll.check_rectangular(source, sentence, max(width, words + 1))
        text = text_of(conll.words_of(source, sentence, words))
        frames = _frames_in_columns(source, sentence, words, verbless)
        yield Example(f"line {sentence.lines[0]}", [text], frames, conll.document_of(sentence, words))
    source.tally(verbless, f"columns of roles with no ({VERB}*, left out")


def _frames_in_record(source: Source, place: str, record: Record, length: int) -> list[Frame]:
    def span(part: Record, label: str) -> Span:
        return Span(part["start_word"], part["end_word"], columns.as_label(label))

    try:
        frames = [
            Frame(span(f["predicate"], VERB), sorted(span(a, a["label"]) for a in f["arguments"]))
            for f in record["frames"]
        ]
        edges = [[0, *(edge for s in sorted([f.predicate, *f.arguments]) for edge in s[:2]), length] for f in frames]
        whole = all(type(b) is int and a <= b - n % 2 for row in edges for n, (a, b) in enumerate(pairwise(row)))
    except (KeyError, TypeError):
        whole = False
    if not whole:
        raise source.error(
            place, '"frames" must be as elmo predict writes them, with spans that lie apart and within the sentence.'
        )
    return frames


def _read_json(source: Source, reading: Reading) -> Iterator[Example]:
    for place, record in read_records(source):
        text = text_in(source, place, record, reading)
        frames = _frames_in_record(source, place, record, len(text.words)) if "frames" in record else None
        yield Example(place, [text], frames, kept=id_of(record))


def read(source: Source, reading: Reading) -> Dataset:
    rest = _read_json(source, reading) if source.format == "json" else _read_conll(source)
    head = list(islice(rest, source.ahead))
    if not head or any(example.gold for example in head):
        return Dataset(chain(head, rest))
    if reading.labelled:
        raise ElmoError(f"{source.name} has no predicates. Each needs a column of brackets with a ({VERB}*) in it.")
    return Dataset(replace(example, gold=None) for example in chain(head, rest))  # the predicates are to be found


def example(value: Any, split: Split) -> Example:
    return Example("", [text_of(value, split)])


def labels(example: Example, _schema: Schema) -> list[str]:
    return [span.label for frame in example.gold for span in frame.arguments]


def schema(examples: Sequence[Example], name: str) -> Schema:
    found = (label for example in examples for label in labels(example, {}))
    return {"scheme": "BIO", "labels": label_set(found, name, 1, MOST_SPAN_LABELS)}


class Roles(NamedTuple):
    frames: list[Frame]  # for the given predicates, or else for those found
    found: list[int]  # the words that look like predicates


class RoleTagger(Head):
    """A deep BiLSTM tagger with constrained decoding (He et al. 2017).

    Its first layer reads a sentence once, and finds the predicates. The others read it for each predicate, with the
    predicate's own state and each word's distance from it as the marker.
    """

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._tags = tag_set(schema["labels"], "BIO")
        self._ids, self._legal = {tag: index for index, tag in enumerate(self._tags)}, legal_links(self._tags)
        self.context = BiLSTM(width, settings, depth=1)
        width = self.context.width
        self.finder, self.predicate = nn.Linear(width, 1), nn.Linear(width, width)
        self.distances = random_weight(2 * _REACH + 1, width, 0.3)
        self.reader = BiLSTM(width, settings, depth=max(settings.depth - 1, 1))
        self.output = Dense(self.reader.width, len(self._tags))

    def _scores(
        self, h: Tensor, starts: np.ndarray, lengths: np.ndarray, verbs: Sequence[Span], run: Pass
    ) -> tuple[Tensor, np.ndarray]:
        """For each word of each predicate's sentence: its tags' scores, and whether it is the predicate."""
        places, owners = ranges(np.zeros_like(lengths), lengths), np.repeat(np.arange(len(verbs)), lengths)
        first, last = np.array([(verb.start, verb.end - 1) for verb in verbs]).T
        distance = np.clip(places - np.clip(places, first[owners], last[owners]), -_REACH, _REACH)
        x = run.rows(h, starts[owners] + places) + run.rows(self.distances, distance + _REACH)
        x = x + run.rows(self.predicate(run.rows(h, starts + first)), owners)
        return self.output(self.reader(x, lengths, run), run), distance == 0

    def loss(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, int]:
        lengths = lengths_of(example.texts[0] for example in examples)
        h, starts = self.context(x, lengths, run), starts_of(lengths)
        owners, frames = [n for n, e in enumerate(examples) for _ in e.gold], [f for e in examples for f in e.gold]
        is_predicate = np.zeros(len(x), np.float32)
        is_predicate[[starts[n] + frame.predicate.start for n, frame in zip(owners, frames, strict=True)]] = 1
        loss = functional.binary_cross_entropy_with_logits(
            self.finder(h)[:, 0], run.tensor(is_predicate), reduction="sum"
        )
        if frames:
            scores, _ = self._scores(h, starts[owners], lengths[owners], [frame.predicate for frame in frames], run)
            pairs = zip(frames, lengths[owners], strict=True)
            tags = [self._ids[tag] for frame, length in pairs for tag in tags_of(frame.arguments, length, "BIO")]
            loss = loss + functional.cross_entropy(scores, run.tensor(tags), reduction="sum")
        return loss, len(x)

    def _decode(
        self, h: Tensor, starts: np.ndarray, lengths: np.ndarray, verbs: Sequence[Span], run: Pass
    ) -> Iterator[Frame]:
        scores, is_verb = self._scores(h, starts, lengths, verbs, run)
        logs = scores.log_softmax(1).cpu()
        logs[torch.from_numpy(is_verb), 1:] = -np.inf  # the predicate is outside its own arguments
        path = best_paths(logs, torch.from_numpy(np.where(self._legal, 0, -np.inf)), lengths)
        chosen = logs.numpy()[np.arange(len(path)), path]
        for verb, ids, own in zip(verbs, cut(path, lengths), cut(chosen, lengths), strict=True):
            spans = spans_of([self._tags[index] for index in ids])
            yield Frame(verb, spans, [float(np.exp(own[span.start : span.end].mean())) for span in spans])

    def predict(self, x: Tensor, examples: Sequence[Example], run: Pass) -> list[Roles]:
        lengths = lengths_of(example.texts[0] for example in examples)
        h, starts = self.context(x, lengths, run), starts_of(lengths)
        found = [np.flatnonzero(part > 0).tolist() for part in cut(self.finder(h)[:, 0].cpu().numpy(), lengths)]
        verbs = [
            [Span(word, word + 1, VERB) for word in words] if e.gold is None else [frame.predicate for frame in e.gold]
            for e, words in zip(examples, found, strict=True)
        ]
        counts, every = [len(own) for own in verbs], [verb for own in verbs for verb in own]
        owners, frames, size = (
            np.repeat(np.arange(len(examples)), counts),
            list[Frame](),
            _POSITIONS // lengths.max() + 1,
        )
        for first in range(0, len(every), size):
            part = slice(first, first + size)
            frames += self._decode(h, starts[owners[part]], lengths[owners[part]], every[part], run)
        return [Roles(*both) for both in zip(cut(frames, counts), found, strict=True)]


def _arguments(frame: Frame) -> list[tuple[tuple[tuple[int, int], ...], str]]:
    """As CoNLL-2005 counts them: a C-X continues the X before it, and the verb's own parts are no argument."""
    arguments, latest = list[tuple[list[tuple[int, int]], str]](), dict[str, list[tuple[int, int]]]()
    for start, end, label in frame.arguments:
        role = label.removeprefix("C-")
        if role == label or role not in latest:
            latest[role] = []
            arguments.append((latest[role], role))
        latest[role].append((start, end))
    return [(tuple(parts), role) for parts, role in arguments if role != VERB]


def score(examples: Sequence[Example], predictions: Sequence[Roles | None], _schema: Schema) -> metrics.Score:
    def arguments(sentences: Iterable[list[Frame]]) -> metrics.Labelled:
        frames = ((n, k, frame) for n, sentence in enumerate(sentences) for k, frame in enumerate(sentence))
        return {((n, k, parts), role) for n, k, frame in frames for parts, role in _arguments(frame)}

    roles = [prediction or Roles([], []) for prediction in predictions]
    result = metrics.span_f1(arguments(e.gold for e in examples), arguments(own.frames for own in roles))
    given: metrics.Labelled = {((n, f.predicate.start), VERB) for n, e in enumerate(examples) for f in e.gold}
    found: metrics.Labelled = {((n, word), VERB) for n, own in enumerate(roles) for word in own.found}
    return result._replace(others=result.others | {"predicate_f1": metrics.span_f1(given, found).score})


def records(example: Example, roles: Roles | None, _schema: Schema) -> list[Record]:
    text, offsets = example.texts[0], example.texts[0].offsets()
    frames = [
        {
            "predicate": text.quote(offsets, *frame.predicate[:2]),
            "arguments": [
                {"label": span.label, **text.quote(offsets, *span[:2]), "confidence": round(confidence, 4)}
                for span, confidence in zip(frame.arguments, frame.confidences, strict=True)
            ],
        }
        for frame in (roles.frames if roles else [])
    ]
    return [example.kept | {"text": text.string, "words": list(text.words), "frames": frames}]


def _conll(records: Iterable[Record]) -> Iterator[str]:
    """CoNLL-2005's columns: the word, the word again if it is a predicate, and a column of brackets for each."""
    for record in records:
        words = [conll.as_cell(word) for word in record["words"]]
        table = [words, ["-"] * len(words)]
        for frame in record["frames"]:
            table[1][frame["predicate"]["start_word"]] = words[frame["predicate"]["start_word"]]
            table.append(column := ["*"] * len(words))
            for span in [frame["predicate"] | {"label": VERB}, *frame["arguments"]]:
                column[span["start_word"]] = f"({span['label']}*"
                column[span["end_word"] - 1] += ")"
        yield "".join("\t".join(row) + "\n" for row in zip(*table, strict=True)) + "\n"


KIND = Kind(
    "srl",
    Settings(hidden=96, depth=4, character_size=32, dropout=0.2, epochs=11),
    read,
    example,
    labels,
    schema,
    RoleTagger,
    score,
    records,
    {".conll": _conll},
    has_words=True,
)
