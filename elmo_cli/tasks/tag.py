"""A label for each word: parts of speech, or named entities and other spans."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks import metrics
from elmo_cli.tasks.crf import Crf
from elmo_cli.tasks.example import Dataset, Example, Reading, Record, Split, id_of, text_in, text_of
from elmo_cli.tasks.kind import MOST_SPAN_LABELS, Head, Kind, Schema, label_set
from elmo_cli.tasks.layers import BiLSTM, Pass, cut, lengths_of
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.spans import Span, is_span_tag, legal_links, scheme_of, spans_of, tag_set, tags_of
from elmo_cli.text import columns, conll
from elmo_cli.text.columns import WORDS_NAMES, Columns, as_label
from elmo_cli.text.conll import TAG_NAMES
from elmo_cli.text.source import Source
from elmo_cli.text.tables import Table, read_table


def _label_column(source: Source, table: Table, usual: Columns | None, default: list[int]) -> int:
    if source.layout.label:
        return columns.position(source, table, source.layout.label, "--label")
    if usual and usual.label is not None:
        if found := columns.same_names(table, usual, [usual.label]):
            return found[0]
        if usual.width == table.width and not usual.names and not table.names:
            return usual.label
    if len(default) != 1:
        raise columns.unclear(source, table, "the tags", "--label")
    return default[0]


def _read_json(source: Source, reading: Reading) -> Dataset:
    table = read_table(source)
    names, usual = table.names or [], reading.usual
    asked = [columns.position(source, table, wanted, "--text-column") for wanted in source.layout.text]
    found = asked or columns.same_names(table, usual, usual.text if usual else []) or columns.named(table, WORDS_NAMES)
    label = None
    if reading.labelled and found:
        lists = [place for place, cell in enumerate(table.rows[0]) if isinstance(cell, list) and place != found[0]]
        default = columns.named(table, ["tags"]) or [p for p in columns.named(table, TAG_NAMES) if p in lists] or lists
        label = _label_column(source, table, usual, default)

    def example(place: str, row: list[Any]) -> Example:
        record = dict(zip(names, row, strict=True))
        text = text_in(source, place, record, reading, [names[column] for column in found])
        if label is None:
            return Example(place, [text], kept=id_of(record))
        if not isinstance(row[label], list) or len(row[label]) != len(text.words):
            raise source.error(place, f'"{names[label]}" must be a list of {len(text.words)} tags, one a word.')
        return Example(place, [text], [as_label(tag) for tag in row[label]], kept=id_of(record))

    return Dataset(starmap(example, table.every()), Columns(found[:1], label, names, table.width) if found else None)


def _read_conll(source: Source, reading: Reading) -> Dataset:
    (head, every, table, words), usual = conll.read_sentences(source), reading.usual
    width = Counter(len(row) for sentence in head for row in sentence.rows).most_common(1)[0][0]
    conll.check_rectangular(source, head[0], width)
    if usual and not source.layout.text and (usual.width, usual.names) == (width, table.names):
        words = usual.text[0]
    label = None
    if reading.labelled:
        named = columns.named(table, ["upos"]) or columns.named(table, TAG_NAMES)
        label = _label_column(source, table, usual, named or [width - 1])
        if label == words:
            raise columns.unclear(source, table, "the tags", "--label")

    def example(sentence: conll.Sentence) -> Example:
        conll.check_rectangular(source, sentence, width)
        text = text_of(conll.words_of(source, sentence, words))
        gold = None if label is None else [as_label(row[label]) for row in sentence.rows]
        return Example(f"line {sentence.lines[0]}", [text], gold, conll.document_of(sentence, words))

    return Dataset(map(example, every), Columns([words], label, table.names, width))


def read(source: Source, reading: Reading) -> Dataset:
    if source.format == "json":
        return _read_json(source, reading)
    source.format = "conllu" if source.format == "conllu" else "conll"
    return _read_conll(source, reading)


def example(value: Any, split: Split) -> Example:
    return Example("", [text_of(value, split)])


def labels(example: Example, schema: Schema) -> Iterable[str]:
    return [span.label for span in spans_of(example.gold)] if schema["scheme"] else example.gold


def schema(examples: Sequence[Example], name: str) -> Schema:
    """Tags that all belong to a span scheme are read as spans."""
    tags = label_set((tag for example in examples for tag in example.gold), name)
    others = [tag for tag in tags if not is_span_tag(tag)]
    if others:
        if prefixed := [tag for tag in tags if re.match("[BI][-_].", tag)]:
            place = next(example.place for example in examples if others[0] in example.gold)
            problem = f"{name}, {place}: the tag {others[0]!r} is not O and has no prefix such as B-."
            if len(others) <= max(len(prefixed), 3):
                raise ElmoError(f"{problem} Mend it.")
            log.warning(f"{problem} So no tag is read as part of a span, and the score is accuracy.")
        elif all(tag.isdecimal() for tag in tags):
            log.warning(
                f"The tags of {name} are numbers, so they are scored by accuracy. For spans, write B-PER and the like."
            )
        return {"scheme": None, "labels": tags}
    joiner = max("-_", key=[tag[1:2] for tag in tags].count)
    scheme = scheme_of([example.gold for example in examples], joiner)
    if odd := [e.place for e in examples if tags_of(spans_of(e.gold), e.size, scheme, joiner) != e.gold]:
        log.warning(
            f"{name}: sentences that stray from {scheme}, read by the CoNLL rules: {len(odd):,} (first: {odd[0]})."
        )
    found = label_set(
        (span.label for example in examples for span in spans_of(example.gold)), name, 1, MOST_SPAN_LABELS
    )
    return {"scheme": scheme, "joiner": joiner, "labels": found}


class Tagged(NamedTuple):
    tags: list[str]  # in BIOES, if they are of spans
    probabilities: np.ndarray  # of each tag
    follows: np.ndarray  # the same, given the tag before


class Tagger(Head):
    """Spans are learned in BIOES under a CRF (Lample et al. 2016), and other tags under a softmax."""

    def __init__(self, width: int, schema: Schema, settings: Settings) -> None:
        super().__init__()
        self._tags = tag_set(schema["labels"], "BIOES") if schema["scheme"] else schema["labels"]
        self._ids = {tag: index for index, tag in enumerate(self._tags)}
        self.context = BiLSTM(width, settings)
        self.output = nn.Linear(self.context.width, len(self._tags))
        self.crf = Crf(legal_links(self._tags)) if schema["scheme"] else None

    def _scores(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, np.ndarray]:
        lengths = lengths_of(example.texts[0] for example in examples)
        return self.output(self.context(x, lengths, run)), lengths

    def loss(self, x: Tensor, examples: Sequence[Example], run: Pass) -> tuple[Tensor, int]:
        scores, lengths = self._scores(x, examples, run)
        golds = (tags_of(spans_of(e.gold), len(e.gold), "BIOES") if self.crf else e.gold for e in examples)
        tags = np.array([self._ids[tag] for gold in golds for tag in gold])
        if self.crf:
            return self.crf.loss(scores, tags, lengths), len(tags)
        return functional.cross_entropy(scores, run.tensor(tags), reduction="sum"), len(tags)

    def predict(self, x: Tensor, examples: Sequence[Example], run: Pass) -> list[Tagged]:
        scores, lengths = self._scores(x, examples, run)
        if self.crf:
            path, probabilities, follows = self.crf.decode(scores, lengths)
        else:
            probabilities, path = (part.cpu().numpy() for part in scores.softmax(1).max(1))
            follows = probabilities
        parts = [self._tags[index] for index in path], probabilities, follows
        return [Tagged(*row) for row in zip(*(cut(part, lengths) for part in parts), strict=True)]


def score(examples: Sequence[Example], predictions: Sequence[Tagged | None], schema: Schema) -> metrics.Score:
    both = [example.gold for example in examples], [tagged.tags if tagged else [] for tagged in predictions]
    if not schema["scheme"]:
        return metrics.accuracy(*([tag for tags in sentences for tag in tags] for sentences in both))

    def spans(sentences: list[list[str]]) -> metrics.Labelled:
        return {((n, start, end), label) for n, tags in enumerate(sentences) for start, end, label in spans_of(tags)}

    return metrics.span_f1(*map(spans, both))


def records(example: Example, tagged: Tagged | None, schema: Schema) -> list[Record]:
    text, (tags, probabilities, follows) = example.texts[0], tagged or Tagged([], np.zeros(0), np.zeros(0))
    offsets = text.offsets()
    record = example.kept | {"text": text.string, "words": list(text.words), "tags": tags}
    record |= {"confidences": [round(float(p), 4) for p in probabilities], "offsets": [list(pair) for pair in offsets]}
    if schema["scheme"]:

        def shown(span: Span) -> Record:
            chance = probabilities[span.start] * follows[span.start + 1 : span.end].prod()
            return {"label": span.label, **text.quote(offsets, *span[:2]), "confidence": round(float(chance), 4)}

        spans = spans_of(tags)
        record["tags"] = tags_of(spans, len(tags), schema["scheme"], schema["joiner"])
        record["spans"] = [shown(span) for span in spans]
    return [record]


def _conll(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        yield "".join(f"{conll.as_cell(w)}\t{t}\n" for w, t in zip(record["words"], record["tags"], strict=True)) + "\n"


KIND = Kind(
    "tag",
    Settings(character_size=64),
    read,
    example,
    labels,
    schema,
    Tagger,
    score,
    records,
    {".conll": _conll, ".tsv": _conll},
    has_words=True,
)
