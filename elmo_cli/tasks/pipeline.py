"""From documents to predictions in three steps: features, a network's scores, and decoding. None needs torch here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from elmo_cli.documents.annotations.base import Wanted, joined
from elmo_cli.documents.annotations.marks import marked
from elmo_cli.documents.document import Document, Split, Tally
from elmo_cli.documents.source import Columns
from elmo_cli.errors import log
from elmo_cli.tasks.arrays import Arrays, in_batches
from elmo_cli.tasks.calibration import calibrated
from elmo_cli.tasks.dictionary import Dictionary
from elmo_cli.tasks.example import Example, Examples
from elmo_cli.tasks.features import Batch, batch_of
from elmo_cli.tasks.kind import AnyKind, Schema, Segmenter
from elmo_cli.tasks.settings import Settings
from elmo_cli.tasks.vocabulary import Vocabulary
from elmo_cli.tokens.splitter import Splitter
from elmo_cli.tokens.words import SPLITS

if TYPE_CHECKING:
    from elmo_cli.kernels.backend import Backend

LEARNED = "learned"  # a way to split raw text, beside SPLITS: as the training file was

_CHUNK_WORDS = 9000  # the states of two chunks are held at once


class Scorer(Protocol):
    """The middle step: one network, from arrays to arrays."""

    def scores(self, batch: Batch) -> Arrays: ...

    def rescore(self, method: str, given: Arrays) -> Arrays: ...


@dataclass(frozen=True)
class Running:
    """How examples are run. `advance` is called with the number of words that were just done."""

    backend: "Backend"
    batch_size: int = 64
    advance: Callable[[int], None] = lambda _: None


def examples_of(kind: AnyKind, documents: Iterable[Document], split: Split) -> Iterator[Example[Any]]:
    cached_split = lru_cache(4)(split)  # a passage comes again with each of its questions
    return kind.examples(document.split(cached_split) for document in documents)


def _chunks(examples: Iterable[Example[Any]]) -> Iterator[Examples]:
    """An article stays in one chunk, since each of its sentences needs the states of all."""
    chunk, words = [], 0
    for example in examples:
        chunk.append(example)
        words += example.size + 1
        if words >= _CHUNK_WORDS and not (example.article and example.article[-1] is not example.documents[0]):
            yield chunk
            chunk, words = [], 0
    if chunk:
        yield chunk


@dataclass(kw_only=True)
class Pipeline(ABC):
    """All of a fitted task but its networks, which a subclass supplies."""

    kind: AnyKind
    schema: Schema
    settings: Settings
    vocabulary: Vocabulary
    split: str
    columns: Columns | None  # of the training file
    trained_on: frozenset[str] = frozenset()  # a digest of each example
    unlabelled: frozenset[str] = frozenset()  # the same, of the raw texts that a student learned from
    segmenter: Segmenter | None = None
    dictionary: Dictionary | None = None

    @abstractmethod
    def scorers(self, examples: Examples, backend: "Backend") -> AbstractContextManager[Sequence[Scorer]]:
        """Runs the language models on the examples, and gives the networks that can then score them."""

    @property
    def wanted(self) -> Wanted:
        return self.kind.wanted(self.schema)

    @property
    def marks_spans(self) -> bool:
        return self.kind.marks_spans(self.schema)

    @cached_property
    def splitter(self) -> Split:
        """From raw text to words. Where the training file gave the words, they come out as it had them."""
        if self.split == LEARNED or (self.wanted.needs_words and self.split == "unicode"):
            return self.vocabulary.splitter(generalise=self.split == LEARNED)
        return SPLITS[self.split]

    def batch_of(self, examples: Sequence[Example[Any]], generator: np.random.Generator | None = None) -> Batch:
        """Training gives its `generator`."""
        batch = batch_of(examples, self.kind, self.schema, self.settings, self.vocabulary)
        if self.dictionary:
            found = self.dictionary.features([words for each in examples for words in each.words], generator)
            batch.features["dictionary"] = found[batch.features.get("rows", slice(None))]
        return batch

    def predict_batch(self, examples: Examples, scorers: Sequence[Scorer]) -> Sequence[Any]:
        """The three steps. Several networks' scores are averaged."""
        batch = self.batch_of(examples)
        scores, *others = [scorer.scores(batch) for scorer in scorers]
        if others:
            scores = {name: np.mean([each[name] for each in (scores, *others)], 0) for name in scores}
        return self.kind.decode(examples, scores, self.schema, scorers[0].rescore)

    def predict_examples(
        self, examples: Examples, scorers: Sequence[Scorer], backend: "Backend", batch_size: int = 64
    ) -> list[Any]:
        """A prediction for each, or None for a blank one. Batches of similar lengths are shared among the threads."""
        sizes = [example.size for example in examples]
        order = sorted((n for n, example in enumerate(examples) if not example.is_blank), key=lambda n: -sizes[n])
        batches = list(in_batches(order, sizes, batch_size, 1))
        predictions: list[Any] = [None] * len(examples)
        with backend.pool() as threads:
            results = threads.map(lambda batch: self.predict_batch([examples[n] for n in batch], scorers), batches)
            for batch, found in zip(batches, results, strict=True):
                for index, prediction in zip(batch, found, strict=True):
                    predictions[index] = prediction
        return predictions

    def predict_stream(self, examples: Iterable[Example[Any]], running: Running) -> Iterator[tuple[Example[Any], Any]]:
        """Each with its prediction, in memory that does not grow with their number."""

        def work(chunk: Examples, backend: "Backend") -> tuple[Examples, list[Any]]:
            with self.scorers(chunk, backend) as scorers:
                return chunk, self.predict_examples(chunk, scorers, backend, running.batch_size)

        with Tally() as tally:
            for chunk, predictions in running.backend.overlap(work, _chunks(examples), ahead=2):
                running.advance(sum(example.size for example in chunk))
                self.kind.check_inputs(chunk, self.schema, tally)
                yield from zip(chunk, predictions, strict=True)

    def annotate(self, example: Example[Any], prediction: Any) -> list[Document]:
        """Its documents with the prediction, whose confidences are calibrated."""
        documents = self.kind.annotate(example, prediction, self.schema)
        return [calibrated(document, self.kind.annotation, self.schema) for document in documents]

    def predict(self, documents: Iterable[Document], running: Running) -> Generator[Document, None, None]:
        """Each document with its prediction, in order."""
        if self.segmenter:
            documents = self.segmenter.segment(documents, running.backend)
        elif isinstance(self.splitter, Splitter) and self.splitter.is_approximate:
            documents = _warning_of_raw_text(documents)
        examples = examples_of(self.kind, self.kind.from_raw_text(documents, self.schema, self.splitter), self.splitter)
        parts = (document for pair in self.predict_stream(examples, running) for document in self.annotate(*pair))
        for document in joined(parts, self.kind.annotation):
            yield marked(document, self.kind.annotation)


def _warning_of_raw_text(documents: Iterable[Document]) -> Iterator[Document]:
    has_warned = False
    for document in documents:
        if document.text and not document.words and not has_warned:
            has_warned = True
            log.warning(
                "In the training file, spaces do not mark where words end. Raw text is split by matching its words, "
                'so others may be cut wrongly. To be exact, give the words, as in {"words": ["...", "..."]}.'
            )
        yield document
