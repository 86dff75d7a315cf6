"""The first step of a prediction: from examples to the arrays that a network reads."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from elmo_cli.tasks.arrays import Arrays, ranges
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import AnyKind, Schema
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.vocabulary import UNKNOWN, Vocabulary, affix_ids, respelled, shape_of


class Batch(NamedTuple):
    """The language models read the `examples` and the `words`; the task's network reads only the `features`."""

    examples: Sequence[Example[Any]]
    words: list[str]
    features: Arrays


def _word_features(words: list[str], vocabulary: Vocabulary, settings: Settings) -> Arrays:
    """For N words, of which U are distinct: `places` (N,) among those, and what is known of each."""
    distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
    features = {"places": np.fromiter(map(distinct.__getitem__, words), np.int64, len(words))}
    if settings.word_size:
        features["word_ids"] = vocabulary.ids(distinct)  # (U,)
    if settings.character_size:
        spellings = list(map(vocabulary.spelling, distinct))
        features["letters"] = np.fromiter(chain(*spellings, (UNKNOWN, UNKNOWN)), np.int64)  # end to end, then padding
        features["letter_counts"] = np.array(list(map(len, spellings)))  # (U,)
    if settings.word_shape:
        features["shapes"] = np.array(list(map(shape_of, distinct)), np.float32)  # (U, SHAPES)
    if settings.affix_size:
        features["affixes"] = np.fromiter(chain(*map(affix_ids, distinct)), np.int64).reshape(len(distinct), -1)
    return features


def batch_of(
    examples: Sequence[Example[Any]], kind: AnyKind, schema: Schema, settings: Settings, vocabulary: Vocabulary
) -> Batch:
    features = kind.features(examples, schema, settings)
    texts = [words for example in examples for words in example.words]
    words = [respelled(word, schema.apostrophe) for word in chain(*texts)]
    if settings.neighbours or settings.word_shape:  # (N, 1): 1 where the word before is of the same text, and else 0
        follows = ranges(np.zeros(len(texts), np.int64), text_lengths(examples))[:, None] > 0
        # Chosen rows are not neighbours.
        features["follows"] = (follows[features["rows"]] & False if "rows" in features else follows).astype(np.float32)
    if "rows" in features:
        words = [words[row] for row in features["rows"]]
    return Batch(examples, words, features | _word_features(words, vocabulary, settings))
