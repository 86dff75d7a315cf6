"""The target is a frame for each predicate."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import numpy as np

from elmo_cli.documents.annotations.frames import FRAMES, Frame
from elmo_cli.documents.document import Document, Span
from elmo_cli.documents.source import Layout
from elmo_cli.documents.tags import tag_set, tags_of
from elmo_cli.tasks.arrays import Arrays, starts_of
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Schema, label_set
from elmo_cli.tasks.parts.tagging import MAX_SPAN_LABELS

_LOOK_AHEAD = 2000  # sentences

Frames = Sequence[Frame]


class RolesSchema(Schema, kw_only=True):
    def __post_init__(self) -> None:
        if len(self.labels) > MAX_SPAN_LABELS:
            raise ValueError("it has too many roles")

    @cached_property
    def tags(self) -> list[str]:
        return tag_set(self.labels, "BIO")


def examples(documents: Iterable[Document]) -> Iterator[Example[Frames]]:
    """If a file's first sentences have no predicates, it counts as unlabelled, and the head finds them."""
    documents = iter(documents)
    head = list(islice(documents, _LOOK_AHEAD))
    has_frames = any(map(FRAMES.of, head))
    for document in chain(head, documents):
        frames = FRAMES.of(document)
        has_frames = has_frames or bool(frames)
        yield Example([document], frames or (), has_frames and frames is not None)


def labels(example: Example[Frames], schema: RolesSchema | None = None) -> list[str]:
    return [span.label for frame in example.gold for span in frame.arguments]


def schema(examples: Sequence[Example[Frames]], name: str, layout: Layout) -> RolesSchema:
    return RolesSchema(labels=label_set(chain.from_iterable(map(labels, examples)), name, 1, MAX_SPAN_LABELS))


def readings(lengths: np.ndarray, predicates: Sequence[Sequence[Span]]) -> Arrays:
    """A sentence is read once for each predicate. For each reading: its sentence's rows, and its predicate's words."""
    sentences = np.repeat(np.arange(len(lengths)), list(map(len, predicates)))
    first, last = np.array([(span.start, span.end - 1) for spans in predicates for span in spans], int).reshape(-1, 2).T
    return {"starts": starts_of(lengths)[sentences], "lengths": lengths[sentences], "first": first, "last": last}


def targets(examples: Sequence[Example[Frames]], schema: RolesSchema) -> Arrays:
    ids = {tag: index for index, tag in enumerate(schema.tags)}
    tags = [ids[tag] for e in examples for frame in e.gold for tag in tags_of(frame.arguments, e.size, "BIO")]
    predicates = [[frame.predicate for frame in example.gold] for example in examples]
    return {**readings(text_lengths(examples), predicates), "tags": np.array(tags)}
