"""An example is a sentence of a document, and its target the ranges that start in it."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, structs

from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.document import Document, Part, Range, Span, Tally
from elmo_cli.documents.reading.wrapping import soft_breaks
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tags import tags_of
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.arrays import Arrays, prefixed
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import label_set
from elmo_cli.tasks.parts.scripts import Script, Scripts, common_scripts, commonest, cut_of
from elmo_cli.tasks.parts.tagging import MAX_CRF_LABELS, MAX_SPAN_LABELS, ChainSchema, chain_targets, with_articles
from elmo_cli.tasks.rarity import Rarity

MOST_LEVELS = 6  # of spans that overlap
_MOST_TRIMS = 2000
_LONGEST_SENTENCE = 400  # words
_SHORT_TEXT = 60  # words; such a text is read whole, since a wrong cut could part a span

Ranges = Sequence[Range]


class SpansSchema(ChainSchema, kw_only=True):
    levels: Annotated[int, Meta(ge=1, le=100)]  # of nested spans
    trims: list[list[Script]]  # what may be cut from a span's first word (side 0), and from its last (side 1)

    @cached_property
    def trimmers(self) -> dict[int, Scripts]:
        """For the sides at which anything is ever cut."""
        return {side: Scripts(scripts) for side, scripts in enumerate(self.trims) if scripts[1:]}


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
            last = index
            yield index


def _sentences(document: Document) -> Iterator[Document]:
    if "" in document.words:
        document = replace(document, words=tuple(filter(None, document.words)))
    offsets, ranges, group = document.offsets(), sorted(RANGES.of(document) or ()), document.group
    firsts = [0, *_cuts(document, offsets)]
    starts = [0, *(offsets[first][0] for first in firsts[1:]), len(document.text)]
    if not group and len(firsts) > 1:
        group = str(document.place) or str(id(document))
    for (first, past), (start, end) in zip(pairwise([*firsts, len(offsets)]), pairwise(starts), strict=True):
        inside = ranges[bisect.bisect_left(ranges, (start,)) : bisect.bisect_left(ranges, (end,))]
        part = Part(document, start, past == len(offsets))
        sentence = Document(
            document.text[start:end], document.words[first:past], group=group, place=document.place, part=part
        )
        moved = [Range(span.start - start, span.end - start, span.label) for span in inside]
        yield sentence if RANGES.of(document) is None else RANGES.put(sentence, moved)


def examples(documents: Iterable[Document]) -> Iterator[Example[Ranges]]:
    for sentence, article in with_articles(sentence for document in documents for sentence in _sentences(document)):
        ranges = RANGES.of(sentence)
        yield Example([sentence], ranges or (), ranges is not None, article)


def labels(example: Example[Ranges], schema: SpansSchema) -> list[str]:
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
            free = (level for level in levels if all(past <= p.span.start or first >= p.span.end for p in level))
            if (level := next(free, None)) is None:
                level = []
                levels.append(level)
            level.append(Placed(Span(first, past, label), text[start : ends[first]], text[starts[past - 1] : end]))
    return [sorted(level) for level in levels]


def _trimmed(words: Sequence[str], levels: list[list[Placed]]) -> Iterator[tuple[str, str]]:
    """What each range leaves out of its first word and of its last."""
    for span, from_start, to_end in (placed for level in levels for placed in level):
        yield words[span.start].removesuffix(from_start), words[span.end - 1].removeprefix(to_end)


def with_common_trims(schema: SpansSchema, rarity: Rarity) -> SpansSchema:
    """They go by a number's length and not its digits, so they also fit numbers that training never saw."""

    def trimmed(text: Document) -> Iterator[tuple[str, str]]:
        return _trimmed(text.words, levels_of(Example([text], RANGES.of(text) or ())))

    if not rarity.least:
        return schema
    trims = [
        common_scripts(rarity, lambda text: (cut_of([part], [], False) for part, _ in trimmed(text) if part)),
        common_scripts(rarity, lambda text: (cut_of([], [part], False) for _, part in trimmed(text) if part)),
    ]
    return structs.replace(schema, trims=trims)


def schema(examples: Sequence[Example[Ranges]], name: str, layout: Layout) -> SpansSchema:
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
    trims = [commonest(scripts, _MOST_TRIMS) for scripts in (prefixes, suffixes)]
    return SpansSchema(labels=kinds, scheme="BIOES", crf=len(kinds) <= MAX_CRF_LABELS, levels=depth, trims=trims)


def _level_targets(examples: Sequence[Example[Ranges]], golds: list[list[Placed]], schema: SpansSchema) -> Arrays:
    """Its tags; and under each side that is trimmed, the `rows` of the spans' words at that side, and their scripts."""
    sentences, words = [], list[str]()
    edges: tuple[list[tuple[int, str]], ...] = [], []
    for example, gold in zip(examples, golds, strict=True):
        sentences.append(tags_of([placed.span for placed in gold], example.size, "BIOES"))
        edges[0].extend((len(words) + placed.span.start, placed.from_start) for placed in gold)
        edges[1].extend((len(words) + placed.span.end - 1, placed.to_end) for placed in gold)
        words += example.documents[0].words
    found = chain_targets(sentences, schema)
    for side, trimmer in schema.trimmers.items():
        if edges[side]:
            rows, kept = zip(*edges[side], strict=True)
            found |= prefixed(side, {"rows": np.array(rows), **trimmer.targets([words[row] for row in rows], kept)})
    return found


def targets(examples: Sequence[Example[Ranges]], schema: SpansSchema) -> Arrays:
    golds, found = list(map(levels_of, examples)), Arrays()
    for depth in range(schema.levels):
        at_depth = [levels[depth] if depth < len(levels) else [] for levels in golds]
        found |= prefixed(depth, _level_targets(examples, at_depth, schema))
    return found
