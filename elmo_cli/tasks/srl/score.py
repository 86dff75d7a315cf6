"""F1 of arguments, as the CoNLL-2005 shared task counts them."""

from collections.abc import Iterable, Sequence

from elmo_cli.documents.annotations.frames import VERB, Frame
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.srl.data import Frames, RolesSchema
from elmo_cli.tasks.srl.decode import Roles


def _arguments(frame: Frame) -> list[tuple[tuple[tuple[int, int], ...], str]]:
    """Each argument's spans and role. A C-X span is part of the X before it, and the verb is not an argument."""
    arguments, latest = list[tuple[list[tuple[int, int]], str]](), dict[str, list[tuple[int, int]]]()
    for start, end, label in frame.arguments:
        role = label.removeprefix("C-")
        if role == label or role not in latest:
            latest[role] = []
            arguments.append((latest[role], role))
        latest[role].append((start, end))
    return [(tuple(parts), role) for parts, role in arguments if role != VERB]


def score(
    examples: Sequence[Example[Frames]], predictions: Sequence[Roles | None], schema: RolesSchema
) -> metrics.Score:
    def arguments(sentences: Iterable[Frames]) -> metrics.Labelled:
        frames = ((n, k, frame) for n, sentence in enumerate(sentences) for k, frame in enumerate(sentence))
        return {((n, k, parts), role) for n, k, frame in frames for parts, role in _arguments(frame)}

    roles = [prediction or Roles([], []) for prediction in predictions]
    result = metrics.span_f1_by_example(
        arguments(e.gold for e in examples), arguments(predicted.frames for predicted in roles), len(examples)
    )
    given: metrics.Labelled = {((n, f.predicate.start), VERB) for n, e in enumerate(examples) for f in e.gold}
    found: metrics.Labelled = {((n, word), VERB) for n, predicted in enumerate(roles) for word in predicted.found}
    return result._replace(others=result.others | {"predicate_f1": metrics.span_f1(given, found).score})
