"""Every score against an independent scorer or a case worked by hand, and the CRF against enumeration."""

import itertools
import random
import re

import numpy as np
import pytest
import scorch.scores
import seqeval.metrics
import sklearn.metrics
import torch
from torchmetrics.functional.text import squad

from elmo_cli.documents.annotations.frames import Frame
from elmo_cli.documents.document import Span
from elmo_cli.documents.tags import legal_links, scheme_of, span_starts, spans_of, tag_set, tags_of
from elmo_cli.kernels.crf import Crf, best_legal_paths
from elmo_cli.tasks import metrics, srl, tag
from elmo_cli.tasks.coref.score import cluster_score
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.qa import score as qa


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_span_f1_equals_seqeval_on_random_tags(prefixes):
    chance = random.Random(0)
    tags = ["O"] * 4 + [f"{prefix}-{label}" for prefix in prefixes for label in ("PER", "LOC", "A-B")]
    gold = [chance.choices(tags, k=chance.randint(1, 12)) for _ in range(300)]
    found = [[t if chance.random() < 0.7 else chance.choice(tags) for t in sentence] for sentence in gold]
    score = tag.KIND.score(
        [Example([], g) for g in gold], [tag.data.Tagged(t, None, None) for t in found], {"scheme": "BIO"}
    )
    assert score.score == pytest.approx(100 * seqeval.metrics.f1_score(gold, found))
    report = seqeval.metrics.classification_report(gold, found, output_dict=True)
    for label, row in score.labels.items():
        expected = [100 * report[label][key] for key in ("precision", "recall", "f1-score")] + [
            report[label]["support"]
        ]
        assert list(row.values()) == pytest.approx(expected)


def test_accuracy_and_macro_f1_equal_scikit_learn():
    chance = random.Random(0)
    gold, found = chance.choices("abcd", [9, 5, 2, 1], k=200), chance.choices("abce", k=200)
    score = metrics.accuracy(gold, found)
    assert score.score == pytest.approx(100 * sklearn.metrics.accuracy_score(gold, found))
    assert score.others["macro_f1"] == pytest.approx(100 * sklearn.metrics.f1_score(gold, found, average="macro"))
    expected = np.array(sklearn.metrics.precision_recall_fscore_support(gold, found, zero_division=0)).T * [
        100,
        100,
        100,
        1,
    ]
    np.testing.assert_allclose([list(row.values()) for row in score.labels.values()], expected)


@pytest.mark.parametrize(
    "tags", ["I-MISC B-MISC I-MISC", "B-MISC B-MISC I-MISC", "S-MISC B-MISC E-MISC", "U-MISC B-MISC L-MISC"]
)
def test_every_scheme_gives_the_same_spans(tags):
    assert spans_of(tags.split()) == [(0, 1, "MISC"), (1, 3, "MISC")]
    assert spans_of(["I-PER", "I-LOC"]) == [(0, 1, "PER"), (1, 2, "LOC")]


@pytest.mark.parametrize("scheme", ["IOB1", "BIO", "BIOES", "BILOU", "BMES"])
def test_schemes_round_trip_and_are_recognised(scheme):
    chance, written = random.Random(0), []
    for _ in range(100):
        edges = sorted({0, *chance.sample(range(13), 6), 12})
        spans = [Span(a, b, chance.choice("XY")) for a, b in itertools.pairwise(edges) if chance.random() < 0.7]
        written.append(tags_of(spans, 12, scheme))
        assert spans_of(written[-1]) == spans
    assert scheme_of(written) == scheme


def test_the_crf_equals_enumeration():
    tags, lengths = tag_set(["X"], "BIOES"), np.array([4, 1, 3])
    crf, generator = Crf(legal_links(tags)).double(), torch.Generator().manual_seed(0)
    crf.transitions.data = torch.randn(6, 6, generator=generator, dtype=torch.float64)
    scores = (2 * torch.randn(8, 5, generator=generator, dtype=torch.float64)).requires_grad_()
    gold = np.array([tags.index(t) for t in ["B-X", "I-X", "E-X", "O", "S-X", "O", "B-X", "E-X"]])
    expected, best, chances, follows = 0, [], [], []
    for own, answer in zip(scores.split(lengths.tolist()), np.split(gold, [4, 5]), strict=True):
        every = itertools.product(range(5), repeat=len(own))
        paths = [p for p in every if is_legal("".join(tags[t][0] for t in p))]
        totals = [own[range(len(p)), p].sum() + crf.transitions[[5, *p], [*p, 5]].sum() for p in paths]
        logs = torch.stack(totals).log_softmax(0)
        expected, top = expected - logs[paths.index(tuple(answer))], paths[logs.argmax()]

        def chance(start, end, top=top, paths=paths, logs=logs):
            return sum(log.exp().item() for p, log in zip(paths, logs, strict=True) if p[start:end] == top[start:end])

        best += top
        chances += [chance(t, t + 1) for t in range(len(top))]
        follows += [chance(t - 1, t + 1) / chance(t - 1, t) if t else None for t in range(len(top))]
    loss, weights = crf.loss(scores, gold, lengths), [scores, crf.transitions]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, weights), torch.autograd.grad(expected, weights))
    path, probabilities, given = crf.decode(scores, lengths)
    assert path.tolist() == best and probabilities == pytest.approx(chances)
    assert [g for g, f in zip(given, follows, strict=True) if f] == pytest.approx([f for f in follows if f])


def is_legal(prefixes):
    return re.fullmatch("(O|S|BI*E)*", prefixes)


def test_the_crf_stays_legal_and_finite_when_the_scores_insist_otherwise():
    tags = tag_set(["X"], "BIOES")
    scores = torch.zeros(5000, 5).index_fill(1, torch.tensor(tags.index("E-X")), 1e4)
    path, probabilities, _ = Crf(legal_links(tags)).decode(scores, np.array([1, 4999]))
    assert is_legal(tags[path[0]][0]) and is_legal("".join(tags[t][0] for t in path[1:]))
    assert np.isfinite(probabilities).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("link", "score"), [(1e4, 0), (0, np.inf)])
def test_a_diverged_crf_gives_a_loss_that_is_not_finite_and_no_warning(link, score):
    crf = Crf(legal_links(tag_set(["X"], "BIOES")))
    torch.nn.init.constant_(crf.transitions, link)
    assert not crf.loss(torch.full((3, 5), float(score)), np.zeros(3, int), np.array([3])).isfinite()


def test_answers_are_scored_as_torchmetrics_does():
    chance = random.Random(0)
    words = ["The", "the", "a", "An", "cat", "Cat's", "U.S.", "1,000", "dog", "dog", "(é)", "—", "and-the-cat"]
    for _ in range(300):
        answer, *golds = (" ".join([*chance.choices(words, k=chance.randint(0, 3)), "x"]) for _ in range(3))
        expected = squad({"prediction_text": answer, "id": "0"}, {"answers": {"text": golds}, "id": "0"})
        assert qa.agreement(answer, golds) == pytest.approx((expected["exact_match"].item(), expected["f1"].item()))


def test_answers_by_hand():
    assert qa.agreement("the big Cat!", ["a cat", "big dog"]) == pytest.approx((0, 200 / 3))
    assert qa.agreement("", []) == (100, 100)
    assert qa.agreement("cat", []) == qa.agreement("", ["cat"]) == (0, 0)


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


@pytest.mark.parametrize(("scheme", "legal"), [("BIO", "(O|x(X)*|y(Y)*)*"), ("BIOES", "(O|s|xX*1|yY*2)*")])
def test_decoding_without_transitions_equals_enumeration(scheme, legal):
    tags, lengths = tag_set(["X", "Y"], scheme), np.array([4, 1, 3, 4, 2, 4])
    letters = {"O": "O", "B-X": "x", "I-X": "X", "E-X": "1", "B-Y": "y", "I-Y": "Y", "E-Y": "2", "S-X": "s", "S-Y": "s"}
    scores, expected = np.random.default_rng(0).normal(size=(18, len(tags))) + [tag[0] in "IE" for tag in tags], []
    for part in np.split(scores, np.cumsum(lengths)[:-1]):
        paths = itertools.product(range(len(tags)), repeat=len(part))
        allowed = (p for p in paths if re.fullmatch(legal, "".join(letters[tags[t]] for t in p)))
        expected += max(allowed, key=lambda p, part=part: part[range(len(p)), p].sum())
    assert best_legal_paths(torch.tensor(scores), *span_starts(tags), lengths).tolist() == expected


def _roles_score(gold, found):
    def frames(arguments):
        return [Frame(Span(0, 1, "V"), [Span(*argument) for argument in arguments])]

    return srl.KIND.score([Example([], frames(g)) for g in gold], [srl.data.Roles(frames(f), [0]) for f in found], {})


def test_roles_by_hand():
    """A continued argument counts once and must be right in all its parts; the verb's parts do not count."""
    gold = [(1, 2, "A1"), (2, 3, "C-V"), (3, 4, "A0"), (4, 6, "C-A1"), (6, 7, "R-A0")]
    score = _roles_score([gold], [[(1, 2, "A1"), (3, 4, "A0"), (6, 7, "R-A0"), (7, 8, "A2")]])
    assert (score.others["precision"], score.others["recall"]) == pytest.approx((50, 200 / 3))
    assert _roles_score([gold], [gold]).score == 100 and score.others["predicate_f1"] == 100


def test_roles_without_continuations_are_scored_as_seqeval_does():
    chance = random.Random(0)
    tags = ["O", "B-A0", "I-A0", "B-A1", "I-A1", "B-R-A0"]
    gold, found = ([["O", *chance.choices(tags, k=6)] for _ in range(300)] for _ in range(2))
    score = _roles_score(map(spans_of, gold), map(spans_of, found))
    assert score.score == pytest.approx(100 * seqeval.metrics.f1_score(gold, found))
