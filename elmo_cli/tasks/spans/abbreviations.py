"""An abbreviation is a span all through its document if what it stands for is one, as in "cystic fibrosis (CF)".

Otherwise it is a span nowhere in it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from elmo_cli.documents.document import Range
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema

_DEFINITION = re.compile(r"(?<=\S)\s*\((\w[\w-]{1,9})[);,]")
_LEAST_USES, _LEAST_SHARE = 20, 0.8  # in the training examples, for a rule to be taken up
_LONGEST = 200  # characters of what an abbreviation stands for

Use = tuple[int, int, int]  # the index of an example, and where an abbreviation starts and ends in it


def _is_short_for(short: str, before: str) -> bool:
    """Whether the last few words have its letters in order, the first at a word's start (Schwartz and Hearst 2003)."""
    words = before.lower().split()[-min(len(short) + 5, 2 * len(short)) :]
    first, *others = filter(str.isalnum, short.lower())
    start = re.search(rf"\b{first}(.*)", " ".join(words))
    rest = iter(start[1] if start else "")
    return bool(start) and all(letter in rest for letter in others)


def _definitions(text: str, spans: Sequence[Range]) -> Iterator[tuple[str, Range | None]]:
    """Each abbreviation, with the span that it stands for, or with None if it stands for other words."""
    for match in _DEFINITION.finditer(text):
        if sum(map(str.isupper, short := match[1])) > 1:
            end = match.start()
            touching = [span for span in spans if span.start < end <= span.end]
            for span in touching:
                if span.end == end and short[0].lower() in text[span.start : end].lower():
                    yield short, span
            is_plain = text[end - 1].isalnum() and match[0].endswith(")")
            if is_plain and not touching and _is_short_for(short, text[max(end - _LONGEST, 0) : end]):
                yield short, None


def _uses(examples: Sequence[Example[object]], spans: Sequence[Sequence[Range]]) -> Iterator[tuple[Use, Range | None]]:
    articles = defaultdict(list)
    for index, example in enumerate(examples):
        articles[id(example.article or example)].append((index, example.documents[0].text))
    for article in articles.values():
        found = [pair for index, text in article for pair in _definitions(text, spans[index])]
        defined = dict(found) | {short: span for short, span in found if span}
        pattern = rf"\b(?:{'|'.join(map(re.escape, sorted(defined, key=len, reverse=True)))})\b"
        for index, text in article if defined else ():
            for match in re.finditer(pattern, text):
                yield (index, *match.span()), defined[match[0]]


def _overlapping(start: int, end: int, spans: Sequence[Range]) -> list[Range]:
    return [span for span in spans if span.start < end and start < span.end]


def revised(
    examples: Sequence[Example[object]], predicted: Sequence[Sequence[Range]], schema: Schema
) -> list[list[Range]]:
    spans = list(map(list, predicted))
    for (index, start, end), meaning in _uses(examples, predicted):
        if not meaning and schema.get("other_abbreviations"):
            spans[index] = [span for span in spans[index] if span[:2] != (start, end)]
        elif meaning and schema.get("abbreviations") and not _overlapping(start, end, spans[index]):
            spans[index].append(meaning._replace(start=start, end=end))
    return list(map(sorted, spans))


def rules_of(examples: Sequence[Example[Sequence[Range]]]) -> Schema:
    """Which of the two rules the annotators kept to."""
    golds, marked, unmarked = [example.gold for example in examples], list[bool](), list[bool]()
    for (index, start, end), meaning in _uses(examples, golds):
        if meaning:
            marked.append(any(span.label == meaning.label for span in _overlapping(start, end, golds[index])))
        else:
            unmarked.append(all(span[:2] != (start, end) for span in golds[index]))
    adds, removes = (len(kept) >= _LEAST_USES and sum(kept) >= _LEAST_SHARE * len(kept) for kept in (marked, unmarked))
    return {"abbreviations": adds, "other_abbreviations": removes}
