"""What only inference uses: looked-up input products, adding pieces to words, and overlapping chunks."""

import threading

import numpy as np
import pytest
import torch
from torch import nn

from elmo_cli.kernels import reference
from elmo_cli.kernels.backend import PRECISIONS
from elmo_cli.kernels.cpu import lookup
from elmo_cli.kernels.cpu.fused import FusedBackend
from elmo_cli.kernels.reference import Cell

SIZES = [5, 5, 4, 2, 1]


@pytest.fixture
def layer():
    torch.manual_seed(0)
    table, *weights = (nn.Parameter(torch.randn(shape) / 2) for shape in [(12, 7), (7, 36), (9, 36), (36,), (36,)])
    with torch.no_grad():
        yield table, Cell(*weights), (torch.randn(5, 9), torch.randn(5, 9))


def looked_up(backend, layer, seed):
    table, cell, state = layer
    ids = np.random.default_rng(seed).integers(len(table), size=sum(SIZES))
    return table[ids], backend.recurrence_of_ids(table[ids], cell, state, SIZES, (table, ids))[0]


@pytest.mark.parametrize("kept_bytes", [0, 600, 1 << 20])
def test_looked_up_products_give_the_same_bits_however_few_are_kept(layer, monkeypatch, kept_bytes):
    monkeypatch.setattr(lookup, "CACHE_BYTES", kept_bytes)
    for backend in map(FusedBackend, PRECISIONS):
        for seed in range(4):
            x, found = looked_up(backend, layer, seed)
            assert torch.equal(found, backend.recurrence(x, *layer[1:], SIZES)[0])


@pytest.mark.parametrize("changed", ["table", "weight"])
def test_looked_up_products_follow_a_change_of_weights(layer, changed):
    looked_up(FusedBackend(), layer, 0)
    (layer[0] if changed == "table" else layer[1].input_weight).neg_()
    x, found = looked_up(FusedBackend(), layer, 0)
    np.testing.assert_allclose(found, reference.recurrence(x, *layer[1:], SIZES)[0], atol=1e-5)


def test_a_tokens_product_is_computed_once(layer):
    table, weight, asked = layer[0], layer[1].input_weight, []
    for ids in np.array([[3, 1, 3, 3], [1, 4, 3, 4]]):

        def compute(positions, ids=ids):
            asked.append(ids[positions].tolist())
            return (table[ids[positions]] @ weight).numpy()

        slots, kept, new = lookup.input_product(table, ids, weight, "fp32", compute)
        found = [kept[slot] if slot >= 0 else new[~slot] for slot in slots]
        np.testing.assert_allclose(found, table[ids] @ weight, atol=1e-6)
    assert asked == [[1, 3], [4]]


def test_overlapping_chunks_run_together_share_a_pool_and_come_back_in_order():
    second_is_done, pools, read = threading.Event(), set(), []

    def work(chunk, backend):
        assert chunk or second_is_done.wait(60)
        with backend.pool() as pool:
            pools.add(pool)
            result = pool.submit(str, chunk).result()
        second_is_done.set()
        return result

    results = FusedBackend(threads=8).overlap(work, (read.append(chunk) or chunk for chunk in range(6)), ahead=2)
    assert next(results) == "0" and read == [0, 1, 2]
    assert list(results) == list("12345") and len(pools) == 1


def test_an_error_in_a_chunk_reaches_the_caller_and_restores_torchs_threads():
    before = torch.get_num_threads()
    results = FusedBackend(threads=2).overlap(lambda chunk, _: 6 // chunk, [3, 0, 2])
    assert next(results) == 2
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert torch.get_num_threads() == before
