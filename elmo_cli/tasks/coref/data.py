"""The target is a document's clusters of mentions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from elmo_cli.documents.annotations.clusters import CLUSTERS, Clusters, Mention
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.arrays import Arrays
from elmo_cli.tasks.example import Example, text_lengths
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.settings import Settings
from elmo_cli.tokens.words import key_of

_LONGEST = 30  # the longest mention that can be predicted, in words


class ClustersSchema(Schema, kw_only=True):
    longest: Annotated[int, Meta(gt=0, le=1_000_000)]  # mention, in words
    density: float  # the most candidate mentions that are kept, per word
    singletons: bool  # whether a cluster can have a single mention


def examples(documents: Iterable[Document]) -> Iterator[Example[Clusters]]:
    with Tally() as tally:
        for document in documents:
            gold = CLUSTERS.of(document)
            given, cluster_of = gold or [], dict[Mention, int]()
            repeated = [m for n, cluster in enumerate(given) for m in cluster if cluster_of.setdefault(m, n) != n]
            tally.add("mentions that are in two clusters, kept in the first", *[document.place] * len(repeated))
            if gold == []:
                tally.add("documents with no mentions", document.place)
            clusters = (sorted({m for m in cluster if cluster_of[m] == n}) for n, cluster in enumerate(given))
            with_sentences = replace(document, sentences=tuple(document.sentence_lengths()))
            yield Example([with_sentences], list(filter(None, clusters)), gold is not None)


def schema(examples: Sequence[Example[Clusters]], name: str, layout: Layout) -> ClustersSchema:
    clusters = [cluster for example in examples for cluster in example.gold]
    widths = [end - start for cluster in clusters for start, end in cluster]
    if not widths:
        raise ElmoError(f"{name} has no mentions, so there is nothing to learn. They go in the last column, as (7).")
    return ClustersSchema(
        longest=min(max(int(np.percentile(widths, 99)), 4), _LONGEST),
        density=2 * len(widths) / sum(example.size for example in examples),
        singletons=sum(len(cluster) == 1 for cluster in clusters) > 0.02 * len(clusters),
    )


def word_facts(text: Document) -> np.ndarray:
    """(words, 4): the number of each word's sentence and of its quotation, its key's id, and whether it is a name."""
    quotations, count, inside = [], 0, False  # odd inside quotation marks
    for word in text.words:
        opens = word in ("“", "``", "«", "„") or (word == '"' and not inside)
        if opens or (inside and word in ("”", "''", "»", '"')):
            count, inside = count + 1 + (opens and inside), opens
        quotations.append(count)
    ids: dict[str, int] = {}
    keys = [ids.setdefault(key_of(word), len(ids)) for word in text.words]
    are_names = [word[:1].isupper() and len(word) > 3 for word in text.words]
    return np.column_stack([np.repeat(np.arange(len(text.sentences)), text.sentences), quotations, keys, are_names])


def features(examples: Sequence[Example[Clusters]], schema: ClustersSchema, settings: Settings) -> Arrays:
    return {
        "lengths": text_lengths(examples),
        "sentences": np.concatenate([example.documents[0].sentences for example in examples]),
        "facts": np.concatenate([word_facts(example.documents[0]) for example in examples]),
    }


def targets(examples: Sequence[Example[Clusters]], schema: ClustersSchema) -> Arrays:
    """`mentions` (M, 4): the number of each one's example and of its cluster, its start and its end."""
    rows = [(n, k, *mention) for n, e in enumerate(examples) for k, cluster in enumerate(e.gold) for mention in cluster]
    return {"mentions": np.array(rows, np.int64).reshape(-1, 4)}
