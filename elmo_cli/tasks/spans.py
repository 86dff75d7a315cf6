"""Labelled spans, and the schemes that write them as one tag a word."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

OUTSIDE = "O"

_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?", re.S)
# The prefixes of a span's first, middle and last words, and of a span of one word.
_SCHEMES = {"IOB1": "IIII", "BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
_SAME = {"M": "I", "L": "E", "U": "S"}


class Span(NamedTuple):
    start: int
    end: int  # one past the last word
    label: str


def is_span_tag(tag: str) -> bool:
    return tag == OUTSIDE or bool(_TAG.fullmatch(tag))


def _parts(tag: str) -> tuple[str, str]:
    """The prefix as BIOES has it, and the label. A tag of no scheme is a span of one word."""
    if match := _TAG.fullmatch(tag):
        return _SAME.get(match[1], match[1]), match[2] or ""
    return (OUTSIDE, "") if tag == OUTSIDE else ("S", tag)


def spans_of(tags: Sequence[str]) -> list[Span]:
    """In any scheme, by the rules of the CoNLL shared tasks' scorer."""
    spans: list[Span] = []
    is_open = False
    for place, (prefix, label) in enumerate(map(_parts, tags)):
        if is_open and prefix in "IE" and spans[-1].label == label:
            spans[-1] = spans[-1]._replace(end=place + 1)
        elif prefix != OUTSIDE:
            spans.append(Span(place, place + 1, label))
        is_open = prefix in "BI"
    return spans


def _tag(prefix: str, label: str, joiner: str = "-") -> str:
    return f"{prefix}{joiner}{label}" if label else prefix


def tags_of(spans: Iterable[Span], length: int, scheme: str, joiner: str = "-") -> list[str]:
    """`spans` are in order, and do not overlap."""
    tags, before = [OUTSIDE] * length, None
    first, middle, last, alone = tuple(_SCHEMES[scheme])
    for start, end, label in spans:
        prefixes = [alone] if end - start == 1 else [first, *middle * (end - start - 2), last]
        if scheme == "IOB1" and before == (start, label):
            prefixes[0] = "B"
        tags[start:end], before = [_tag(prefix, label, joiner) for prefix in prefixes], (end, label)
    return tags


def scheme_of(sequences: Sequence[Sequence[str]], joiner: str = "-") -> str:
    """The scheme that writes the most of `sequences` as they stand."""
    spanned = [(list(tags), spans_of(tags)) for tags in sequences]
    return max(_SCHEMES, key=lambda name: sum(tags_of(own, len(tags), name, joiner) == tags for tags, own in spanned))


def tag_set(labels: Iterable[str], scheme: str) -> list[str]:
    return [OUTSIDE, *(_tag(prefix, label) for label in labels for prefix in dict.fromkeys(_SCHEMES[scheme]))]


def legal_links(tags: Sequence[str]) -> np.ndarray:
    """Which of these BIO or BIOES tags may follow which, with one more row for the start and column for the end."""
    parts = [*map(_parts, tags), (OUTSIDE, "")]
    must_close = any(prefix == "E" for prefix, _ in parts)

    def may_follow(before: tuple[str, str], after: tuple[str, str]) -> bool:
        if after[0] in "IE":
            return before[0] in "BI" and before[1] == after[1]
        return not (must_close and before[0] in "BI")

    return np.array([[may_follow(before, after) for after in parts] for before in parts])
