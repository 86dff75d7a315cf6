"""Tuning the language models' LSTMs with a head (Howard and Ruder 2018). Their token encoders stay frozen."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.documents.document import Document
from elmo_cli.model.encoder import sequences_of
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.layers import Layers
from elmo_cli.tasks.layers import MAX_TRAINED_LENGTH, Context, packing, pool

MAX_WEIGHTS = 8_000_000  # in one direction's LSTMs; a fit holds each about ten times
MAX_WORDS = 10_000  # in a dev text, which is run without windows
_INPUT_DROPOUT = 0.2


def copy_lstms(model: Pretrained) -> nn.ModuleList:
    """Each direction's layers."""
    return copy.deepcopy(nn.ModuleList(direction.layers for direction in model.network.directions))


def with_lstms(model: Pretrained, lstms: nn.ModuleList) -> Pretrained:
    """A copy of the model that has these in place of its own."""
    pairs = zip(model.network.directions, lstms, strict=True)
    return replace(model, network=copy.deepcopy(model.network, {id(old.layers): new for old, new in pairs}))


def tuned_states(
    model: Pretrained, lstms: nn.ModuleList, layers: Layers, texts: Sequence[Document], ctx: Context
) -> Tensor:
    """(N, layers, 2D): what `States.of` would give for `with_lstms(model, lstms)`, but with a gradient."""
    network, longest = model.network, MAX_TRAINED_LENGTH if ctx.generator else max(len(text.words) for text in texts)
    lines = [text.words[start : start + longest] for text in texts for start in range(0, len(text.words), longest)]
    tokens = network.token_encoder.tokens(network.token_weights, model.tokenizer, lines, ctx.backend)
    sequences, pieces = sequences_of(tokens, "line")
    ids, words = map(np.concatenate, zip(*sequences, strict=True))
    orders, sizes = packing(np.array([len(sequence.ids) for sequence in sequences]))

    def dropout(x: Tensor, depth: int) -> Tensor:
        return x if depth else ctx.dropout(x, _INPUT_DROPOUT)

    halves = []
    for direction, own, table, order in zip(network.directions, lstms, tokens.tables, orders, strict=True):
        x, start = ctx.gather(table.detach(), ids[order]), direction.start_state(len(sequences))
        states = torch.stack(direction(x, start, sizes, ctx.backend, dropout=dropout, layers=own)[0], 1)
        halves.append(pool(ctx.gather(states, np.argsort(order)[words >= 0]), pieces, "mean"))
    stack = torch.cat(halves, 2)
    return stack if np.array_equal(layers.weights, np.eye(stack.shape[1])) else ctx.tensor(layers.weights) @ stack
