"""Splitting a line into words, in any script."""

import functools
import re
import unicodedata
from collections.abc import Callable

import regex

from elmo_cli.documents.document import word_offsets

__all__ = ["SPLITS", "is_unsplit", "key_of", "spaced_characters", "word_offsets"]

# A character as a reader counts it: accents, joiners, emoji sequences and a Hangul syllable's parts stay together.
_SYLLABLE = r"(?:\p{HST=L}\p{HST=V}+|\p{HST=LV}\p{HST=V}*|\p{HST=LVT})\p{HST=T}*"
_BASE = rf"\p{{RI}}{{2}}|\p{{HST=L}}{{0,3}}{_SYLLABLE}|[^\s\x1c-\x1f]"
_CHARACTER = rf"(?>{_BASE})(?:[\p{{M}}\u200c\u200d\p{{Emoji_Modifier}}\U000e0020-\U000e007f]|(?<=\u200d)\p{{So}})*+"
# Ideographs and hiragana are words by themselves, as in Unicode's word boundaries (UAX #29).
_LETTER = rf"(?![\p{{Han}}\p{{Hiragana}}〆])(?=[\p{{L}}\p{{N}}_]){_CHARACTER}"
# What may stand inside a word: apostrophes, col·legi, a soft hyphen, Hebrew's abbreviations, 3.5 and 1,000.
_INSIDE = r"""['’‘`´׳״·\xad]|(?<=\p{Hebrew})"(?=\p{Hebrew})|(?<=\d)[.,](?=\d)"""
_WORD = rf"[A-Za-z0-9]++(?!\S)|{_LETTER}(?:(?:{_INSIDE})?{_LETTER})*+|{_CHARACTER}"
_DIGIT = re.compile(r"\d")

SPLITS: dict[str, Callable[[str], list[str]]] = {
    "whitespace": str.split,
    "unicode": regex.compile(_WORD).findall,
    "characters": regex.compile(_CHARACTER).findall,
}
spaced_characters = regex.compile(rf"{_CHARACTER}[\s\x1c-\x1f]*+").findall  # each with the spaces after it


@functools.lru_cache(1 << 17)
def key_of(word: str, dotless_i: bool = False) -> str:
    """Words that differ only in case or in their digits share a vector. In Turkish, I is the capital of dotless i."""
    word = unicodedata.normalize("NFC", word)
    return _DIGIT.sub("0", (word.replace("I", "ı").replace("İ", "i") if dotless_i else word).lower())


def is_unsplit(word: str) -> bool:
    """Whether a "word" looks like a whole phrase or sequence that was written without spaces."""
    return len(word) >= 20 and sum(map(str.isalpha, word)) >= (40 if word.isascii() else 20) and "/" not in word
