"""Labelled spans, and the schemes that write them as one tag a word."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np

from elmo_cli.documents.document import Span

OUTSIDE = "O"
UNKNOWN = "<not known>"  # the tag of a word that nobody labelled: it has no loss and no score
NOT_KNOWN = frozenset(["-", "?", UNKNOWN])  # as files with span tags write that

Scheme = Literal["IO", "IOB1", "BIO", "BIOES", "BILOU", "BMES"]

_TAG = re.compile(r"([BIMELSU])(?:[-_](.+))?", re.S)
# The prefixes of a span's first, middle and last words, and of a span of one word.
_SCHEMES: dict[Scheme, str] = {"IOB1": "IIII", "BIO": "BIIB", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES"}
_SAME = {"M": "I", "L": "E", "U": "S"}


def is_span_tag(tag: str) -> bool:
    return tag == OUTSIDE or bool(_TAG.fullmatch(tag))


def are_span_tags(tags: Iterable[str]) -> bool:
    """Whether all belong to a scheme such as BIO, and some have both a prefix and a kind."""
    distinct = set(tags) - NOT_KNOWN
    return all(map(is_span_tag, distinct)) and any(len(tag) > 2 for tag in distinct)


@lru_cache(4096)
def _parts(tag: str) -> tuple[str, str]:
    """The prefix as BIOES has it, and the label. A tag without a prefix continues a span."""
    if match := _TAG.fullmatch(tag):
        return _SAME.get(match[1], match[1]), match[2] or ""
    return (OUTSIDE, "") if tag in (OUTSIDE, UNKNOWN) else ("I", tag)


@lru_cache(4096)
def _prefixed(tag: str) -> str:
    return tag if tag in (OUTSIDE, UNKNOWN) or are_span_tags([tag]) else f"I-{tag}"


def spans_of(tags: Sequence[str], scheme: Scheme | None = None) -> list[Span]:
    """By the rules of the CoNLL shared tasks' scorer. Only IO, in which a bare tag is a kind, needs to be named."""
    if scheme == "IO":
        tags = list(map(_prefixed, tags))
    spans: list[Span] = []
    is_open = False
    for index, (prefix, label) in enumerate(map(_parts, tags)):
        if is_open and prefix in "IE" and spans[-1].label == label:
            spans[-1] = spans[-1]._replace(end=index + 1)
        elif prefix != OUTSIDE:
            spans.append(Span(index, index + 1, label))
        is_open = prefix in "BI"
    return spans


def _tag(prefix: str, label: str, joiner: str = "-") -> str:
    return f"{prefix}{joiner}{label}" if label else prefix


def tags_of(spans: Iterable[Span], length: int, scheme: Scheme, joiner: str = "-") -> list[str]:
    """`spans` are in order, and do not overlap."""
    tags, before = [OUTSIDE] * length, None
    for start, end, label in spans:
        if scheme == "IO":
            tags[start:end] = [label] * (end - start)
            continue
        first, middle, last, alone = tuple(_SCHEMES[scheme])
        prefixes = [alone] if end - start == 1 else [first, *middle * (end - start - 2), last]
        if scheme == "IOB1" and before == (start, label):
            prefixes[0] = "B"
        tags[start:end], before = [_tag(prefix, label, joiner) for prefix in prefixes], (end, label)
    return tags


def scheme_of(sequences: Sequence[Sequence[str]], joiner: str = "-") -> Scheme:
    """The scheme that writes the most of `sequences` as they stand."""
    both = [(list(tags), spans_of(tags)) for tags in sequences]
    return max(_SCHEMES, key=lambda name: sum(tags_of(spans, len(tags), name, joiner) == tags for tags, spans in both))


def tag_set(labels: Iterable[str], scheme: Scheme) -> list[str]:
    return [OUTSIDE, *(_tag(prefix, label) for label in labels for prefix in dict.fromkeys(_SCHEMES[scheme]))]


def legal_links(tags: Sequence[str]) -> np.ndarray:
    """(K + 1, K + 1): which of these BIO or BIOES tags may follow which. Index K is a sentence's start or end."""
    prefixes, labels = map(np.array, zip(*map(_parts, tags), (OUTSIDE, ""), strict=True))
    is_open, continues = np.isin(prefixes, ["B", "I"])[:, None], np.isin(prefixes, ["I", "E"])
    return np.where(continues, is_open & (labels[:, None] == labels), ~(is_open & ("E" in prefixes)))


def span_starts(tags: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The same rules as two arrays (K,): the B tag that each tag continues, or -1; and whether it may end a span."""
    parts = list(map(_parts, tags))
    starts = {label: index for index, (prefix, label) in enumerate(parts) if prefix == "B"}
    must_close = any(prefix == "E" for prefix, _ in parts)
    continued = [starts[label] if prefix in "IE" else -1 for prefix, label in parts]
    return np.array(continued), np.array([not (must_close and prefix in "BI") for prefix, _ in parts])
