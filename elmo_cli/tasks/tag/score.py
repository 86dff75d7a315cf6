"""F1 of whole spans, or the accuracy of plain tags."""

from collections.abc import Iterable, Sequence

from elmo_cli.documents.document import Span
from elmo_cli.documents.tags import spans_of
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.tag.data import Tagged, Tags, predicted_spans


def score(examples: Sequence[Example[Tags]], predictions: Sequence[Tagged | None], schema: Schema) -> metrics.Score:
    if not schema["scheme"]:
        found = [tag for tagged in predictions if tagged for tag in tagged.tags]
        return metrics.accuracy(
            [tag for example in examples for tag in example.gold], found, [len(e.gold) for e in examples]
        )

    def numbered(sentences: Iterable[list[Span]]) -> metrics.Labelled:
        return {((n, start, end), label) for n, spans in enumerate(sentences) for start, end, label in spans}

    gold = numbered(spans_of(example.gold, schema["scheme"]) for example in examples)
    return metrics.span_f1_by_example(
        gold, numbered(predicted_spans(tagged, schema) for tagged in predictions), len(examples)
    )
