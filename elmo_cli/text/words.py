"""Lines to words."""

import unicodedata
from collections.abc import Callable, Iterable

_JOINERS = "\u200c\u200d"
# Ideographs and hiragana are words by themselves, as in Unicode's word boundaries (UAX #29).
_ALONE = ("CJK UNIFIED", "CJK COMPATIBILITY IDEOGRAPH", "HIRAGANA", "IDEOGRAPHIC")


def _is_flag_letter(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"


def _extends(cluster: str, character: str) -> bool:
    return (
        unicodedata.category(character)[0] == "M"
        or character in _JOINERS
        or "\U0001f3fb" <= character <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= character <= "\U000e007f"  # tags
        or (cluster[-1] == "\u200d" and unicodedata.category(character) == "So")
        or (len(cluster) == 1 and _is_flag_letter(cluster) and _is_flag_letter(character))
    )


def _clusters(chunk: str) -> list[str]:
    """Characters as a reader counts them: accents, joiners and emoji sequences stay with their base."""
    if chunk.isascii():
        return list(chunk)
    clusters: list[str] = []
    for character in chunk:
        if clusters and _extends(clusters[-1], character):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def _joins(cluster: str) -> bool:
    first = cluster[0]
    return first == "_" or (first.isalnum() and (first.isascii() or not unicodedata.name(first, "").startswith(_ALONE)))


def _bridges(before: str, mark: str, after: str) -> bool:
    """Whether `mark` is inside a word, as in don't, 3.5 and 1,000."""
    if mark in ".,":
        return before[0].isdigit() and after[0].isdigit()
    return mark in "'’" and _joins(before) and _joins(after)


def _unicode_words(chunk: str) -> list[str]:
    clusters = _clusters(chunk)
    words: list[list[str]] = []
    inside = False
    for place, cluster in enumerate(clusters):
        joins = _joins(cluster) or (0 < place < len(clusters) - 1 and _bridges(*clusters[place - 1 : place + 2]))
        if joins and inside:
            words[-1].append(cluster)
        else:
            words.append([cluster])
        inside = joins
    return ["".join(word) for word in words]


SPLITS: dict[str, Callable[[str], list[str]]] = {
    "whitespace": str.split,
    "unicode": lambda line: [word for chunk in line.split() for word in _unicode_words(chunk)],
    "characters": lambda line: [cluster for chunk in line.split() for cluster in _clusters(chunk)],
}


def word_offsets(text: str, words: Iterable[str]) -> list[tuple[int, int]]:
    """Where each word starts and ends in the text, in which they stand in order."""
    bounds, end = [], 0
    for word in words:
        start = text.index(word, end)
        bounds.append((start, end := start + len(word)))
    return bounds


def is_unsplit(word: str) -> bool:
    """Whether a "word" looks like a whole phrase or sequence that was written without spaces."""
    return len(word) >= 20 and sum(map(str.isalpha, word)) >= (40 if word.isascii() else 20) and "/" not in word
