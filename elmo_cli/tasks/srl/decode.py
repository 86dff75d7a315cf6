"""Predicates are found, unless they are given, and then each one's arguments are."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from elmo_cli.documents.annotations.frames import FRAMES, VERB, Frame
from elmo_cli.documents.document import Document, Span
from elmo_cli.documents.tags import span_starts, spans_of
from elmo_cli.kernels.paths import best_legal_paths
from elmo_cli.tasks.arrays import Arrays, cut
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Rescore
from elmo_cli.tasks.srl.data import Frames, RolesSchema, readings

_BATCH_WORDS = 30_000  # decoded at once; a sentence is read once for each predicate


class Roles(NamedTuple):
    frames: list[Frame]  # for the given predicates, or else for those found
    found: list[int]  # the indices of the words that are predicted to be predicates


def _arguments(logs: np.ndarray, lengths: np.ndarray, tags: list[str]) -> Iterator[tuple[list[Span], list[float]]]:
    """Those of each reading, and their confidences."""
    path = best_legal_paths(logs, *span_starts(tags), lengths)
    for ids, chosen in zip(cut(path, lengths), cut(logs[np.arange(len(path)), path], lengths), strict=True):
        spans = spans_of([tags[index] for index in ids])
        yield spans, [float(np.exp(chosen[span.start : span.end].mean())) for span in spans]


def decode(examples: Sequence[Example[Frames]], scores: Arrays, schema: RolesSchema, rescore: Rescore) -> list[Roles]:
    lengths = text_lengths(examples)
    found = [np.flatnonzero(logits > 0).tolist() for logits in cut(scores["predicates"], lengths)]
    predicates = [
        [frame.predicate for frame in e.gold] if e.is_labelled else [Span(word, word + 1, VERB) for word in words]
        for e, words in zip(examples, found, strict=True)
    ]
    every, size = readings(lengths, predicates), _BATCH_WORDS // lengths.max() + 1
    arguments: list[tuple[list[Span], list[float]]] = []
    for first in range(0, len(every["starts"]), size):
        part = {name: array[first : first + size] for name, array in every.items()}
        arguments += _arguments(
            rescore("roles", {"states": scores["states"], **part})["logs"], part["lengths"], schema.tags
        )
    flat = (span for spans in predicates for span in spans)
    frames = [Frame(span, *both) for span, both in zip(flat, arguments, strict=True)]
    return [Roles(*both) for both in zip(cut(frames, map(len, predicates)), found, strict=True)]


def annotate(example: Example[Frames], prediction: Roles | None, schema: RolesSchema) -> list[Document]:
    frames = prediction.frames if prediction else []
    if example.is_labelled:
        frames = [frame._replace(lemma=given.lemma) for frame, given in zip(frames, example.gold, strict=True)]
    return [FRAMES.put(example.documents[0], frames)]
