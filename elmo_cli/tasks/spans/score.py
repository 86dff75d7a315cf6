"""F1 of ranges whose start, end and label are all right."""

from collections.abc import Iterable, Sequence

from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.spans.data import Ranges, SpansSchema
from elmo_cli.tasks.spans.decode import Found


def score(
    examples: Sequence[Example[Ranges]], predictions: Sequence[Found | None], schema: SpansSchema
) -> metrics.Score:
    def numbered(sentences: Iterable[Ranges]) -> metrics.Labelled:
        return {((n, start, end), label) for n, ranges in enumerate(sentences) for start, end, label, _ in ranges}

    gold, found = numbered(e.gold for e in examples), numbered(each.ranges if each else () for each in predictions)
    return metrics.span_f1_by_example(gold, found, len(examples))
