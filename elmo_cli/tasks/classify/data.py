"""The target is a label, and a prediction has the probabilities of the likeliest ones."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from elmo_cli.documents.document import Document
from elmo_cli.documents.source import Layout
from elmo_cli.errors import log
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema, label_set
from elmo_cli.tasks.likeliest import Likeliest, by_label
from elmo_cli.tasks.rarity import BUCKETS_A_WORD, Rarity, bucket_of
from elmo_cli.tokens.words import key_of

_MOST_WORDS, _MOST_WEIGHTS = 50_000, 2_000_000  # of the bag of words


def examples(documents: Iterable[Document]) -> Iterator[Example[str]]:
    return (Example([document], document.label or "", document.label is not None) for document in documents)


def labels(example: Example[str], _schema: Schema) -> list[str]:
    return [example.gold]


def schema(examples: Sequence[Example[str]], name: str, _layout: Layout) -> Schema:
    found = label_set((example.gold for example in examples), name)
    if len(found) > max(len(examples) / 2, 20):
        log.warning(f"{name} has {len(found):,} labels for {len(examples):,} examples. Is --label the right column?")
    return {"labels": found}


def _idf(bags: Sequence[Iterable[str]], labels: int) -> dict[str, float]:
    counts = Counter(key for bag in bags for key in dict.fromkeys(bag))
    common = counts.most_common(min(_MOST_WORDS, _MOST_WEIGHTS // labels))
    return {key: round(1 + math.log((1 + len(bags)) / (1 + count)), 3) for key, count in common}


def baseline_schema(examples: Sequence[Example[object]], found: Schema) -> Schema:
    """With the words of a TF-IDF vector."""
    idf = _idf([map(key_of, example.texts[0].words) for example in examples], len(found["labels"]))
    return {**found, "idf": idf, "documents": len(examples)}


def common_bag(rarity: Rarity, labels: int) -> Schema:
    """Rare words are hashed into buckets: a bag of few examples is much worse without them.

    The words are sorted, since the order in which they first occur would spell out the first texts.
    """
    bags = [list(map(key_of, text.words)) for text, _ in rarity.texts]
    common = rarity.common(lambda text: map(key_of, text.words))
    buckets = BUCKETS_A_WORD * max(len({key for bag in bags for key in bag} - common), 1)
    idf = _idf([[key if key in common else bucket_of(key, buckets) for key in bag] for bag in bags], labels)
    return {"idf": dict(sorted(idf.items())), "buckets": buckets}


def annotate(example: Example[str], found: Likeliest | None, schema: Schema) -> list[Document]:
    if found is None:
        return [replace(example.documents[0], label=None)]
    probabilities = by_label(found, schema["labels"])
    label = max(probabilities, key=probabilities.__getitem__)
    return [replace(example.documents[0], label=label, probabilities=probabilities)]
