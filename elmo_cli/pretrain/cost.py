"""What a config costs in time and memory, and what this machine has of both."""

import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from elmo_cli.config import Config
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.language_model import BiLM, token_encoder_of
from elmo_cli.pretrain.initialise import randomise
from elmo_cli.pretrain.schedule import Intensity
from elmo_cli.pretrain.step import Trainer
from elmo_cli.tokens.shards import Stream

# Work is counted in multiply-adds of one direction's forward pass; the rest of a step is in proportion.
NOMINAL_RATE = 2.2e10  # work per second on two typical laptop cores, for plans that must not depend on timing
FLOAT32_SLOWDOWN = 1.7  # of the last validation, which is in float32 as `elmo eval` is
_VECTOR_SECONDS = 4e-6  # to train the word vectors on one word, at size 96, on two typical cores
_GPU_SPEED = 30  # roughly, in units of two CPU cores
_FIRST_TIMED, _TIMED_STEPS = 6, 6  # ordinary steps, between two refreshes of the optimizer
_LEAST_GPU_TIMINGS = 3
_BASE_BYTES = 600e6  # Python, torch, the compiler and the tokenizer


def _sampled(config: Config) -> int:
    return min(config.negatives or config.vocab_size, config.vocab_size)


def token_work(config: Config) -> float:
    """Matrix products, plus what the gates, the tables and Python cost, as measured."""
    shape = config.architecture
    return (
        shape.recurrent_weights
        + token_encoder_of(shape).training_cost()[0]
        + _sampled(config) * config.width
        + 150 * config.cells * config.layers
        + 3e5
    )


def vector_updates(config: Config, share: float, workers: int, gpu: bool) -> int:
    """How many updates of the word vectors take this share of the run's time. `workers` counts only with --minutes."""
    if config.minutes:
        seconds = 60 * config.minutes * min(workers, 2) / 2
    else:
        work = config.steps * config.step_tokens * token_work(config) * config.accumulate / config.lanes
        seconds = work / NOMINAL_RATE / (_GPU_SPEED if gpu else 1)
    return int(share * seconds / _VECTOR_SECONDS / max(config.vector_size / 96, 0.7))


def scoring_cost(config: Config) -> float:
    """The time to score a token with the full softmax, as a fraction of the time to train on one."""
    work = 1.5 * config.architecture.recurrent_weights + config.vocab_size * (config.width + 40)
    return work / (3 * token_work(config))


def per_process(config: Config, ranks: int) -> Config:
    """The part of a step that one process holds at a time."""
    parts = ranks * config.accumulate
    return replace(config, batch_size=-(-config.batch_size // parts), lanes=-(-config.lanes // parts), accumulate=1)


def peak_bytes(config: Config) -> float:
    shape = config.architecture
    weights = shape.parameters + 2 * shape.recurrent_weights * (2.5 + 1.5 * config.lanes)
    activations = config.step_tokens * (config.layers + 2) * (8 * config.cells + 8 * config.width)
    sampled = 6 * config.lanes * _sampled(config) * config.width
    _, dense, per_token = token_encoder_of(shape).training_cost()
    weights += 2 * dense * (2.5 + 1.5 * config.lanes)
    activations += per_token * config.step_tokens
    return _BASE_BYTES + 4 * (weights + 2 * (activations + sampled))


def _memory() -> float:
    limits = [float("inf")]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for container in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if container.is_file() and (limit := container.read_text().strip()).isdecimal():
            limits.append(int(limit))
    return min(limits)


def memory_of(device: str) -> float:
    """In bytes. Apple's GPUs share the machine's."""
    return torch.cuda.get_device_properties(device).total_memory if device.startswith("cuda") else _memory()


def check_memory(config: Config, device: str = "cpu") -> None:
    if (needed := peak_bytes(config)) > (present := memory_of(device)):
        holder = f"the GPU {device}" if device.startswith("cuda") else "the machine"
        raise ElmoError(
            f"This config needs about {needed / 1e9:,.1f} GB of memory, and {holder} has {present / 1e9:,.1f} GB. "
            f"Lower width ({config.width}), cells ({config.cells}), layers ({config.layers}), "
            f"batch_size ({config.batch_size}) or window ({config.window})."
        )


def measure_rate(config: Config, stream: Stream, counts: np.ndarray, backend: Backend, seconds: float) -> float:
    """Work per second on this machine, from real steps of a throwaway model for about `seconds`.

    The fastest few steps count. Other work can only slow them, and a model chosen in a busy moment stays too small.
    """
    network = BiLM(config.architecture, [f"w{index}" for index in range(config.vocab_size)])
    randomise(network, 0)
    trainer = Trainer(network.to(backend.device), stream, counts, np.arange(config.vocab_size), config, backend)
    least = 1 if backend.device == "cpu" else _LEAST_GPU_TIMINGS
    times, end = list[float](), time.monotonic() + seconds
    with trainer.stepping() as take_steps:

        def step_seconds(count: int) -> float:
            began, last = time.monotonic(), _FIRST_TIMED + count
            losses = take_steps(
                _FIRST_TIMED, lambda _: Intensity(rate=0), lambda n: n == last or time.monotonic() >= end
            )
            return (time.monotonic() - began) / len(losses)

        # The first step also compiles kernels, or loads a GPU's libraries.
        while len(times) < least or time.monotonic() < end:
            times.append(step_seconds(_TIMED_STEPS if times else 1))
    return config.step_tokens * token_work(config) / min(times)
