"""Coreference: which mentions are kept, how they are linked, and the score of clusters."""

import random

import numpy as np
import pytest
import scorch.scores

from elmo_cli.documents.document import from_words
from elmo_cli.tasks import coref
from elmo_cli.tasks.coref.data import ClustersSchema
from elmo_cli.tasks.coref.mentions import likeliest
from elmo_cli.tasks.coref.score import cluster_score


@pytest.mark.parametrize(
    ("gold", "kept"),
    [((), [[0, 7], [2, 5], [3, 4], [5, 7]]), ([(1, 3)], [[0, 7], [0, 3], [1, 3], [3, 4], [4, 6]])],
)
def test_mentions_may_nest_and_touch_but_not_cross(gold, kept):
    spans = np.array([(2, 5), (4, 6), (0, 3), (3, 4), (0, 7), (5, 7)])  # from the best score to the worst
    assert likeliest(spans, np.arange(6.0, 0, -1), np.zeros((7, 4)), 0, gold).tolist() == kept


def test_clusters_by_hand():
    """The worked example of Pradhan et al. 2014."""
    score = cluster_score([(["abc", "defg"], ["ab", "cd", "fghi"])])
    found = [score.labels[name][key] for name in ("muc", "b_cubed", "ceaf_phi4") for key in ("recall", "precision")]
    assert found == pytest.approx([40, 40, 3500 / 84, 50, 65, 130 / 3])
    assert cluster_score([(["ab"], []), ([], [])]).score == 0


def test_clusters_are_scored_as_scorch_does():
    chance = random.Random(0)

    def clusters():
        homes = {mention: int(chance.expovariate(0.15)) for mention in chance.sample(range(60), 45)}
        return [[m for m in homes if homes[m] == home] for home in set(homes.values())]

    for _ in range(30):
        gold, found = clusters(), clusters()
        ours, sets = cluster_score([(gold, found)]), [[set(cluster) for cluster in side] for side in (gold, found)]
        for name, scorer in {
            "muc": scorch.scores.muc,
            "b_cubed": scorch.scores.b_cubed,
            "ceaf_phi4": scorch.scores.ceaf_e,
        }.items():
            expected = [100 * part for part in scorer(*sets)]
            assert [ours.labels[name][key] for key in ("recall", "precision", "f1")] == pytest.approx(expected)


@pytest.mark.parametrize(("singletons", "alone"), [(False, []), (True, [[(1, 2)]])])
def test_a_chain_of_antecedents_is_one_cluster(singletons, alone):
    """The fourth word links to the third, and that to the first. Of the two others, only one is a likely mention."""
    ranked = {
        "antecedents": np.array([[0, 0], [0, 0], [1, 0], [2, 1], [3, 2]]),
        "links": np.eye(3)[[0, 0, 2, 1, 0]],  # no antecedent, or one of the two above
        "logits": np.array([1, 1, 1, 1, -1]),
    }
    examples = list(coref.KIND.examples([from_words("abcde")]))
    schema = ClustersSchema(longest=1, density=1, singletons=singletons)
    (clusters,) = coref.KIND.decode(examples, {"0.candidates": np.ones(5)}, schema, lambda *_: ranked)
    assert clusters == [[(0, 1), (2, 3), (3, 4)], *alone]
