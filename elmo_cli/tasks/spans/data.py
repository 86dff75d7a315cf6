"""An example is a sentence of a document, and its target the ranges that start in it."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

from elmo_cli.documents.document import Document, Part, Range, Span, Tally
from elmo_cli.documents.source import Layout
from elmo_cli.documents.wrapping import soft_breaks
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import MAX_SPAN_LABELS, Schema, label_set
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.scripts import Script, common_scripts, commonest, cut_of
from elmo_cli.tasks.tag.data import MAX_CRF_LABELS, articles

MOST_LEVELS = 6  # of spans that overlap
_MOST_TRIMS = 2000
_LONGEST_SENTENCE = 400  # words
_SHORT_TEXT = 60  # words; such a text is read whole, since a wrong cut could part a span

Ranges = Sequence[Range]


class Found(NamedTuple):
    ranges: Ranges
    confidences: Sequence[float]  # of each word's tags


def _cuts(document: Document, offsets: Sequence[tuple[int, int]]) -> Iterator[int]:
    """The words at which a sentence surely starts: not after `Dr.` or `U.S.`, nor in lower case."""
    words, text, last = document.words, document.text, 0
    likely = set(accumulate(document.sentence_lengths())) if len(words) > _SHORT_TEXT else set()
    wraps = soft_breaks(text) if likely else set()
    for index in range(1, len(words)) if likely else ():
        gap, stem = text[offsets[index - 1][1] : offsets[index][0]], words[index - 2]
        is_short_form = (
            words[index - 1] == "." and len(stem) < 4 and stem.isalpha() and not (stem[1:] and stem.isupper())
        )
        ends_line = "\n" in gap and offsets[index - 1][1] + gap.index("\n") not in wraps
        is_sure = (index in likely and not is_short_form) or ends_line
        if (is_sure and not words[index][0].islower()) or gap.count("\n") > 1 or index - last >= _LONGEST_SENTENCE:
            yield (last := index)


def _sentences(document: Document) -> Iterator[Document]:
    if "" in document.words:
        document = replace(document, words=tuple(filter(None, document.words)))
    offsets, ranges, group = document.offsets(), sorted(document.ranges or ()), document.group
    firsts = [0, *_cuts(document, offsets)]
    starts = [0, *(offsets[first][0] for first in firsts[1:]), len(document.text)]
    group = group or (str(document.place) or str(id(document))) * (len(firsts) > 1)
    for (first, past), (start, end) in zip(pairwise([*firsts, len(offsets)]), pairwise(starts), strict=True):
        own = ranges[bisect.bisect_left(ranges, (start,)) : bisect.bisect_left(ranges, (end,))]
        yield Document(
            document.text[start:end],
            document.words[first:past],
            ranges=None if document.ranges is None else [Range(a - start, b - start, label) for a, b, label, _ in own],
            group=group,
            place=document.place,
            part=Part(document, start, past == len(offsets)),
        )


def examples(documents: Iterable[Document]) -> Iterator[Example[Ranges]]:
    for article in articles(sentence for document in documents for sentence in _sentences(document)):
        shared = article if len(article) > 1 else ()
        yield from (Example([own], own.ranges or (), own.ranges is not None, shared) for own in article)


def labels(example: Example[Ranges], _schema: Schema) -> list[str]:
    return [span.label for span in example.gold]


class Placed(NamedTuple):
    """A range as the words that it touches, and what it keeps of the first and of the last."""

    span: Span
    from_start: str
    to_end: str


def levels_of(example: Example[Ranges]) -> list[list[Placed]]:
    """The ranges, dealt into sets that do not overlap, longest first. Those that leave the sentence are left out."""
    text, levels = example.documents[0].text, list[list[Placed]]()
    starts, ends = zip(*example.documents[0].offsets(), strict=True) if example.gold else ((), ())
    for start, end, label, _ in sorted(example.gold, key=lambda span: (span.start - span.end, span)):
        first, past = bisect.bisect_right(ends, start), bisect.bisect_left(starts, end)
        if end <= len(text) and first < past:
            free = (own for own in levels if all(past <= p.span.start or first >= p.span.end for p in own))
            if (level := next(free, None)) is None:
                levels.append(level := [])
            level.append(Placed(Span(first, past, label), text[start : ends[first]], text[starts[past - 1] : end]))
    return [sorted(level) for level in levels]


def _trimmed(words: Sequence[str], levels: list[list[Placed]]) -> Iterator[tuple[str, str]]:
    """What each range leaves out of its first word and of its last."""
    for span, from_start, to_end in (placed for level in levels for placed in level):
        yield words[span.start].removesuffix(from_start), words[span.end - 1].removeprefix(to_end)


def common_trims(rarity: Rarity) -> list[list[Script]]:
    """They go by a number's length and not its digits, so they also fit numbers that training never saw."""

    def trimmed(text: Document) -> Iterator[tuple[str, str]]:
        return _trimmed(text.words, levels_of(Example([text], text.ranges or ())))

    return [
        common_scripts(rarity, lambda text: (cut_of([part], [], False) for part, _ in trimmed(text) if part)),
        common_scripts(rarity, lambda text: (cut_of([], [part], False) for _, part in trimmed(text) if part)),
    ]


def schema(examples: Sequence[Example[Ranges]], name: str, _layout: Layout) -> Schema:
    if not any(example.gold for example in examples):
        raise ElmoError(f"No text of {name} has a span. Check the export, or name the spans' column with --label.")
    kinds = label_set((span.label for example in examples for span in example.gold), name, 1, MAX_SPAN_LABELS)
    depth, edges = 1, list[tuple[str, str]]()
    with Tally() as tally:
        for example in examples:
            levels = levels_of(example)
            lost = len(example.gold) - sum(map(len, levels))
            tally.add("spans that run on into another sentence, which are not learned", *[example.place] * lost)
            deep = [example.place] * sum(map(len, levels[MOST_LEVELS:]))
            tally.add(f"spans under more than {MOST_LEVELS - 1} others, which are not learned", *deep)
            depth = min(max(depth, len(levels)), MOST_LEVELS)
            edges += _trimmed(example.documents[0].words, levels)
    prefixes, suffixes = (Script(old_prefix=part) for part, _ in edges), (Script(old_suffix=part) for _, part in edges)
    return {
        "scheme": "BIOES",
        "labels": kinds,
        "crf": len(kinds) <= MAX_CRF_LABELS,
        "levels": depth,
        "trims": [list(commonest(scripts, _MOST_TRIMS)) for scripts in (prefixes, suffixes)],
    }


def annotate(example: Example[Ranges], found: Found | None, _schema: Schema) -> list[Document]:
    ranges, confidences = found or Found([], [])
    return [replace(example.documents[0], ranges=ranges, confidences=confidences)]
