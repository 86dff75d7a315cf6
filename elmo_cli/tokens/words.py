"""Splitting a line into words, in any script."""

from collections.abc import Callable

import regex

from elmo_cli.documents.document import word_offsets

__all__ = ["SPLITS", "is_unsplit", "word_offsets"]

# A character as a reader counts it: accents, joiners, emoji sequences and a Hangul syllable's parts stay together.
_SYLLABLE = r"(?:\p{HST=L}\p{HST=V}+|\p{HST=LV}\p{HST=V}*|\p{HST=LVT})\p{HST=T}*"
_BASE = rf"\p{{RI}}{{2}}|\p{{HST=L}}{{0,3}}{_SYLLABLE}|[^\s\x1c-\x1f]"
_CHARACTER = rf"(?>{_BASE})(?:[\p{{M}}\u200c\u200d\p{{Emoji_Modifier}}\U000e0020-\U000e007f]|(?<=\u200d)\p{{So}})*+"
# Ideographs and hiragana are words by themselves, as in Unicode's word boundaries (UAX #29).
_LETTER = rf"(?![\p{{Han}}\p{{Hiragana}}〆])(?=[\p{{L}}\p{{N}}_]){_CHARACTER}"
# What may stand inside a word: apostrophes, col·legi, a soft hyphen, Hebrew's abbreviations, 3.5 and 1,000.
_INSIDE = r"""['’‘`´׳״·\xad]|(?<=\p{Hebrew})"(?=\p{Hebrew})|(?<=\d)[.,](?=\d)"""
_WORD = rf"[A-Za-z0-9]++(?!\S)|{_LETTER}(?:(?:{_INSIDE})?{_LETTER})*+|{_CHARACTER}"

SPLITS: dict[str, Callable[[str], list[str]]] = {
    "whitespace": str.split,
    "unicode": regex.compile(_WORD).findall,
    "characters": regex.compile(_CHARACTER).findall,
}


def is_unsplit(word: str) -> bool:
    """Whether a "word" looks like a whole phrase or sequence that was written without spaces."""
    return len(word) >= 20 and sum(map(str.isalpha, word)) >= (40 if word.isascii() else 20) and "/" not in word
