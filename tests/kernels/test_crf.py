"""The CRF, and decoding without one, against enumeration."""

import itertools
import re
from collections import Counter

import numpy as np
import pytest
import torch
from seqeval.metrics.sequence_labeling import get_entities

from elmo_cli.documents.tags import legal_links, span_starts, tag_set
from elmo_cli.kernels import numpy_chain
from elmo_cli.kernels.cpu import chain as compiled_chain
from elmo_cli.kernels.crf import Crf
from elmo_cli.kernels.paths import best_legal_paths, decode, likely_spans, posterior


@pytest.fixture(params=[compiled_chain, numpy_chain], ids=["compiled", "numpy"])
def either_chain(request, monkeypatch):
    monkeypatch.setattr("elmo_cli.kernels.paths.chain", request.param)


def is_legal(prefixes):
    return re.fullmatch("(O|S|BI*E)*", prefixes)


def test_the_crf_equals_enumeration(either_chain):
    tags, lengths = tag_set(["X"], "BIOES"), np.array([4, 1, 3])
    crf, generator = Crf(legal_links(tags)).double(), torch.Generator().manual_seed(0)
    crf.transitions.data = torch.randn(6, 6, generator=generator, dtype=torch.float64)
    scores = (2 * torch.randn(8, 5, generator=generator, dtype=torch.float64)).requires_grad_()
    gold = np.array([tags.index(t) for t in ["B-X", "I-X", "E-X", "O", "S-X", "O", "B-X", "E-X"]])
    expected, best, chances, follows = 0, [], [], []
    for part, answer in zip(scores.split(lengths.tolist()), np.split(gold, [4, 5]), strict=True):
        every = itertools.product(range(5), repeat=len(part))
        paths = [p for p in every if is_legal("".join(tags[t][0] for t in p))]
        totals = [part[range(len(p)), p].sum() + crf.transitions[[5, *p], [*p, 5]].sum() for p in paths]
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
    path, probabilities, given = decode(scores.detach().numpy(), crf.links().detach().numpy(), lengths)
    assert path.tolist() == best and probabilities == pytest.approx(chances)
    assert [g for g, f in zip(given, follows, strict=True) if f] == pytest.approx([f for f in follows if f])


def test_the_crf_stays_legal_and_finite_when_the_scores_insist_otherwise(either_chain):
    tags = tag_set(["X"], "BIOES")
    scores = torch.zeros(5000, 5).index_fill(1, torch.tensor(tags.index("E-X")), 1e4)
    links = Crf(legal_links(tags)).links().detach()
    path, probabilities, _ = decode(scores.numpy(), links.numpy(), np.array([1, 4999]))
    assert is_legal(tags[path[0]][0]) and is_legal("".join(tags[t][0] for t in path[1:]))
    assert np.isfinite(probabilities).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("link", "score"), [(1e4, 0), (0, np.inf)])
def test_a_diverged_crf_gives_a_loss_that_is_not_finite_and_no_warning(link, score):
    crf = Crf(legal_links(tag_set(["X"], "BIOES")))
    torch.nn.init.constant_(crf.transitions, link)
    assert not crf.loss(torch.full((3, 5), float(score)), np.zeros(3, int), np.array([3])).isfinite()


@pytest.mark.parametrize(("scheme", "legal"), [("BIO", "(O|x(X)*|y(Y)*)*"), ("BIOES", "(O|s|xX*1|yY*2)*")])
def test_decoding_without_transitions_equals_enumeration(scheme, legal, either_chain):
    tags, lengths = tag_set(["X", "Y"], scheme), np.array([0, 4, 1, 3, 0, 4, 2, 4, 0])
    letters = {"O": "O", "B-X": "x", "I-X": "X", "E-X": "1", "B-Y": "y", "I-Y": "Y", "E-Y": "2", "S-X": "s", "S-Y": "s"}
    scores, expected = np.random.default_rng(0).normal(size=(18, len(tags))) + [tag[0] in "IE" for tag in tags], []
    for part in np.split(scores, np.cumsum(lengths)[:-1]):
        paths = itertools.product(range(len(tags)), repeat=len(part))
        allowed = (p for p in paths if re.fullmatch(legal, "".join(letters[tags[t]] for t in p)))
        expected += max(allowed, key=lambda p, part=part: part[range(len(p)), p].sum())
    assert best_legal_paths(scores, *span_starts(tags), lengths).tolist() == expected


@pytest.mark.parametrize("seed", range(6))
def test_likely_spans_are_those_that_enumeration_finds_likely(seed):
    tags, lengths, random = tag_set(["X", "Y"], "BIOES"), np.array([4, 1, 3]), np.random.default_rng(seed)
    links = np.where(legal_links(tags), random.normal(size=(10, 10)), -np.inf)
    scores, expected = 1.5 * random.normal(size=(8, 9)), []
    for part in np.split(scores, [4, 5]):
        paths = np.array(list(itertools.product(range(9), repeat=len(part))))
        edged = np.pad(paths, ((0, 0), (1, 1)), constant_values=9)
        weights = np.exp(part[range(len(part)), paths].sum(1) + links[edged[:, :-1], edged[:, 1:]].sum(1))
        chances, taken = Counter(), set()
        for path, weight in zip(paths[weights > 0], weights[weights > 0], strict=True):
            for span in get_entities([tags[index] for index in path]):
                chances[span] += weight / weights.sum()
        expected.append(set())
        for (label, first, last), chance in chances.most_common():
            if chance > 0.2 and taken.isdisjoint(range(first, last + 1)):
                taken.update(range(first, last + 1))
                expected[-1].add((label, first, last))
    found = [
        [tags[index] for index in part]
        for part in np.split(likely_spans(posterior(scores, links, lengths), lengths, 0.2), [4, 5])
    ]
    assert any(expected) and [set(get_entities(part)) for part in found] == expected
    assert all(is_legal("".join(tag[0] for tag in part)) for part in found)


def test_a_name_whose_kind_is_in_doubt_is_found_though_the_best_path_has_none():
    tags = tag_set(["X", "Y"], "BIOES")
    chances = [{"O": 0.36, "S-X": 0.33, "S-Y": 0.31}.get(tag, 1e-9) for tag in tags]
    chain = np.log([chances]), np.where(legal_links(tags), 0, -np.inf), np.array([1])
    assert [tags[decode(*chain, threshold)[0][0]] for threshold in (0, 0.3)] == ["O", "S-X"]
    assert decode(*chain, 0.3)[1] == pytest.approx([0.33])


@pytest.mark.parametrize("lengths", [[8], [0, 8, 0, 0]])
def test_a_span_with_doubtful_ends_is_not_lost(lengths, either_chain):
    """It starts at any of three words and ends at any of three, so each reading has a probability of 1/9."""
    tags, words = tag_set(["X"], "BIOES"), ["OB", "OBI", "BI", "I", "I", "IE", "OIE", "OE"]
    scores = np.array([[0 if tag[0] in allowed else -30 for tag in tags] for allowed in words], float)
    path = decode(scores, np.where(legal_links(tags), 0, -np.inf), np.array(lengths), 0.3)[0]
    assert re.fullmatch("O*BII+EO*", "".join(tags[index][0] for index in path))
