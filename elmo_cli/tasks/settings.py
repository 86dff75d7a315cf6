"""Every setting of a fit: what the user chose, and what suits the task and the size of its data."""

import math
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from elmo_cli.config import (
    Count,
    CountOrZero,
    Dropout,
    Fraction,
    NonNegative,
    Positive,
    Switch,
    between,
    check_setting,
    one_of,
    parse_assignments,
)


@dataclass(frozen=True)
class Settings:
    """docs/tasks.md explains each key. A task may have other defaults."""

    head: Annotated[str, one_of("bilstm", "linear")] = "bilstm"
    hidden: Annotated[int, between(1, 8192)] = 128
    depth: Annotated[int, between(1, 100)] = 1
    projection: Annotated[int, between(0, 8192)] = 192
    word_size: Annotated[int, between(0, 8192)] = 64
    character_size: Annotated[int, between(0, 8192)] = 0
    affix_size: Annotated[int, between(0, 8192)] = 0
    model_vectors: Switch = False  # whether the model's word vectors are read, if it has any
    document_context: Switch = False  # whether a word also gets its mean state over its document
    neighbours: Switch = False  # whether a word also gets the states on either side, which have not read it
    word_shape: Switch = False
    usual_spelling: Switch = False  # see tokens/usual.py
    mix_norm: Switch = False
    span_threshold: Fraction = 0.0  # the probability over which a CRF's span is given; with 0, those of its best path
    # A task names only words that this many documents have. 0 gives the tables of version 2, to resume its fits.
    min_documents: CountOrZero = 3

    dropout: Dropout = 0.3
    input_dropout: Dropout = 0.0  # in place of `dropout` before the projection, if it is more
    word_dropout: Dropout = 0.3
    noise: Fraction = 0.0  # see fitting/noise.py
    mix_penalty: NonNegative = 0.0
    weight_decay: NonNegative = 0.01

    learning_rate: Positive = 0.004
    batch_size: Count = 64
    epochs: Positive = 9.0
    patience: CountOrZero = 5
    seed: CountOrZero = 0


# What the defaults of several tasks have in common.
ANY_SPELLING: dict[str, Any] = {"usual_spelling": True, "noise": 0.15}
FOR_EACH_WORD = Settings(
    character_size=64,
    neighbours=True,
    word_shape=True,
    mix_norm=True,
    span_threshold=0.3,  # F1 is highest where this is half of it, and a tagger is too sure that a new word is no name
    input_dropout=0.42,
    learning_rate=0.003,
    **ANY_SPELLING,
)
_NOT_FOR_PROBES = "neighbours", "word_shape", "mix_norm", "input_dropout", "weight_decay", "noise"
_DECAY_EPOCHS = 11  # at the peak rate, weight decay forgets in so many epochs (arxiv.org/abs/2405.13698)


def checked(chosen: Mapping[str, Any], where: str) -> dict[str, Any]:
    types = typing.get_type_hints(Settings, include_extras=True)
    return {key: check_setting(key, value, where, types) for key, value in chosen.items()}


def chosen_settings(assignments: Iterable[str], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `--set`, and over them the flags."""
    return checked(parse_assignments(assignments) | dict(keywords), "The fit's settings")


def resolve(defaults: Settings, chosen: Mapping[str, Any], examples: int, words: int, baseline: bool) -> Settings:
    """A task's defaults are for 200,000 words. Less text gets smaller batches and more epochs, and more text fewer.

    A baseline has more to learn, so it gets more epochs too. A task with `input_dropout` gets more of that for less
    text, and more weight decay.
    """
    values: dict[str, Any] = vars(defaults) | {
        "batch_size": min(max(int(examples**0.55 / 6) * 2, 8), defaults.batch_size),
        "epochs": round(defaults.epochs * min((2e5 / words) ** 0.25, 4) * (1.25 if baseline else 1), 1),
    }
    values["model_vectors"] = not baseline
    if baseline and not defaults.word_size:
        values["word_size"] = Settings.word_size
    if baseline and defaults.character_size:
        values["affix_size"] = 32
    if defaults.input_dropout:
        given = values | dict(chosen)
        strength = min((2e5 / words) ** 0.15, 1.7) * math.log(1 - defaults.input_dropout, 1 - defaults.dropout)
        values["input_dropout"] = round(min(1 - (1 - given["dropout"]) ** strength, 0.7), 2)
        steps = max(examples / given["batch_size"], 1) * _DECAY_EPOCHS
        values["weight_decay"] = float(f"{1 / (steps * given['learning_rate']):.2g}")
    if chosen.get("head") == "linear":
        values |= {"projection": 0, "dropout": 0.1, "learning_rate": 0.005}
        values |= {key: getattr(Settings, key) for key in _NOT_FOR_PROBES}
        if not baseline:  # a linear probe reads only the mix of layers
            values |= {"word_size": 0, "character_size": 0, "model_vectors": False}
    return Settings(**(values | dict(chosen)))
