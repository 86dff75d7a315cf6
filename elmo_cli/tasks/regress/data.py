"""The target is a number, and a prediction is an array (1,) of it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.sequences import are_residues
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.classify import data as classify
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.pair.data import WINDOW
from elmo_cli.tasks.regress.mutations import consensus_of, is_variant, mutations, residues_of


def examples(documents: Iterable[Document]) -> Iterator[Example[float]]:
    return (Example([document], document.value or 0.0, document.value is not None) for document in documents)


def schema(examples: Sequence[Example[float]], name: str, _layout: Layout) -> Schema:
    values = np.array([example.gold for example in examples])
    if not np.ptp(values):
        raise ElmoError(f"Every value in {name} is {values[0]:g}, so there is nothing to learn. Check --label.")
    found: Schema = {"mean": float(values.mean()), "spread": float(values.std())}
    if examples[0].documents[0].second:
        return {**found, "pairs": True, "window": WINDOW}
    texts = [example.texts[0] for example in examples]
    if consensus := consensus_of(texts):
        log.warning(f"The sequences of {name} are variants of one, so each is read as its mutations.")
        seen = {mutation[:2] for text in texts for mutation in mutations(consensus, residues_of(text))}
        return {**found, "consensus": consensus, "mutations": sorted(seen)}
    return found


def baseline_schema(examples: Sequence[Example[Any]], found: Schema) -> Schema:
    if "pairs" in found or "consensus" in found:
        return found
    bag = classify.baseline_schema(examples, {"labels": ["value"]})
    return {**found, "idf": bag["idf"], "documents": bag["documents"]}


def check_inputs(examples: Sequence[Example[float]], schema: Schema, tally: Tally) -> None:
    def is_near(text: Document) -> bool:
        return are_residues([text]) and is_variant(schema["consensus"], residues_of(text))

    if "consensus" in schema:
        far = (e.place for e in examples if not (e.is_blank or is_near(e.texts[0])))
        tally.add("sequences that are far from the variants' consensus, for which predictions are guesses", *far)


def annotate(example: Example[float], value: np.ndarray | None, _schema: Schema) -> list[Document]:
    return [replace(example.documents[0], value=None if value is None else float(value[0]))]
