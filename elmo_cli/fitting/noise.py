"""Training examples as other people would have typed them: in lower case, in capitals or without accents."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from elmo_cli.tasks.example import Example, Examples
from elmo_cli.tokens.folding import has_both_cases, without_accents

_WORDS = 60_000  # past these, only some examples get a copy, since the language models have to read each


def _plain(word: str) -> str:
    return without_accents(word).lower()


_STYLES: tuple[Callable[[str], str], ...] = (_plain, str.upper, without_accents, str.lower)


def _retyped(example: Example[Any], turn: int) -> Example[Any] | None:
    """In the next style that changes it. It loses its article, which would give the spelling away."""
    styles = _STYLES[turn % len(_STYLES) :] + _STYLES
    for style in styles if any(map(has_both_cases, example.words)) else (without_accents,):
        if (words := [tuple(map(style, text)) for text in example.words]) != example.words:
            return replace(example, retyped=words, article=())
    return None


class Noise:
    """A draw gives an example's retyped copy with a chance of `rate`."""

    def __init__(self, examples: Examples, rate: float) -> None:
        share = min(max(_WORDS / sum(example.size for example in examples), 2 * rate), 1) if rate else 0
        chosen = np.flatnonzero(np.random.default_rng(0).random(len(examples)) < share).tolist()
        self.copies = {n: copy for turn, n in enumerate(chosen) if (copy := _retyped(examples[n], turn))}
        self._examples, self._chance = examples, rate / (share or 1)

    def draw(self, index: int, generator: np.random.Generator) -> Example[Any]:
        is_retyped = index in self.copies and generator.random() < self._chance
        return self.copies[index] if is_retyped else self._examples[index]
