"""A task's tables of words and scripts, without anything that is rare in the labelled text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from elmo_cli.tasks.classify.data import common_bag
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.parse.data import common_lemmas
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.spans.data import common_trims
from elmo_cli.tasks.vocabulary import Vocabulary, respelled

Examples = Sequence[Example[object]]


def _respelled(example: Example[object], apostrophe: str) -> Example[object]:
    texts = [replace(text, words=tuple(respelled(word, apostrophe) for word in text.words)) for text in example.texts]
    return replace(example, documents=texts)


def tables_for(
    schema: Schema, train: Examples, held: Examples, least: int, learns_split: bool
) -> tuple[Schema, Vocabulary]:
    """With only what `least` documents have. A `least` of 0 gives the tables that a fit of version 2 began with."""
    schema, held = schema.copy(), held if learns_split else []
    if least and "lemmas" in schema:
        marks = Counter(mark for example in train for mark in re.findall("['’]", example.texts[0].text))
        schema["apostrophe"] = "’" if marks["’"] > marks["'"] else "'"
        train, held = ([_respelled(e, schema["apostrophe"]) for e in examples] for examples in (train, held))
    vocabulary = Vocabulary.of(*((text for e in examples for text in e.texts) for examples in (train, held)))
    if not least:
        return schema, vocabulary
    rarity = Rarity(train, least)
    if "idf" in schema:
        schema.update(common_bag(rarity, len(schema.get("labels", ["value"]))))
    if "trims" in schema:
        schema["trims"] = [list(scripts) for scripts in common_trims(rarity)]
    if schema.get("lemmas"):
        schema["lemmas"] = list(common_lemmas(rarity, schema["apostrophe"]))
    return schema, vocabulary.without_rare(rarity, Rarity([*train, *held], least) if learns_split else None)
