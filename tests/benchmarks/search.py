"""Trials of configs against the planner's: search.py CORPUS MINUTES [KEY=VALUE]..., or search.py SUITE

A trial trains the forward model alone on one core, so two can run at once. Its budget is the work
that the planner's cost model gives so many minutes, so a busy machine does not change the result.
"""

import math
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from corpora import RUNS, corpus

from elmo_cli.config import gather
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.language_model import BiLM
from elmo_cli.pretrain import cost, plan, schedule, validation
from elmo_cli.pretrain.initialise import count_tokens, initialise
from elmo_cli.pretrain.perplexity import token_losses
from elmo_cli.pretrain.step import Trainer
from elmo_cli.tokens.corpus import tokenize
from elmo_cli.tokens.shards import open_data

EQUAL_STEPS = "steps=600 width=96 learning_rate=0.016 embedding_rate=0.014 "
SUITES = {
    "design": [
        ("ptb", 1, [EQUAL_STEPS + change for change in ("", "layer_norm=false", "residual=false")]),
        (
            "ptb",
            1,
            [EQUAL_STEPS + change for change in ("layers=1", "layers=3", "layers=4", "layers=4 residual=false")],
        ),
    ],
    "planner": [
        ("agnews", 0.5, ["", "width=64", "width=128", "learning_rate=0.03 embedding_rate=0.035"]),
        ("chinese", 0.5, ["", "width=128", "dropout=0.4", "batch_size=16"]),
        ("wiki-1m", 0.5, ["", "width=96", "tied=false", "learning_rate=0.04 embedding_rate=0.035"]),
        *((name, minutes, [""]) for name in ("chinese", "wiki-100k") for minutes in (0.125, 0.5)),
    ],
}


def token_data(name, size):
    folder = RUNS / "search" / f"{name}-{size or 'default'}"
    if not folder.exists():
        train, valid = corpus(name)
        tokenize([train], folder, valid=valid, unit="word" if name == "ptb" else None, vocab_size=size)
    return open_data(folder)


def trial(name, minutes, assignments):
    settings, backend = gather(None, assignments), choose_backend(threads=1, training=True)
    data = token_data(name, settings.get("vocab_size"))
    tokenizer, (stream, passages) = data.tokenizer, validation.separate(data)
    situation = plan.Situation(tokenizer.unit, tokenizer.size, len(stream), workers=2)
    config = plan.plan(settings, situation, minutes * 60 * cost.NOMINAL_RATE)
    network, counts = BiLM(config.architecture), count_tokens(stream, tokenizer.size)
    with backend.pool():
        initialise(network, stream, counts, config.seed, backend)
        learner = Trainer(network, stream, counts, tokenizer.free_standing(), config, backend).learners[0]
        began = time.process_time()
        for step in range(config.steps):
            learner.step(step, schedule.intensity(config, step), map)
    seconds, valid = time.process_time() - began, data.splits["valid"].counts
    loss = token_losses(network, validation.sample(passages, valid.tokens), backend.wide)[0].sum()
    return (
        f"{name} {minutes:g} min [{' '.join(assignments)}]: {loss / valid.bytes / math.log(2):.4f} bits a byte, "
        f"{math.exp(min(loss / (valid.words + valid.lines), 700)):.5g} a word; {tokenizer.size} ids, "
        f"width {config.width}, {config.steps * config.step_tokens / len(stream):.1f} epochs, {seconds:.0f} s"
    )


def run_all(trials):
    """Two at a time. The data is made first, so that two trials never race to write it."""
    for name, _, assignments in trials:
        token_data(name, gather(None, assignments).get("vocab_size"))
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for line in pool.map(trial, *zip(*trials, strict=True)):
            print(line, flush=True)


if __name__ == "__main__":
    if sys.argv[1] in SUITES:
        run_all(
            [(name, minutes, change.split()) for name, minutes, changes in SUITES[sys.argv[1]] for change in changes]
        )
    else:
        print(trial(sys.argv[1], float(sys.argv[2]), sys.argv[3:]))
