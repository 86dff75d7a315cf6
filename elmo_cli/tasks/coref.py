"""Coreference: the mentions in a document, in a cluster for each thing that they refer to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from elmo_cli.errors import ElmoError
from elmo_cli.tasks.clusters import cluster_score
from elmo_cli.tasks.example import (
    Dataset,
    Example,
    Reading,
    Record,
    Split,
    Text,
    aligned,
    as_id,
    text_in,
    text_of,
    value_of,
)
from elmo_cli.tasks.kind import Kind, Schema
from elmo_cli.tasks.layers import cut
from elmo_cli.tasks.linker import Clusters, Linker, Mention
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.settings import Settings
from elmo_cli.text import conll
from elmo_cli.text.columns import is_words
from elmo_cli.text.records import read_records
from elmo_cli.text.source import Source

_BRACKET = re.compile(r"(\(?)([^\s()|*]+)(\)?)")
_LONGEST = 30  # words in a mention that can be found, at most


def _document(place: str, text: Text, sentences: list[int] | None, gold: Clusters | None, name: Any = None) -> Example:
    lengths = [length for length in sentences or text.sentence_lengths() if length]
    return Example(place, [text], gold, kept={"sentences": lengths, "name": name})


def _clusters_in_column(source: Source, sentences: list[conll.Sentence], words: int) -> Clusters:
    """The last column has (7 where a mention of entity 7 starts, and 7) where it ends. It may be empty."""
    rows = [pair for sentence in sentences for pair in zip(sentence.lines, sentence.rows, strict=True)]
    fewest = [min(map(len, sentence.rows)) for sentence in sentences for _ in sentence.rows]
    widths = {len(row) for _, row in rows if len(row) > words + 1 and re.fullmatch(r"\(\d+\)?", row[-1])}
    clusters, opened = dict[str, list[Mention]](), dict[str, list[int]]()
    for place, (number, row) in enumerate(rows):
        cell = row[-1] if len(row) > words + 1 else "-"
        is_marked = "*" not in cell and (re.search(r"[()]", cell) or (len(row) > fewest[place] and cell not in "-_"))
        if not (is_marked or (len(row) in widths and re.fullmatch(r"\(?\d+\*?", cell))):
            continue
        for part in cell.split("|"):
            if not (match := _BRACKET.fullmatch(part)) or not (match[1] or match[3]):
                raise source.error(
                    f"line {number}", f"{cell[:20]!r} is not a mention's bracket such as (7, 7) or (7). Mend it."
                )
            if match[1]:
                opened.setdefault(match[2], []).append(place)
            if match[3] and not opened.get(match[2]):
                raise source.error(f"line {number}", f"{part} closes a mention that was never opened. Mend it.")
            if match[3]:
                clusters.setdefault(match[2], []).append((opened[match[2]].pop(), place + 1))
    for entity, starts in opened.items():
        if starts:
            raise source.error(
                f"line {rows[starts[0]][0]}", f"the bracket ({entity} is never closed. Close it with {entity})."
            )
    return list(clusters.values())


def _read_conll(source: Source, reading: Reading) -> Iterator[Example]:
    _, every, _, words = conll.read_sentences(source)
    for _, group in groupby(every, lambda sentence: conll.document_of(sentence, words)):
        sentences = list(group)
        text, first = text_of([word for own in sentences for word in conll.words_of(source, own, words)]), sentences[0]
        gold = _clusters_in_column(source, sentences, words) if reading.labelled else None
        name = first.rows[0][0] if words > 2 else None
        yield _document(f"line {first.lines[0]}", text, [len(sentence.rows) for sentence in sentences], gold, name)


def _read_json(source: Source, reading: Reading) -> Iterator[Example]:
    """A mention is its first and its last word, counted from 0 over the whole document."""
    for place, record in read_records(source):
        sentences, lengths, gold = value_of(record, ["sentences"]), None, None
        if isinstance(sentences, list) and all(map(is_words, sentences)):
            text = aligned(text_of([word for sentence in sentences for word in sentence]), value_of(record, ["text"]))
            lengths = [len(sentence) for sentence in sentences]
        else:
            text = text_in(source, place, record, reading)
        if reading.labelled and (given := value_of(record, ["clusters"])) is not None:
            try:
                gold = [
                    [(range(len(text.words)).index(a), range(a, len(text.words)).index(b) + int(a) + 1) for a, b in c]
                    for c in given
                ]
            except (TypeError, ValueError):
                raise source.error(
                    place,
                    f'"clusters" must be lists of [first word, last word], from 0 to {len(text.words) - 1}. Mend it.',
                ) from None
        yield _document(place, text, lengths, gold, as_id(value_of(record, ["doc_key", "id"])))


def read(source: Source, reading: Reading) -> Dataset:
    return Dataset(_without_repeats(source, (_read_json if source.format == "json" else _read_conll)(source, reading)))


def _without_repeats(source: Source, examples: Iterable[Example]) -> Iterator[Example]:
    repeated, empty = list[str](), list[str]()
    for example in examples:
        if example.gold:
            homes: dict[Mention, int] = {}
            for number, cluster in enumerate(example.gold):
                repeated += [example.place for mention in cluster if homes.setdefault(mention, number) != number]
            own = (sorted({m for m in cluster if homes[m] == n}) for n, cluster in enumerate(example.gold))
            example.gold = [cluster for cluster in own if cluster]
        empty += [example.place] if example.gold == [] else []
        yield example
    source.tally(repeated, "mentions that are in two clusters, kept in the first")
    source.tally(empty, "documents with no mentions")


def example(value: Any, split: Split) -> Example:
    return _document("", text_of(value, split), None, None)


def schema(examples: Sequence[Example], name: str) -> Schema:
    clusters = [cluster for example in examples for cluster in example.gold]
    widths = [end - start for cluster in clusters for start, end in cluster]
    if not widths:
        raise ElmoError(f"{name} has no mentions, so there is nothing to learn. They go in the last column, as (7).")
    return {
        "longest": min(max(int(np.percentile(widths, 99)), 4), _LONGEST),
        "density": 2 * len(widths) / sum(example.size for example in examples),  # spans kept for each word, at most
        "singletons": sum(len(cluster) == 1 for cluster in clusters) > 0.02 * len(clusters),
    }


def score(examples: Sequence[Example], predictions: Sequence[Clusters | None], _schema: Schema) -> Score:
    return cluster_score((example.gold, found or []) for example, found in zip(examples, predictions, strict=True))


def records(example: Example, clusters: Clusters | None, _schema: Schema) -> list[Record]:
    text, offsets, name = example.texts[0], example.texts[0].offsets(), example.kept["name"]
    record = ({} if name is None else {"doc_key": name}) | {"text": text.string}
    record["sentences"] = cut(list(text.words), example.kept["sentences"])
    record["clusters"] = [[[start, end - 1] for start, end in cluster] for cluster in clusters or []]
    return [
        record | {"mentions": [[text.quote(offsets, *mention) for mention in cluster] for cluster in clusters or []]}
    ]


def _conll(records: Iterable[Record]) -> Iterator[str]:
    for count, record in enumerate(records):
        name, marks = re.sub(r"[\s()#]", "_", str(record.get("doc_key", count))), dict[int, list[tuple[int, str]]]()
        for entity, cluster in enumerate(record["clusters"]):
            for first, last in cluster:
                # Ends come before starts, so that two mentions of one entity can meet on a word.
                marks.setdefault(first, []).append((1, f"({entity})") if first == last else (2, f"({entity}"))
                marks.setdefault(last, []).extend([] if first == last else [(0, f"{entity})")])
        lines, place = [f"#begin document ({name}); part {count:03d}\n"], 0
        for sentence in record["sentences"]:
            for number, word in enumerate(sentence):
                cell = "|".join(mark for _, mark in sorted(marks.get(place + number, []))) or "-"
                lines.append(f"{name}\t{count}\t{number}\t{conll.as_cell(word)}\t{cell}\n")
            lines.append("\n")
            place += len(sentence)
        yield "".join(lines) + "#end document\n"


KIND = Kind(
    "coref",
    Settings(hidden=96, depth=1, character_size=48, dropout=0.3, batch_size=2, epochs=24, patience=6),
    read,
    example,
    lambda _example, _schema: (),
    schema,
    Linker,
    score,
    records,
    {".conll": _conll},
    has_words=True,
    inputs=lambda lines: filter(None, ["\n".join(lines)]),  # a plain file is one document
)
