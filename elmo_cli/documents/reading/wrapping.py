"""Hard-wrapped text, whose lines end wherever the next word would not fit."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import regex

_STOPS = tuple(""".!?…"'”’»)。！？؟।።""")
_SENTENCE_END = regex.compile(r"\p{STerm}(?![A-Za-z\d])")
_WIDTHS = range(30, 131)
_MOST_LINES = 10_000  # of a paragraph


def _is_full(line: str, below: str, width: float) -> bool:
    """Whether the first word below would hardly have fitted on the line."""
    return bool(below.strip()) and len(line.rstrip()) + len(below.split(None, 1)[0][:20]) >= 0.9 * width


def wrapped_width(lines: Sequence[str]) -> int:
    """The width at which prose is wrapped, or 0. Short texts of one length are not wrapped prose."""
    pairs = [(line.rstrip(), below.strip()) for line, below in pairwise(lines) if line.strip() and below.strip()]
    if len(pairs) < 3 or (width := sorted(len(line) for line, _ in pairs)[len(pairs) * 9 // 10]) not in _WIDTHS:
        return 0
    full = sum(_is_full(line, below, width) for line, below in pairs)
    inside = sum(not line.endswith(_STOPS) and not below[0].isupper() for line, below in pairs)
    stops = sum(bool(_SENTENCE_END.search(line)) for line in lines)
    return width if full > 0.7 * len(pairs) and inside > 0.45 * len(pairs) and stops > 0.1 * len(pairs) else 0


def paragraphs(lines: Iterable[str], width: int) -> Iterator[list[str]]:
    """The lines of each. One ends at a blank line, which stands alone, or where a sentence ends on a short line."""
    block: list[str] = []
    for line in lines:
        above = block[-1].rstrip() if block else ""
        has_ended = len(above) > 1.5 * width or (above.endswith(_STOPS) and not _is_full(above, line, 0.8 * width))
        if block and (has_ended or not above or not line.strip() or len(block) == _MOST_LINES):
            yield block
            block = []
        block.append(line)
    if block:
        yield block


def soft_breaks(text: str) -> set[int]:
    """The index of each newline that only wraps a line, and so ends no sentence or heading."""
    lines = text.split("\n")
    width = max((len(line.rstrip()) for line in lines if len(line) in _WIDTHS), default=0)
    ends = zip(accumulate(len(line) + 1 for line in lines), pairwise(lines), strict=False)
    return {end - 1 for end, (line, below) in ends if width and len(line) in _WIDTHS and _is_full(line, below, width)}
