"""Tasks that say something of a whole text or a pair: their schema, their features and a baseline's bag of words."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import Meta, field, structs

from elmo_cli.documents.document import Document
from elmo_cli.tasks.arrays import Arrays, starts_of
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.parts.matching import word_codes
from elmo_cli.tasks.rarity import BUCKETS_A_WORD, Rarity, bucket_of
from elmo_cli.tokens.words import key_of

WINDOW = 512  # words of the other text that a word attends to, so that the work is linear in the length

_MOST_WORDS, _MOST_WEIGHTS = 50_000, 2_000_000  # of the bag of words


class TextSchema(Schema, kw_only=True):
    # The inverse document frequency of each word of the bag. A word's place is its row of weights, so it is a list.
    idf: list[tuple[str, float]] | dict[str, float] = field(default_factory=list)
    documents: Annotated[int, Meta(gt=0)] = 1  # that those frequencies are from
    buckets: Annotated[int, Meta(ge=0)] = 0  # that rare words are hashed into, to stand in `idf` without their names
    window: Annotated[int, Meta(ge=0)] = 0  # how many words of the other text a word attends to; 0 is all

    def __post_init__(self) -> None:
        if isinstance(self.idf, dict):  # as in version 2, commonest first. The order of ties could not be restored
            if list(self.idf.values()) != sorted(self.idf.values()):
                raise ValueError("the keys of its idf have been put in another order")
            self.idf = list(self.idf.items())

    @cached_property
    def bag(self) -> tuple[dict[str, int], np.ndarray]:
        """Each word's id, and each id's frequency. 0 is for all other words."""
        idf = dict(self.idf)
        return {key: index for index, key in enumerate(idf, 1)}, np.array([0, *idf.values()], np.float32)


T = TypeVar("T", bound=TextSchema)


def _idf(bags: Sequence[Iterable[str]], outputs: int) -> list[tuple[str, float]]:
    counts = Counter(key for bag in bags for key in dict.fromkeys(bag))
    common = counts.most_common(min(_MOST_WORDS, _MOST_WEIGHTS // outputs))
    return [(key, round(1 + math.log((1 + len(bags)) / (1 + count)), 3)) for key, count in common]


def with_bag(schema: T, rarity: Rarity) -> T:
    """Rare words are hashed into buckets: a bag of few examples is much worse without them.

    The words are sorted, since the order in which they first occur would spell out the first texts.
    """
    bags, outputs = [list(map(key_of, text.words)) for text, _ in rarity.texts], max(len(schema.labels), 1)
    if not rarity.least:
        return structs.replace(schema, idf=_idf(bags, outputs), documents=len(bags))
    common = rarity.common(lambda text: map(key_of, text.words))
    buckets = BUCKETS_A_WORD * max(len({key for bag in bags for key in bag} - common), 1)
    idf = _idf([[key if key in common else bucket_of(key, buckets) for key in bag] for bag in bags], outputs)
    return structs.replace(schema, idf=sorted(idf), documents=len(bags), buckets=buckets)


def _bag_features(texts: Sequence[Document], schema: TextSchema) -> Arrays:
    """Each text's TF-IDF vector, which has logarithmic counts and length 1, as its ids and their values."""
    known, idf = schema.bag
    keys = (map(key_of, text.words) for text in texts)
    bags = [Counter(known.get(key) or known.get(bucket_of(key, schema.buckets), 0) for key in bag) for bag in keys]
    ids, counts = np.array([pair for bag in bags for pair in bag.items()]).T
    lengths, values = np.array(list(map(len, bags))), (1 + np.log(counts, dtype=np.float32)) * idf[ids]
    values /= np.repeat(np.sqrt(np.add.reduceat(values**2, starts_of(lengths))), lengths) + 1e-6
    return {"bag_ids": ids, "bag_values": values, "bag_lengths": lengths}


def text_features(examples: Sequence[Example[Any]], schema: TextSchema) -> Arrays:
    texts, features = [text for example in examples for text in example.texts], {"lengths": text_lengths(examples)}
    if examples[0].documents[0].second:
        features["codes"] = word_codes(texts)
    if schema.idf:
        features |= _bag_features(texts, schema)
    return features
