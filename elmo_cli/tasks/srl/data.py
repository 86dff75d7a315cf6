"""The target is a frame for each predicate."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from elmo_cli.documents.document import Document, Frame
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import MAX_SPAN_LABELS, Schema, label_set

_LOOK_AHEAD = 2000  # sentences

Frames = Sequence[Frame]


class Roles(NamedTuple):
    frames: list[Frame]  # for the given predicates, or else for those found
    found: list[int]  # the indices of the words that are predicted to be predicates


def examples(documents: Iterable[Document]) -> Iterator[Example[Frames]]:
    """If a file's first sentences have no predicates, it counts as unlabelled, and the head finds them."""
    head = list(islice(documents := iter(documents), _LOOK_AHEAD))
    has_frames = any(document.frames for document in head)
    for document in chain(head, documents):
        has_frames = has_frames or bool(document.frames)
        yield Example([document], document.frames or (), has_frames and document.frames is not None)


def labels(example: Example[Frames], _schema: Schema) -> list[str]:
    return [span.label for frame in example.gold for span in frame.arguments]


def schema(examples: Sequence[Example[Frames]], name: str, _layout: Layout) -> Schema:
    found = (label for example in examples for label in labels(example, {}))
    return {"scheme": "BIO", "labels": label_set(found, name, 1, MAX_SPAN_LABELS)}


def annotate(example: Example[Frames], roles: Roles | None, _schema: Schema) -> list[Document]:
    frames = roles.frames if roles else []
    if example.is_labelled:
        frames = [frame._replace(lemma=given.lemma) for frame, given in zip(frames, example.gold, strict=True)]
    return [replace(example.documents[0], frames=frames)]
