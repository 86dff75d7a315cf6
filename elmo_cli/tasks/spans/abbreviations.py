"""After a span and its abbreviation, as in "cystic fibrosis (CF)", every CF of the document is a span of that label."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from elmo_cli.documents.document import Range
from elmo_cli.tasks.example import Example

_DEFINITION = re.compile(r"\s*\((\w[\w-]{1,9})[);,]")
_LEAST_USES, _LEAST_SHARE = 20, 0.8  # in the training examples, for the rule to be taken up


def _definitions(text: str, spans: Sequence[Range]) -> Iterator[tuple[str, Range]]:
    for span in spans:
        short = match[1] if (match := _DEFINITION.match(text, span.end)) else ""
        if sum(map(str.isupper, short)) > 1 and short[0].lower() in text[span.start : span.end].lower():
            yield short, span


def uses(examples: Sequence[Example[object]], spans: Sequence[Sequence[Range]]) -> Iterator[tuple[int, Range]]:
    """Each use of an abbreviation of one of the examples' `spans`, with the index of its example."""
    articles = defaultdict(list)
    for index, example in enumerate(examples):
        articles[id(example.article or example)].append((index, example.documents[0].text))
    for article in articles.values():
        defined = {short: span for index, text in article for short, span in _definitions(text, spans[index])}
        pattern = rf"\b(?:{'|'.join(map(re.escape, sorted(defined, key=len, reverse=True)))})\b"
        for index, text in article if defined else ():
            for match in re.finditer(pattern, text):
                yield index, defined[match[0]]._replace(start=match.start(), end=match.end())


def is_covered(use: Range, spans: Sequence[Range]) -> bool:
    return any(span.start < use.end and use.start < span.end for span in spans)


def are_labelled(examples: Sequence[Example[Sequence[Range]]]) -> bool:
    """Whether the annotators marked abbreviations in this way."""
    golds = [example.gold for example in examples]
    marked = [is_covered(use, [s for s in golds[n] if s.label == use.label]) for n, use in uses(examples, golds)]
    return len(marked) >= _LEAST_USES and sum(marked) >= _LEAST_SHARE * len(marked)
