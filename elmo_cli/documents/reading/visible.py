"""Text as a reader sees it: without invisible characters, and with words whole that a line's end has broken."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable

import regex

# Unicode's default ignorable code points, and the controls that are not spaces.
_IGNORABLE = r"[\p{DI}\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]"
# Some are part of the spelling: joiners in cursive and Indic scripts, and whatever selects an emoji or a glyph.
_SPELLING = (
    r"(?<=[\p{Arabic}\p{Syriac}](?<=\p{L})[\p{M}\p{DI}]{0,4})\u200c(?=[^\P{DI}\u200c]{0,4}\p{L})"
    r"|(?<=[\p{Arabic}\p{Syriac}](?<=\p{L})[\p{M}\p{DI}]{0,4})\u200d"
    r"|(?<=[\P{InSC=Other}\p{Mongolian}\p{ExtPict}\p{EMod}](?<![\d\s\p{P}\p{DI}])[\p{M}\p{DI}]{0,4})[\u200c\u200d]"
    r"|(?<=[\p{Emoji}\p{S}\p{Han}\p{Mongolian}\p{Myanmar}]\p{Cf}{0,4})[\p{Variation_Selector}\u180e]"
    r"|(?<=\U0001f3f4)[\U000e0020-\U000e007f]+"
)
# In Thai, Khmer and their like, a zero-width space is how the end of a word is written.
_WORD_END = r"(?<=\p{Line_Break=SA}[^\P{DI}\u200b]{0,4})\u200b(?=\p{DI}{0,4}\p{Line_Break=SA})"
_LINE_END = r"[ \t]{0,80}(?:\r\n?|\n)[ \t]{0,80}"
_INVISIBLE = regex.compile(rf"(?P<kept>{_SPELLING})|(?P<space>{_WORD_END})|\xad{_LINE_END}(?=\w)|{_IGNORABLE}")
_may_hide = regex.compile(_IGNORABLE).search
_BROKEN = regex.compile(rf"[-\u2010](?<=\w.)({_LINE_END})(?=\w)")
_BEFORE = regex.compile(r"(?r)(?<![\w/-])\p{L}[\p{L}\p{M}]{1,40}")
_AFTER = regex.compile(r"[\p{Ll}\p{Lo}][\p{L}\p{M}]{1,40}")
_UNBROKEN = regex.compile(rf"[\w-]++(?<=-){_LINE_END}[\w-]+|([\w-]+)")

Knows = Callable[[str], bool]  # whether a string is a word of the language
_NO_WORDING = regex.compile(r"[\p{P}\p{Z}\p{C}]+")


def words_in(text: str) -> Knows:
    """Knows the words of a text, but for the halves of broken ones. They are found only once one is asked for."""
    found = set[str]()

    def knows(word: str) -> bool:
        if not found:
            found.update(["", *_UNBROKEN.findall(Visible(text).text.lower())])
        return word.lower() in found

    return knows


def _is_compound(left: str, right: str, knows: Knows) -> bool:
    """Whether a hyphen would stand between these even within a line, as in well-known."""
    are_words = min(len(left), len(right)) > 2 and knows(left) and knows(right)
    return (are_words or knows(f"{left}-{right}")) and not knows(left + right)


class Visible:
    """`text` is what a reader sees of the written text, and `bounds` leads back to that.

    With `knows`, a word that is hyphenated at a line's end is joined. It keeps the hyphen if it is a compound.
    """

    def __init__(self, written: str, knows: Knows | None = None) -> None:
        self.text, self._passes = written, list[tuple[list[int], list[int]]]()
        if _may_hide(written):
            self._replace(
                [(*m.span(), " " if m["space"] else "") for m in _INVISIBLE.finditer(written) if not m["kept"]]
            )
        if knows and ("\n" in written or "\r" in written):
            self._replace([(self._cut(m, knows), m.end(), "") for m in _BROKEN.finditer(self.text)])

    def _cut(self, broken: regex.Match[str], knows: Knows) -> int:
        left, right = _BEFORE.match(self.text, 0, broken.start()), _AFTER.match(self.text, broken.end())
        return broken.start() if left and right and not _is_compound(left[0], right[0], knows) else broken.start(1)

    def _replace(self, changes: list[tuple[int, int, str]]) -> None:
        """Notes where characters were removed, in the new text, and how many up to there."""
        parts, places, removed, done = [], list[int](), [0], 0
        for start, end, new in changes:
            parts += [self.text[done:start], new]
            places.append(start - removed[-1])
            removed.append(removed[-1] + end - start - len(new))
            done = end
        self.text = "".join(parts) + self.text[done:]
        self._passes.insert(0, (places, removed))

    def bounds(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` was written. What is unseen at its edges is left outside."""
        for places, removed in self._passes:
            start, end = start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)]
        return start, end


def clean(text: str, knows: Knows = lambda _word: False) -> str:
    """What models read of a word or a text: what is visible of it, with composed accents (NFC)."""
    if text.isascii() and text.isprintable():
        return text
    if "\n" in text or "\r" in text or _may_hide(text):
        text = Visible(text, knows).text
    return unicodedata.normalize("NFC", text)


def wording(text: str) -> str:
    """What copies of a text have in common, if they differ only in case, spaces or punctuation."""
    folded = unicodedata.normalize("NFKC", clean(text)).casefold()
    return _NO_WORDING.sub("", folded) or "".join(folded.split())
