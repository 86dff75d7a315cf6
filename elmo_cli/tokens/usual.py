"""Each word in the spelling that the language models know best, which to them is often another word altogether."""

import re
from collections.abc import Sequence
from functools import cached_property, partial

from elmo_cli.documents.reading.visible import clean
from elmo_cli.tokens.cache import by_word
from elmo_cli.tokens.folding import ODD_APOSTROPHES, has_both_cases, respelled, without_accents
from elmo_cli.tokens.tokenizer import PieceTokenizer

_ODD_APOSTROPHE = re.compile(rf"(?<=\w)[{ODD_APOSTROPHES}](?=\w)")


def _in_each_case(word: str) -> list[str]:
    """Also as in Turkish, where I is the capital of dotless i, and İ that of i."""
    dotted = word.replace("İ", "i")
    lower = dict.fromkeys([dotted.lower(), dotted.replace("I", "ı").lower()])
    return [*lower, *(word[:1].upper() + each.capitalize()[len(word[:1].upper()) :] for each in lower), word.upper()]


class UsualSpelling:
    """Restores accents and the corpus's apostrophe; and case, in a text that is all in lower case or all in capitals.

    The tokenizer tells which spelling is the commonest. Stored tasks depend on these rules.
    """

    def __init__(self, tokenizer: PieceTokenizer) -> None:
        self._tokenizer = tokenizer
        self._spell = [by_word(partial(self._usual, keeps_case)) for keeps_case in (False, True)]

    def __reduce__(self) -> tuple[type, tuple[PieceTokenizer]]:
        return UsualSpelling, (self._tokenizer,)

    @cached_property
    def _whole_words(self) -> dict[str, str]:
        """Each word that is one piece, by itself and, unless it is the rarer, by its form without accents."""
        words = self._tokenizer.whole_words()
        plain = {without_accents(word): word for word in reversed(words)}
        return plain | {word: word for word in words}

    def _usual(self, keeps_case: bool, word: str) -> str:
        known, word = self._whole_words, clean(word)
        typed = dict.fromkeys([word, _ODD_APOSTROPHE.sub("'", word)])
        forms = [known.get(form, form) for each in typed for form in ([each] if keeps_case else _in_each_case(each))]
        if any("'" in each or "’" in each for each in typed):
            forms = [respelled(form, mark) for form in forms for mark in "'’ʻ"]
        return min(forms, key=self._tokenizer.rarity) if forms[1:] else forms[0]

    def __call__(self, words: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(self._spell[has_both_cases(words)], words))
