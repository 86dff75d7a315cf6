"""The target is a number, which is learned standardised."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import field

from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.sequences import are_residues
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.arrays import Arrays, starts_of
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.parts.whole_text import WINDOW, TextSchema, text_features
from elmo_cli.tasks.regress.mutations import Mutation, consensus_of, is_variant, mutations, residues_of
from elmo_cli.tasks.settings import Settings


class ValueSchema(TextSchema, kw_only=True):
    mean: float  # of the training values
    spread: float  # their standard deviation
    pairs: bool = False  # whether a value is about two texts
    consensus: str = ""  # of the training sequences, if they are variants of one
    mutations: list[tuple[int, str]] = field(default_factory=list)  # each site and residue at which some differ from it

    @cached_property
    def mutation_ids(self) -> dict[tuple[int, str], int]:
        """0 is for all others."""
        return {key: index for index, key in enumerate(self.mutations, 1)}

    def reads_mutations(self, settings: Settings) -> bool:
        return bool(self.consensus) and settings.head != "linear"


def schema(examples: Sequence[Example[float]], name: str, layout: Layout) -> ValueSchema:
    values = np.array([example.gold for example in examples])
    if not np.ptp(values):
        raise ElmoError(f"Every value in {name} is {values[0]:g}, so there is nothing to learn. Check --label.")
    mean, spread = float(values.mean()), float(values.std())
    if examples[0].documents[0].second:
        return ValueSchema(mean=mean, spread=spread, pairs=True, window=WINDOW)
    texts = [example.texts[0] for example in examples]
    if consensus := consensus_of(texts):
        log.warning(f"The sequences of {name} are variants of one, so each is read as its mutations.")
        seen = {mutation[:2] for text in texts for mutation in mutations(consensus, residues_of(text))}
        return ValueSchema(mean=mean, spread=spread, consensus=consensus, mutations=sorted(seen))
    return ValueSchema(mean=mean, spread=spread)


def check_inputs(examples: Sequence[Example[float]], schema: ValueSchema, tally: Tally) -> None:
    def is_near(text: Document) -> bool:
        return are_residues([text]) and is_variant(schema.consensus, residues_of(text))

    if schema.consensus:
        far = (e.place for e in examples if not (e.is_blank or is_near(e.texts[0])))
        tally.add("sequences that are far from the variants' consensus, for which predictions are guesses", *far)


def features(examples: Sequence[Example[float]], schema: ValueSchema, settings: Settings) -> Arrays:
    """A variant is read at its mutations alone, after one that stands for the consensus itself."""
    if not schema.reads_mutations(settings):
        return text_features(examples, schema)
    first = Mutation(len(schema.consensus), "", 0)
    by_example = [(first, *mutations(schema.consensus, residues_of(example.texts[0]))) for example in examples]
    found, counts = [mutation for each in by_example for mutation in each], np.array(list(map(len, by_example)))
    return {
        "rows": np.repeat(starts_of(text_lengths(examples)), counts) + [mutation.position for mutation in found],
        "lengths": counts,
        "sites": np.array([mutation.site for mutation in found]),
        "mutations": np.array([schema.mutation_ids.get(mutation[:2], 0) for mutation in found]),
    }


def targets(examples: Sequence[Example[float]], schema: ValueSchema) -> Arrays:
    return {"values": np.array([[(example.gold - schema.mean) / schema.spread] for example in examples], np.float32)}
