"""How far a task trusts its bag of n-grams against its BiLSTM, which the dev examples decide."""

import numpy as np
import torch
from msgspec import structs

from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks.arrays import in_batches
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.kind import Schema
from elmo_cli.tasks.layers import Context
from elmo_cli.tasks.parts.bag import bag_share_of
from elmo_cli.tasks.states import States

_SHARES = np.arange(1, 20) / 20
_SCALES = np.geomspace(0.7, 8, 8)  # of the logits: how sure they are is for calibration to mend, and must not count
_PRIOR = 8.0  # the pull towards the usual share, which decides where the dev examples are few


@torch.no_grad()
def with_best_share(task: Fitted, dev: Examples, states: States, backend: Backend) -> Schema:
    """The schema with the share that gives the first network the lowest loss."""
    schema, network, ctx = task.schema, task.network, Context(backend)
    if not (usual := bag_share_of(schema)):
        return schema
    dev = [e for e in dev if not e.is_blank and schema.label_ids.keys() >= set(task.kind.labels(e, schema))]
    mixtures = {"mixtures": np.multiply.outer(_SCALES, np.c_[1 - _SHARES, _SHARES]).reshape(-1, 2)}
    losses = np.zeros((len(_SCALES), len(_SHARES)))
    for indices in in_batches(range(len(dev)), [example.size for example in dev], 256, 1):
        batch = task.batch_of([dev[index] for index in indices])
        inputs, targets = states.inputs(batch, network, ctx), task.kind.targets(batch.examples, schema)
        losses += network.loss(inputs, batch.features | mixtures, targets, ctx)[0].cpu().numpy().reshape(losses.shape)
    best = (losses.min(0) + _PRIOR * (_SHARES - usual) ** 2).argmin()
    return structs.replace(schema, bag_share=float(_SHARES[best]))
