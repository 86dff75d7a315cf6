"""F1 of whole spans, or the accuracy of plain tags."""

from collections.abc import Iterable, Sequence

from elmo_cli.documents.document import Span
from elmo_cli.documents.tags import UNKNOWN, spans_of
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.parts.tagging import Tagged
from elmo_cli.tasks.tag.data import Tags, TagSchema
from elmo_cli.tasks.tag.decode import predicted_spans


def score(examples: Sequence[Example[Tags]], predictions: Sequence[Tagged | None], schema: TagSchema) -> metrics.Score:
    if not schema.scheme:
        pairs = [
            [pair for pair in zip(example.gold, tagged.tags if tagged else (), strict=True) if pair[0] != UNKNOWN]
            for example, tagged in zip(examples, predictions, strict=True)
        ]
        true, found = ([pair[side] for sentence in pairs for pair in sentence] for side in (0, 1))
        return metrics.accuracy(true, found, list(map(len, pairs)))

    def numbered(sentences: Iterable[list[Span]]) -> metrics.Labelled:
        return {((n, start, end), label) for n, spans in enumerate(sentences) for start, end, label in spans}

    gold = numbered(spans_of(example.gold, schema.scheme) for example in examples)
    predicted = (predicted_spans(tagged, e.gold, schema) for e, tagged in zip(examples, predictions, strict=True))
    return metrics.span_f1_by_example(gold, numbered(predicted), len(examples))
