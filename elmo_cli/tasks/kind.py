"""What a task's folder provides to the one loop that fits them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar

import numpy as np
from msgspec import Meta
from torch import Tensor, nn

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.source import Layout, Wanted
from elmo_cli.documents.tags import Scheme
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.settings import Settings

MAX_LABELS, MAX_SPAN_LABELS = 10_000, 500
MAX_HEADS = 5  # that a classifier averages

Target = TypeVar("Target")
Prediction = TypeVar("Prediction")


Script = tuple[Literal["lower", "keep", "capital", "cut"], str, str, str, str]  # see scripts.py


class Segmentation(TypedDict):
    size: Annotated[int, Meta(ge=1, le=8192)]  # of its embeddings and its cells
    spaced_words: bool  # whether a word can hold a space
    splits: list[Script]  # from a multi-word token to its words


class Schema(TypedDict, total=False):
    """What a head needs to know about its training data. It is stored with the task."""

    labels: Annotated[list[str], Meta(max_length=MAX_LABELS)]
    scheme: Scheme | None  # None for plain tags
    joiner: str  # the - or _ between a tag's prefix and its label
    crf: bool  # whether transitions between tags are learned; true if absent
    idf: dict[str, float]  # the inverse document frequency of each word in a baseline classifier's bag of words
    documents: Annotated[int, Meta(gt=0)]  # that those frequencies are from
    buckets: Annotated[int, Meta(gt=0)]  # that rare words are hashed into, to stand in `idf` without their names
    window: Annotated[int, Meta(ge=0)]  # how many words of the other text a word attends to; all if absent
    longest: Annotated[int, Meta(gt=0, le=1_000_000)]  # the longest answer or mention, in words
    may_abstain: bool  # whether a question can have no answer
    density: float  # the most candidate mentions that are kept, per word
    singletons: bool  # whether a cluster can have a single mention
    columns: dict[Literal["upos", "xpos", "feats"], list[str]]  # the tags of each that a treebank fills
    lemmas: list[Script]
    has_heads: bool
    root_labels: list[str]  # the relations that only a root has
    apostrophe: Literal["'", "’"]  # a treebank's usual one, as which the other is read
    segmentation: Segmentation
    levels: Annotated[int, Meta(ge=1, le=100)]  # of nested spans
    trims: list[list[Script]]  # what may be cut from a span's first word, and from its last
    shares: list[Annotated[float, Meta(gt=0, lt=1)]]  # of the training examples that have each label
    thresholds: list[float]  # the least probability, before calibration, at which each label is given
    mean: float  # of the training values
    spread: float  # their standard deviation
    pairs: bool  # whether a value is about two texts
    residues: bool  # whether the words that are tagged are those of a protein or the like
    consensus: str  # of the training sequences, if they are variants of one
    mutations: list[tuple[int, str]]  # each site and residue at which some of them differ from it
    calibration: tuple[Annotated[float, Meta(gt=0)], float]  # see calibration.py
    tool: str  # the annotation tool whose file it was fitted on


class Head(nn.Module, ABC, Generic[Target, Prediction]):
    """`x` (N, width) has a row for each word of each text of each example, in order. No example is blank."""

    def rows(self, examples: Sequence[Example[Target]]) -> np.ndarray | None:
        """A head that reads only some of those rows names them here, and `x` then has no others."""
        return None

    @abstractmethod
    def loss(self, x: Tensor, examples: Sequence[Example[Target]], ctx: Context) -> tuple[Tensor, int]:
        """The summed loss, and the number of terms in the sum."""

    @abstractmethod
    def predict(self, x: Tensor, examples: Sequence[Example[Target]], ctx: Context) -> Sequence[Prediction]:
        """A prediction for each example, which depends on that example alone."""

    def shortened(self, predictions: Sequence[Any]) -> Sequence[Any]:
        """What is kept of one batch's predictions, after several heads' have been averaged."""
        return predictions


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[Target, Prediction]):
    """The parts of one task. In `score` and `annotate`, the prediction for a blank example is None."""

    name: str
    wanted: Wanted  # what the reader of a file has to find
    defaults: Settings
    examples: Callable[[Iterable[Document]], Iterator[Example[Target]]]
    schema: Callable[[Sequence[Example[Target]], str, Layout], Schema]  # from the training examples and their file
    head: Callable[[int, Schema, Settings], Head[Target, Prediction]]  # given the width of its input
    score: Callable[[Sequence[Example[Target]], Sequence[Prediction | None], Schema], Score]
    annotate: Callable[[Example[Target], Prediction | None, Schema], list[Document]]
    labels: Callable[[Example[Target], Schema], Iterable[str]] = lambda _example, _schema: ()  # its gold labels, if any
    baseline_schema: Callable[[Sequence[Example[Target]], Schema], Schema] = lambda _examples, schema: schema
    # The schema with what the dev examples and their predictions decide.
    tuned: Callable[[Sequence[Example[Target]], Sequence[Prediction | None], Schema], Schema] = lambda _e, _p, same: (
        same
    )
    # Counts the examples whose predictions cannot be trusted.
    check_inputs: Callable[[Sequence[Example[Target]], Schema, Tally], None] = lambda _examples, _schema, _tally: None
    other_defaults: Mapping[str, Settings] = field(default_factory=dict)  # for a schema that has such a key
    grows: bool = False  # whether a fit with minutes to spare tries a larger head
    fine_tunes: bool = False  # whether a student goes on from the one before, and the last ends on labelled examples

    def __reduce__(self) -> tuple[object, ...]:
        """Pickled by name, since some of its parts are lambdas."""
        return kind_named, (self.name,)

    def defaults_for(self, schema: Schema) -> Settings:
        return next((own for key, own in self.other_defaults.items() if schema.get(key)), self.defaults)

    def wanted_for(self, schema: Schema | None) -> Wanted:
        return self.wanted._replace(texts=2) if schema and schema.get("pairs") else self.wanted

    @property
    def annotation(self) -> Annotation[Any]:
        assert self.wanted.annotation
        return self.wanted.annotation


def kind_named(name: str) -> Kind[object, object]:
    """Each task is a folder here, whose KIND describes it."""
    if not (name.isidentifier() and Path(__file__).with_name(name).joinpath("head.py").is_file()):
        raise ElmoError(f"There is no task called {name}. If a later elmo made it, upgrade elmo.")
    kind: Kind[object, object] = import_module(f"elmo_cli.tasks.{name}").KIND
    return kind


def reads_mutations(schema: Schema, settings: Settings) -> bool:
    """Whether the head is the one for variants of one sequence."""
    return "consensus" in schema and settings.head != "linear"


def label_set(labels: Iterable[str], name: str, least: int = 2, most: int = MAX_LABELS) -> list[str]:
    """The distinct labels of the file `name`, sorted. Too few or too many are an error."""
    found = sorted(set(labels))
    if len(found) < least:
        has = f"a single class, {found[0]!r}" if found else "no labels"
        raise ElmoError(f"{name} has {has}, so there is nothing to tell apart. Check the file, or give --label.")
    if len(found) > most:
        raise ElmoError(
            f"{name} has {len(found):,} labels, such as {found[0][:30]!r}, and the limit is {most:,}. "
            "Name the right column with --label."
        )
    return found
