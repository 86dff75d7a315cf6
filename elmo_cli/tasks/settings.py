"""Every setting of a fit: what the user chose, and what suits the task and the size of its data."""

import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from elmo_cli.config import check_typed, unmet_by_number

HEADS = ("bilstm", "linear")


@dataclass(frozen=True)
class Settings:
    """docs/tasks.md explains each key. A task may have other defaults."""

    head: str = "bilstm"
    hidden: int = 128
    depth: int = 1
    projection: int = 192
    word_size: int = 64
    character_size: int = 0
    mix_norm: bool = False

    dropout: float = 0.3
    word_dropout: float = 0.3
    mix_penalty: float = 0.0
    weight_decay: float = 0.01

    learning_rate: float = 0.004
    batch_size: int = 64
    epochs: float = 9.0
    patience: int = 5
    seed: int = 0


_TYPES = typing.get_type_hints(Settings)
_SHARES = ("dropout", "word_dropout")
_MAY_BE_ZERO = (*_SHARES, "projection", "word_size", "character_size", "mix_penalty", "weight_decay", "seed")
_MOST_WIDE = 8192


def _unmet(key: str, value: Any) -> str | None:
    if key == "head":
        return None if value in HEADS else " or ".join(HEADS)
    if key in _SHARES and value > 0.95:
        return "between 0 and 0.95"
    if key == "depth" and value > 100:
        return "at most 100"
    if key in ("hidden", "projection", "word_size", "character_size") and value > _MOST_WIDE:
        return f"at most {_MOST_WIDE}"
    return unmet_by_number(value, key in _MAY_BE_ZERO)


def checked(chosen: Mapping[str, Any], where: str) -> dict[str, Any]:
    return {key: check_typed(key, value, where, _TYPES, _unmet) for key, value in chosen.items()}


def resolve(defaults: Settings, chosen: Mapping[str, Any], examples: int, words: int, baseline: bool) -> Settings:
    """A task's defaults are for 200,000 words. Less text gets smaller batches and more passes, and more text fewer.

    A baseline has more to learn, so it gets more passes too.
    """
    values: dict[str, Any] = vars(defaults) | {
        "batch_size": min(max(int(examples**0.55 / 6) * 2, 8), defaults.batch_size),
        "epochs": round(defaults.epochs * min((2e5 / words) ** 0.25, 4) * (1.25 if baseline else 1), 1),
    }
    if chosen.get("head") == "linear":
        values |= {"projection": 0, "dropout": 0.1, "learning_rate": 0.005}
        if not baseline:  # a probe sees nothing but the mix
            values |= {"word_size": 0, "character_size": 0}
    return Settings(**(values | dict(chosen)))
