"""The fitting loop on a least-squares problem, against torch's own optimizers."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import Parameter, functional

from elmo_cli.fitting.loop import Fitter
from elmo_cli.fitting.state import FitState
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.lesson import Lesson
from elmo_cli.tasks.settings import Settings
from elmo_cli.training.budget import Budget
from elmo_cli.training.progress import SILENT

SIZES = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]


class Toy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        generator = torch.Generator().manual_seed(0)
        shapes = {"words": (7, 4), "matrix": (4, 3), "bias": (3,), "transitions": (3, 3)}
        for name, shape in shapes.items():
            self.register_parameter(name, Parameter(torch.randn(shape, generator=generator)))

    def loss(self, indices, _generator=None):
        x = functional.embedding(torch.tensor(indices) % 7, self.words, sparse=True)
        return ((x @ self.matrix + self.bias) @ self.transitions).square().sum(), 3 * len(indices)


def run(network, folder, scores, loss=None, **settings):
    """Each validation takes the next of `scores`. Returns the result, and the weights that each validation saw."""
    state, seen = FitState(arithmetic="", settings={}, data={}, threads=1), []

    def score(averaged):
        seen.append(copy.deepcopy(averaged))
        return SimpleNamespace(metric="accuracy", score=scores[len(seen) - 1])

    fitter = Fitter(Lesson(network, SIZES, Settings(**settings), loss or network.loss, score, 1), state, folder)
    fitter.run(Backend(), Budget(), SILENT)
    return fitter.result(), seen


def lanes_of(folder, **settings):
    """The examples and the first random number of each lane of each step."""
    network, lanes = Toy(), []

    def loss(indices, generator):
        lanes.append((indices, generator.random()))
        return network.loss(indices)

    return run(network, folder, range(99), loss, **settings)[0], network, lanes


def test_weights_and_their_average_are_those_of_torchs_optimizers(tmp_path):
    result, found, lanes = lanes_of(tmp_path, batch_size=5, epochs=15, learning_rate=0.02, weight_decay=0.3)
    toy, average, rates = Toy(), Toy(), [0.02, 0.02, 0.1, 0.06]
    groups = [{"params": [toy.matrix]}, {"params": [toy.bias], "weight_decay": 0}, {"params": [toy.transitions]}]
    dense = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.3)
    sparse, norms = torch.optim.SparseAdam([toy.words], betas=(0.9, 0.99), eps=1e-8), []
    for step in range(30):
        toy.zero_grad()
        (toy.loss(lanes[2 * step][0] + lanes[2 * step + 1][0])[0] / 15).backward()
        norms.append(float(torch.cat([weight.grad.to_dense().flatten() for weight in toy.parameters()]).norm()))
        for weight in toy.parameters():
            weight.grad /= max(norms[-1], 1)
        for group, rate in zip(dense.param_groups + sparse.param_groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / 20, np.interp(step, [0, 30], [1, 0.1]))
        dense.step()
        sparse.step()
        for mean, weight in zip(average.parameters(), toy.parameters(), strict=True):
            mean.data += (weight.data - mean.data) * (step % 4 == 0) * 9 / (9 + step / 4)
    assert min(norms) < 1 < max(norms)  # some steps are clipped, and some are not
    torch.testing.assert_close(found.state_dict(), toy.state_dict())
    torch.testing.assert_close(result.network.state_dict(), average.state_dict())


def test_each_epoch_reads_every_example_once_in_a_new_order_and_each_lane_has_its_own_dropout(tmp_path):
    lanes = lanes_of(tmp_path, batch_size=5, epochs=3)[2]
    epochs = [[index for indices, _ in lanes[start : start + 4] for index in indices] for start in (0, 4, 8)]
    assert all(sorted(epoch) == list(range(10)) for epoch in epochs) and len(set(map(tuple, epochs))) == 3
    assert len({number for _, number in lanes}) == len(lanes) == 12


@pytest.mark.parametrize(
    ("scores", "validations", "best"),
    [([1, 5, 4, 3, 9, 9], 4, 1), ([1, 5, 5, 2, 9, 9], 4, 2), ([0, 0, 0, 0, 2, 1], 6, 4)],
    ids=["falls", "ties", "starts at zero"],
)
def test_it_stops_after_patience_and_keeps_the_best_weights(tmp_path, scores, validations, best):
    result, seen = run(Toy(), tmp_path, scores, batch_size=2, epochs=6, patience=2)
    assert len(seen) == validations and result.state.best["step"] == 5 * (best + 1)
    assert [torch.equal(result.network.bias, other.bias) for other in seen] == [n == best for n in range(validations)]
