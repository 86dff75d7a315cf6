"""The ways in which tools count a position in a text. Inside elmo, offsets count code points."""

import bisect
from collections.abc import Callable, Sequence

import regex

CODE_POINTS, UTF16, GRAPHEMES = "code points", "UTF-16 units", "grapheme clusters"

_CLUSTER = regex.compile(r"\X")
# doccano's grapheme-splitter follows Unicode 10, in which a virama does not join two consonants into one cluster.
_AFTER_VIRAMA = regex.compile(r"(?<=[\p{M}\u200c\u200d])(?=\p{L})\p{GCB=Other}")

# For each unit of a text, the code point that it starts in.
UNITS: dict[str, Callable[[str], Sequence[int]]] = {
    CODE_POINTS: lambda text: range(len(text)),
    UTF16: lambda text: [n for n, character in enumerate(text) for _ in range(1 + (character > "\uffff"))],
    GRAPHEMES: lambda text: sorted({m.start() for rule in (_CLUSTER, _AFTER_VIRAMA) for m in rule.finditer(text)}),
    "CRLF as one character, or no byte-order mark": lambda text: [
        match.start() for match in regex.finditer("\r\n|[^\ufeff]", text)
    ],
    "UTF-8 bytes": lambda text: [n for n, character in enumerate(text) for _ in character.encode()],
}


class Offsets:
    """Converts between a text's code points and one of the `UNITS`."""

    def __init__(self, text: str, unit: str) -> None:
        self._starts = [*UNITS[unit](text), len(text)]

    def code_point(self, offset: int) -> int:
        """-1 if the offset is outside the text, or inside a character."""
        starts = self._starts
        return (
            starts[offset] if 0 <= offset < len(starts) and bisect.bisect_left(starts, starts[offset]) == offset else -1
        )

    def in_units(self, start: int, end: int) -> tuple[int, int]:
        """A span that starts or ends inside a unit takes in all of it."""
        first = self._starts[bisect.bisect_right(self._starts, start) - 1]
        return bisect.bisect_left(self._starts, first), bisect.bisect_left(self._starts, end)
