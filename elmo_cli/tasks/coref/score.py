"""The CoNLL-2012 scores of coreference: MUC, B-cubed, CEAF-phi4 and their mean (Pradhan et al. 2014)."""

from collections.abc import Iterable, Sequence

import numpy as np

from elmo_cli.documents.annotations.clusters import Clusters
from elmo_cli.tasks.coref.data import ClustersSchema
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.metrics import Score, percent, with_f1


def best_matching(gains: np.ndarray) -> float:
    """The largest sum with at most one entry from each row and each column."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and only scoring needs it

    return float(gains[linear_sum_assignment(gains, maximize=True)].sum())


def _recalls(shared: np.ndarray, sizes: np.ndarray, aligned: float) -> list[tuple[float, float]]:
    """Numerator and denominator of the MUC, B-cubed, CEAF and mention recall of A clusters of `sizes` (A,).

    `shared` (A, B) counts their mentions in common with B other clusters. With the two swapped, this is precision.
    """
    return [
        (np.maximum(shared - 1, 0).sum(), (sizes - 1).sum()),
        ((np.square(shared).sum(1) / sizes).sum(), sizes.sum()),
        (aligned, len(sizes)),
        (shared.sum(), sizes.sum()),
    ]


def cluster_score(documents: Iterable[tuple[Clusters, Clusters]]) -> Score:
    """From each document's gold and predicted clusters. Counts are summed over the documents, then divided."""
    counts = []
    for gold, predicted in documents:
        wanted, found = (np.array([len(cluster) for cluster in clusters]) for clusters in (gold, predicted))
        cluster_of = {mention: number for number, cluster in enumerate(predicted) for mention in cluster}
        shared = np.zeros((len(gold), len(predicted)), np.float32)
        for number, cluster in enumerate(gold):
            np.add.at(
                shared[number], np.array([cluster_of[mention] for mention in cluster if mention in cluster_of], int), 1
            )
        aligned = best_matching(2 * shared / (wanted[:, None] + found))
        counts.append([_recalls(shared.T, found, aligned), _recalls(shared, wanted, aligned)])
    table = np.array(counts, np.float64).reshape(-1, 2, 4, 2)
    return _of_totals(table.sum(0))._replace(
        of_sample=lambda weights: _of_totals(np.tensordot(weights, table, 1)).score
    )


def _of_totals(totals: np.ndarray) -> Score:
    muc, b_cubed, ceaf, mentions = (
        with_f1(percent(*precision), percent(*recall)) | {"support": round(recall[1])}
        for precision, recall in zip(*totals.tolist(), strict=True)
    )
    parts = {"muc": muc, "b_cubed": b_cubed, "ceaf_phi4": ceaf}
    others = {f"{name}_f1": part["f1"] for name, part in parts.items()}
    return Score("conll_f1", sum(others.values()) / 3, others | {"mention_f1": mentions["f1"]}, parts)


def score(
    examples: Sequence[Example[Clusters]], predictions: Sequence[Clusters | None], schema: ClustersSchema
) -> Score:
    return cluster_score((example.gold, found or []) for example, found in zip(examples, predictions, strict=True))
