"""The CoNLL-2012 scores of coreference: MUC, B-cubed, CEAF-phi4 and their mean (Pradhan et al. 2014)."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from elmo_cli.tasks.metrics import Score, percent, with_f1

Clusters = Sequence[Sequence[Hashable]]


def best_matching(gains: np.ndarray) -> float:
    """The largest sum with at most one entry from each row and column, by shortest augmenting paths."""
    gains = gains[gains.any(1)][:, gains.any(0)]
    cost = -(gains if len(gains) <= gains.shape[1] else gains.T)
    rows, columns = cost.shape
    by_row, by_column, holder = np.zeros(rows), np.zeros(columns + 1), np.full(columns + 1, -1)
    for row in range(rows):
        holder[at := columns] = row  # the path starts from a spare column
        slack, before, seen = np.full(columns + 1, np.inf), np.full(columns + 1, columns), np.zeros(columns + 1, bool)
        while holder[at] >= 0:
            seen[at] = True
            reduced = np.append(cost[holder[at]] - by_row[holder[at]] - by_column[:-1], np.inf)
            nearer = ~seen & (reduced < slack)
            slack[nearer], before[nearer] = reduced[nearer], at
            at = int(np.where(seen, np.inf, slack).argmin())
            step = slack[at]
            by_row[holder[seen]] += step
            by_column[seen] -= step
            slack[~seen] -= step
        while at != columns:
            holder[at], at = holder[before[at]], before[at]
    taken = np.flatnonzero(holder[:-1] >= 0)
    return float(-cost[holder[taken], taken].sum())


def _recalls(shared: np.ndarray, sizes: np.ndarray, aligned: float) -> list[tuple[float, float]]:
    """Numerators and denominators for MUC, B-cubed, CEAF and mentions, with a row of `shared` for each of `sizes`."""
    return [
        (np.maximum(shared - 1, 0).sum(), (sizes - 1).sum()),
        ((np.square(shared).sum(1) / sizes).sum(), sizes.sum()),
        (aligned, len(sizes)),
        (shared.sum(), sizes.sum()),
    ]


def cluster_score(documents: Iterable[tuple[Clusters, Clusters]]) -> Score:
    """From each document's gold and predicted clusters. Counts are summed over the documents, then divided."""
    totals = np.zeros((2, 4, 2))
    for gold, predicted in documents:
        wanted, found = (np.array([len(cluster) for cluster in clusters]) for clusters in (gold, predicted))
        homes = {mention: number for number, cluster in enumerate(predicted) for mention in cluster}
        shared = np.zeros((len(gold), len(predicted)), np.float32)
        for number, cluster in enumerate(gold):
            np.add.at(shared[number], np.array([homes[mention] for mention in cluster if mention in homes], int), 1)
        aligned = best_matching(2 * shared / (wanted[:, None] + found))
        totals += [_recalls(shared.T, found, aligned), _recalls(shared, wanted, aligned)]
    muc, b_cubed, ceaf, mentions = (
        with_f1(percent(*precision), percent(*recall)) | {"support": round(recall[1])}
        for precision, recall in zip(*totals.tolist(), strict=True)
    )
    parts = {"muc": muc, "b_cubed": b_cubed, "ceaf_phi4": ceaf}
    others = {f"{name}_f1": part["f1"] for name, part in parts.items()}
    return Score("conll_f1", sum(others.values()) / 3, others | {"mention_f1": mentions["f1"]}, parts)
