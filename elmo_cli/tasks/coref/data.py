"""The target is a document's clusters of mentions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from elmo_cli.documents.document import Clusters, Document, Mention, Tally
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema

_LONGEST = 30  # the longest mention that can be predicted, in words


def examples(documents: Iterable[Document]) -> Iterator[Example[Clusters]]:
    with Tally() as tally:
        for document in documents:
            given, cluster_of = document.clusters or [], dict[Mention, int]()
            repeated = [m for n, cluster in enumerate(given) for m in cluster if cluster_of.setdefault(m, n) != n]
            tally.add("mentions that are in two clusters, kept in the first", *[document.place] * len(repeated))
            tally.add("documents with no mentions", *[document.place] * (document.clusters == []))
            clusters = (sorted({m for m in cluster if cluster_of[m] == n}) for n, cluster in enumerate(given))
            with_sentences = replace(document, sentences=tuple(document.sentence_lengths()))
            yield Example([with_sentences], list(filter(None, clusters)), document.clusters is not None)


def schema(examples: Sequence[Example[Clusters]], name: str, _layout: Layout) -> Schema:
    clusters = [cluster for example in examples for cluster in example.gold]
    widths = [end - start for cluster in clusters for start, end in cluster]
    if not widths:
        raise ElmoError(f"{name} has no mentions, so there is nothing to learn. They go in the last column, as (7).")
    return {
        "longest": min(max(int(np.percentile(widths, 99)), 4), _LONGEST),
        "density": 2 * len(widths) / sum(example.size for example in examples),
        "singletons": sum(len(cluster) == 1 for cluster in clusters) > 0.02 * len(clusters),
    }


def annotate(example: Example[Clusters], clusters: Clusters | None, _schema: Schema) -> list[Document]:
    return [replace(example.documents[0], clusters=clusters or [])]
