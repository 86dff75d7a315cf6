"""A new model's initial weights. Counts and static vectors give it word frequencies, rough word classes and topics."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain.batches import WEIGHTS, seeded
from elmo_cli.tokens.shards import Stream, model_ids

_CONTEXTS = 512  # the most frequent tokens, which are counted as neighbours
_MAX_COUNTED_IDS = 32_768  # ids whose embeddings start from their neighbours; rarer ones start as noise
_SAMPLE_TOKENS = 6_000_000  # of the corpus, in which neighbours are counted
_COUNTED_STD, _NOISE_STD = 0.3, 0.03  # of the two parts of an initial embedding
_STATIC_LENGTH = 2.5  # of each half of a word's static vector, beside its mutual information


def count_tokens(stream: Stream, vocab_size: int) -> np.ndarray:
    counts = np.zeros(vocab_size, np.int64)
    for chunk in stream.chunks():
        counts += np.bincount(model_ids(chunk), minlength=vocab_size)
    return counts


def count_neighbours(stream: Stream, rank: np.ndarray, rows: int) -> Tensor:
    """(rows, 2, contexts): how often each context is just before and just after each id, both by frequency rank."""
    contexts = min(_CONTEXTS, rows)
    table = np.zeros((rows + 1) * 2 * contexts, np.float32)
    chunk = 1 << 18
    for start in range(0, len(stream), chunk * max(round(len(stream) / _SAMPLE_TOKENS), 1)):
        ranks = rank[model_ids(stream.read(start, start + chunk))]
        row, context = np.minimum(ranks, rows) * 2 * contexts, np.minimum(ranks, contexts - 1)
        np.add.at(table, row[1:] + context[:-1], np.float32(1))
        np.add.at(table, row[:-1] + contexts + context[1:], np.float32(1))
    return torch.from_numpy(table).view(rows + 1, 2, contexts)[:rows]


def _mutual_information(table: Tensor) -> Tensor:
    """(rows, 2 * contexts), smoothed, with a length of nearly 1 where there are enough counts."""
    by_context = table.sum(0) / table.sum((0, 2)).clamp(min=1).unsqueeze(1)
    for part in table.split(1024):
        part.copy_(((part + 0.5) / (part.sum(2, keepdim=True) * by_context + 0.5)).log())
    table = table.flatten(1)
    return table.div_(table.norm(dim=1, keepdim=True) + 1)


def _components(table: Tensor, width: int, generator: torch.Generator, backend: Backend) -> Tensor:
    """(rows, D): the principal ones, half whitened and randomly rotated."""
    table -= table.mean(0)
    eigenvalues, axes = torch.linalg.eigh(backend.matmul(table.T, table).double())
    eigenvalues, axes = eigenvalues[-width:], axes[:, -width:]
    axes = axes * eigenvalues.clamp(min=1e-3 * float(eigenvalues[-1]) + 1e-12) ** -0.25
    rotation = torch.linalg.qr(torch.randn(width, len(eigenvalues), generator=generator)).Q.T
    vectors = backend.matmul(table, axes.float() @ rotation)
    return vectors / (vectors.std() + 1e-12)


def _torch_generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(int(seeded(seed, WEIGHTS).integers(2**62)))


@torch.no_grad()
def randomise(network: BiLM, seed: int) -> None:
    """Set every weight without looking at any text."""
    generator = _torch_generator(seed)
    for name, weight in network.named_parameters():
        if name.endswith(("embedding", "softmax_weight")):
            weight.normal_(0, _NOISE_STD, generator=generator)
        elif network.token_encoder.initialise(name, weight, generator):
            continue
        elif weight.dim() == 2:
            weight.normal_(0, len(weight) ** -0.5, generator=generator)
        elif name.endswith(".bias"):
            weight.zero_().view(4, -1)[1] = 1  # the forget gate starts open
        else:
            weight.fill_(1 if name.endswith("gain") else 0)


@torch.no_grad()
def initialise(
    network: BiLM, stream: Stream, counts: np.ndarray, seed: int, backend: Backend, static: Tensor | None = None
) -> None:
    """Set the weights of `network`, which is on the CPU.

    `counts` (V,) is how often each id occurs in `stream`, and `static` (V, S) what the word vectors say of it.
    """
    randomise(network, seed)
    by_frequency = np.argsort(-counts, kind="stable")
    frequent = torch.from_numpy(by_frequency[: min(np.count_nonzero(counts), _MAX_COUNTED_IDS)])
    table = _mutual_information(count_neighbours(stream, np.argsort(by_frequency), len(frequent)))
    if static is not None:
        table = torch.cat([table, _STATIC_LENGTH * static[frequent]], 1)
    vectors = _COUNTED_STD * _components(table, network.shape.width, _torch_generator(seed), backend.wide)
    for model in network.directions:
        for weight in model.tables.values():
            weight[frequent] += vectors
        model.output_bias.copy_(torch.from_numpy(np.log((counts + 0.5) / (counts + 0.5).sum())))


@torch.no_grad()
def copy_pretrained(network: BiLM, names: Sequence[str], earlier: Pretrained) -> None:
    """Copy a character model's encoder and LSTMs into `network`, and its softmax's rows for the words in `names`."""
    rows = {name: index for index, name in enumerate(earlier.tokenizer.names)}
    new, old = zip(*((index, rows[name]) for index, name in enumerate(names) if name in rows), strict=True)
    encoder = earlier.network.token_encoder
    encoder.copy_weights(earlier.network.token_weights, network.token_weights)
    for model, source in zip(network.directions, earlier.network.directions, strict=True):
        model.layers.load_state_dict(source.layers.state_dict())
        if encoder.has_softmax:
            # New words start as noise: vectors from counts are not in the same space as the trained rows.
            model.output_table.normal_(0, _NOISE_STD, generator=_torch_generator(len(names)))
            model.output_table[list(new)] = source.output_table[list(old)]
            model.output_bias[list(new)] = source.output_bias[list(old)]
