"""A word without what people often leave out when they type it. Stored models and tasks depend on these rules."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache

# Of Latin, Greek and Cyrillic; Hebrew's points; Arabic's vowels, hamza and tatweel; Devanagari's nukta.
# In most other scripts a mark is never optional.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0655\u0670\u093c]")
_OWN_LETTERS = "йЙїЇўЎئ"  # they decompose, but nobody types them without the mark
ODD_APOSTROPHES = "‘`´ʼʻ׳"
# What another keyboard gives for these: Turkish dotless i, and Persian's yeh and keheh.
_STAND_INS = {"ı": "i", "\u06cc": "\u064a", "\u06a9": "\u0643"} | dict.fromkeys(f"’{ODD_APOSTROPHES}", "'")


def respelled(text: str, apostrophe: str) -> str:
    """With that apostrophe for the straight and the curly one, if it is not empty."""
    return text.replace("'", apostrophe).replace("’", apostrophe) if apostrophe else text


def all_respelled(words: Sequence[str], apostrophe: str) -> Sequence[str]:
    other = "’" if apostrophe == "'" else "'"
    return [word.replace(other, apostrophe) for word in words] if apostrophe and other in "".join(words) else words


@cache
def _plain(character: str) -> str:
    """Letters such as ɗ and ł do not decompose, but their names say what they are made from."""
    if character in _STAND_INS or character in _OWN_LETTERS:
        return _STAND_INS.get(character, character)
    if base := re.match(r"LATIN (SMALL|CAPITAL) LETTER (\w) WITH", unicodedata.name(character, "")):
        return base[2].lower() if base[1] == "SMALL" else base[2]
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", character)))


def without_accents(word: str) -> str:
    """With straight apostrophes, too, and one form of a letter that differs between keyboards."""
    return word if word.isascii() else "".join(map(_plain, word)) or word


@cache
def _sounds(character: str) -> str:
    name = unicodedata.name(character, "").split()
    return name[-1].lower() if "SYLLABLE" in name else character


def in_letters(word: str) -> str:
    """Without accents, and with Ethiopic's or Hangul's syllables spelled out, since a suffix may alter part of one."""
    return word if word.isascii() else "".join(map(_sounds, without_accents(word)))


def has_both_cases(words: Sequence[str]) -> bool:
    text = "".join(words)
    return text.lower() != text != text.upper()
