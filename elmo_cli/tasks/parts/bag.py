"""A text's TF-IDF vector over its words, pairs of words and runs of characters, which a linear model reads."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from itertools import chain
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta, field, structs

from elmo_cli.documents.document import Document
from elmo_cli.documents.sequences import are_residues
from elmo_cli.tasks.arrays import Arrays, starts_of
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.parts.ngrams import PAIR, are_marks, character_hashes, pair_hashes, without_long_numbers
from elmo_cli.tasks.rarity import BUCKETS_A_WORD, Rarity, bucket_of
from elmo_cli.tokens.cache import by_word
from elmo_cli.tokens.words import key_of

_MOST_WORDS, _MOST_ROWS, _MOST_WEIGHTS = 50_000, 150_000, 1_000_000
_MOST_OUTPUTS = 250  # with more, too few rows would fit to be of use
_BASELINE_SHARE = 0.9  # without a pretrained model, the BiLSTM adds little

# Stored tasks depend on these.
_NGRAM = np.dtype([("hash", "<u4"), ("idf", "<f2")])
_WORD_FACTOR = 2  # how much more a word or a pair counts than a run of characters
_INTERCEPT = 15


class BagSchema(Schema, kw_only=True):
    # The inverse document frequency of each word of the bag. A word's place is its row of weights, so it is a list.
    idf: list[tuple[str, float]] | dict[str, float] = field(default_factory=list)
    documents: Annotated[int, Meta(gt=0)] = 1  # that those frequencies are from
    buckets: Annotated[int, Meta(ge=0)] = 0  # that rare words are hashed into, to stand in `idf` without their names
    ngrams: bytes = b""  # an array of _NGRAM, whose rows of weights follow the words'
    # The bag's share of the scores, if it is trained apart from the rest. With 0, they are added and trained as one.
    bag_share: Annotated[float, Meta(ge=0, le=1)] = 0

    def __post_init__(self) -> None:
        if isinstance(self.idf, dict):  # as in version 2, commonest first. The order of ties could not be restored
            if list(self.idf.values()) != sorted(self.idf.values()):
                raise ValueError("the keys of its idf have been put in another order")
            self.idf = list(self.idf.items())
        if len(self.ngrams) % _NGRAM.itemsize:
            raise ValueError("its ngrams are cut short")

    @cached_property
    def row_idf(self) -> np.ndarray:
        """Row 0 is the intercept, which every text has."""
        return np.r_[1, list(dict(self.idf).values()), np.frombuffer(self.ngrams, _NGRAM)["idf"]].astype(np.float32)

    @cached_property
    def row_values(self) -> np.ndarray:
        """What one occurrence of each row's word or n-gram counts for."""
        values = self.row_idf * (_WORD_FACTOR if self.bag_share else 1)
        values[0], hashes = _INTERCEPT if self.bag_share else 0, np.frombuffer(self.ngrams, _NGRAM)["hash"]
        values[len(values) - len(hashes) :][hashes < PAIR] /= _WORD_FACTOR
        return values

    @cached_property
    def ngram_rows(self) -> dict[int, int]:
        hashes = np.frombuffer(self.ngrams, _NGRAM)["hash"].tolist()
        return {code: row for row, code in enumerate(hashes, 1 + len(dict(self.idf)))}

    @cached_property
    def rows_of(self) -> Callable[[str], bytes]:
        """From a word to the rows of itself and of its runs of characters, as int32."""
        words, ngrams, buckets = {key: row for row, key in enumerate(dict(self.idf), 1)}, self.ngram_rows, self.buckets

        @partial(by_word, most=1 << 17)
        def rows_of(word: str) -> bytes:
            whole = words.get(key := key_of(word)) or words.get(bucket_of(key, buckets))
            return np.fromiter(filter(None, [whole, *map(ngrams.get, character_hashes(word))]), np.int32).tobytes()

        return rows_of


T = TypeVar("T", bound=BagSchema)


def bag_share_of(schema: Schema) -> float:
    """0 for any task without a bag of n-grams."""
    return schema.bag_share if isinstance(schema, BagSchema) else 0


def _idf(count: int, documents: int) -> float:
    return round(1 + math.log((1 + documents) / (1 + count)), 3)


def _with_words(schema: T, rarity: Rarity, most: int) -> T:
    """Rare words are hashed into buckets: a bag of few examples is much worse without them.

    The words are sorted, since the order in which they first occur would spell out the first texts.
    """
    bags, common = [list(map(key_of, text.words)) for text, _ in rarity.texts], rarity.common(_keys)
    buckets = BUCKETS_A_WORD * max(len({key for bag in bags for key in bag} - common), 1) if rarity.least else 0
    bags = [[key if key in common else bucket_of(key, buckets) for key in bag] for bag in bags]
    counts = Counter(key for bag in bags for key in dict.fromkeys(bag)).most_common(min(most, _MOST_WORDS))
    idf = [(key, _idf(count, len(bags))) for key, count in counts]
    return structs.replace(schema, idf=sorted(idf) if rarity.least else idf, documents=len(bags), buckets=buckets)


def _keys(text: Document) -> Iterable[str]:
    return map(key_of, text.words)


def _common_ngrams(rarity: Rarity, most: int) -> bytes:
    """Rare ones get no buckets: a name has so many that together they would confirm it."""
    of_word = cache(character_hashes)

    def ngrams(text: Document) -> Iterable[int]:
        return chain(pair_hashes(text.words, are_marks(text.words)), *map(of_word, without_long_numbers(text.words)))

    counts = rarity.counts(ngrams)
    documents = len({number for _, number in rarity.texts})
    common = sorted((-count, code) for code, count in counts.items())[:most]
    return np.array(sorted((code, _idf(-count, documents)) for count, code in common), _NGRAM).tobytes()


def with_bag(schema: T, rarity: Rarity, baseline: bool, share: float = 0.5) -> T:
    """With very many labels, for residues and in a fit of version 2, only a baseline has a bag, of words alone."""
    outputs = max(len(schema.labels), 1)
    if outputs > _MOST_OUTPUTS or not rarity.least or are_residues(text for text, _ in rarity.texts):
        return _with_words(schema, rarity, 2 * _MOST_WEIGHTS // outputs) if baseline else schema
    rows = min(_MOST_ROWS, _MOST_WEIGHTS // outputs)
    schema = _with_words(schema, rarity, rows // 2)
    ngrams = _common_ngrams(rarity, rows - len(schema.idf))
    return structs.replace(schema, ngrams=ngrams, bag_share=_BASELINE_SHARE if baseline else share)


def bag_features(texts: Sequence[Document], schema: BagSchema) -> Arrays:
    """Each text's vector, which has logarithmic counts and length 1, as its rows and their values."""
    marks, size = [are_marks(text.words) for text in texts], len(schema.row_values)
    by_word = [schema.rows_of(word) for text in texts for word in text.words]
    hashes = map(pair_hashes, (text.words for text in texts), marks)
    pairs = [[0, *filter(None, map(schema.ngram_rows.get, codes))] for codes in hashes]
    # Each occurrence as one number, so that one sort counts them: its text, whether it is of a mark, and its row.
    # Stored tasks depend on a row being counted apart for marks and for words.
    firsts, is_mark = 2 * size * np.arange(len(texts)), np.fromiter(chain(*marks), bool)
    offsets = np.repeat(firsts, list(map(len, marks))) + size * (is_mark & bool(schema.bag_share))
    of_words = np.repeat(offsets, [len(rows) // 4 for rows in by_word]) + np.frombuffer(b"".join(by_word), np.int32)
    of_pairs = np.repeat(firsts, list(map(len, pairs))) + np.fromiter(chain(*pairs), np.int64)
    found, counts = np.unique(np.r_[of_words, of_pairs], return_counts=True)
    groups, ids = np.divmod(found, size)
    lengths, values = np.bincount(groups // 2), (1 + np.log(counts, dtype=np.float32)) * schema.row_values[ids]
    norms = np.sqrt(np.add.reduceat(values**2, starts_of(lengths))) + 1e-6
    features = {"bag_ids": ids, "bag_values": values / np.repeat(norms, lengths), "bag_lengths": lengths}
    return features | {"bag_share": np.array(schema.bag_share, np.float32)}
