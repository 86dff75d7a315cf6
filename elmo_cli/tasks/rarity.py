"""What is common enough in the labelled text for a task to store it: what several documents have.

A name that one document repeats is as rare as a name that it has once.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import TypeVar

from elmo_cli.documents.document import Document
from elmo_cli.documents.reading.visible import wording
from elmo_cli.tasks.example import Example
from elmo_cli.tokens.words import key_of

Item = TypeVar("Item", bound=Hashable)

_PASSAGE = 10  # consecutive sentences that count as one document, where a file marks none
_LEAST_FIRST_TEXTS = 20  # with fewer, the first text of a pair is a prompt and not a document
BUCKETS_A_WORD = 6  # so about one word in seven, of any list, falls into the bucket of a rare word


def _document_numbers(examples: Sequence[Example[object]], least: int, are_sentences: bool) -> list[int]:
    """A file of fewer than `least` documents is read as if it marked none."""
    firsts = [example.documents[0] for example in examples]
    unmarked: list[Hashable] = list(range(len(firsts)))
    if are_sentences:
        unmarked = [number // min(max(len(firsts) // 10, 1), _PASSAGE) for number in range(len(firsts))]
    elif len({text.words for text in firsts}) >= _LEAST_FIRST_TEXTS:
        unmarked = [text.words for text in firsts]
    marked = [text.group or name for text, name in zip(firsts, unmarked, strict=True)]
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(name, len(numbers)) for name in (marked if len(set(marked)) >= least else unmarked)]


class Rarity:
    """Copies of a text belong to the first document that has it, whatever their case, punctuation and digits."""

    def __init__(self, examples: Sequence[Example[object]], least: int, are_sentences: bool) -> None:
        """A `least` of 0 gives the tables that a fit of version 2 began with."""
        self.least, firsts = least, dict[str, int]()
        self.texts = [  # each with the number of its document
            (text, firsts.setdefault(wording("".join(map(key_of, text.words))), number))
            for example, number in zip(examples, _document_numbers(examples, least, are_sentences), strict=True)
            for text in example.texts
        ]

    def counts(self, items_of: Callable[[Document], Iterable[Item]]) -> dict[Item, int]:
        """The items that at least `least` documents have, and how many do."""
        by_document = defaultdict[int, list[Document]](list)
        for text, number in self.texts:
            by_document[number].append(text)
        counts = Counter(chain.from_iterable(set(chain(*map(items_of, texts))) for texts in by_document.values()))
        return {item: count for item, count in counts.items() if count >= self.least}

    def common(self, items_of: Callable[[Document], Iterable[Item]]) -> set[Item]:
        return set(self.counts(items_of))


def bucket_of(key: str, buckets: int) -> str:
    """A rare word's stand-in, which a great many others share (Weinberger et al. 2009). No key has a capital."""
    return f"B{zlib.crc32(key.encode(errors='replace')) % buckets:x}" if buckets else "B"
