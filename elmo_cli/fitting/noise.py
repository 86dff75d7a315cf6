"""Training examples as other people would have typed them: in another case, or without accents or marks."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from elmo_cli.documents.document import from_words
from elmo_cli.tasks.example import Example, Examples
from elmo_cli.tasks.parts.ngrams import are_marks
from elmo_cli.tokens.folding import has_both_cases, without_accents

_WORDS = 60_000  # past these, only some examples get a copy, since the language models have to read each


def _plain(word: str) -> str:
    return without_accents(word).lower()


_STYLES: tuple[Callable[[str], str], ...] = (_plain, str.upper, without_accents, str.lower)


def _stripped(example: Example[Any]) -> Example[Any]:
    """The language models must read it again: the states of the other words would give an emoji away."""
    (words,) = example.words
    kept = [word for word, is_mark in zip(words, are_marks(words), strict=True) if not is_mark]
    return replace(example, documents=[from_words(kept)], article=()) if 0 < len(kept) < len(words) else example


def _retyped(example: Example[Any], turn: int) -> Example[Any]:
    """In the next style that changes it. It loses its article, which would give the spelling away."""
    styles = _STYLES[turn % len(_STYLES) :] + _STYLES
    for style in styles if any(map(has_both_cases, example.words)) else (without_accents,):
        if (words := [tuple(map(style, text)) for text in example.words]) != example.words:
            return replace(example, retyped=words, article=())
    return example


class Noise:
    """A draw gives an example's retyped copy with a chance of `rate`. If it `strips`, a copy also loses its marks."""

    def __init__(self, examples: Examples, rate: float, strips: bool = False) -> None:
        share = min(max(_WORDS / sum(example.size for example in examples), 2 * rate), 1) if rate else 0
        chosen = np.flatnonzero(np.random.default_rng(0).random(len(examples)) < share).tolist()
        copies = (_retyped(_stripped(examples[n]) if strips else examples[n], turn) for turn, n in enumerate(chosen))
        self.copies = {n: copy for n, copy in zip(chosen, copies, strict=True) if copy is not examples[n]}
        self._examples, self._chance = examples, rate / (share or 1)

    def draw(self, index: int, generator: np.random.Generator) -> Example[Any]:
        is_retyped = index in self.copies and generator.random() < self._chance
        return self.copies[index] if is_retyped else self._examples[index]
