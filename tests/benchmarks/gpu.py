"""`make bench-gpu`: the fused layer beside the plain loop and cuDNN, and the paper-size step. Needs no data.

`gpu.py cpu`, with TRITON_INTERPRET=1, runs the same code on toy sizes, to check that it runs.
"""

import statistics
import sys
import time

import numpy as np
import torch

from elmo_cli.config import gather
from elmo_cli.kernels.backend import Backend, TritonBackend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.kernels.reference import Cell
from elmo_cli.pretrain import cost, plan
from elmo_cli.tokens.shards import Stream

PAPER_TOKENS = 10 * 768_648_884  # ten epochs of the One Billion Word benchmark


def seconds(job, device):
    times = []
    for _ in range(13 if device.startswith("cuda") else 4):
        began = time.perf_counter()
        job()
        if device.startswith("cuda"):
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[3:])  # after compiling and recording


def layer(backend, width, batch, steps):
    device, dtype = backend.device, torch.bfloat16 if backend.precision == "bf16" else torch.float32
    x, incoming = (torch.randn(steps * batch, width, device=device) for _ in range(2))
    weights = [torch.randn(width, 4 * width, device=device) / width**0.5 for _ in range(2)]
    weights += [torch.zeros(4 * width, device=device), torch.ones(4 * width, device=device)]
    leaves, state = [tensor.requires_grad_() for tensor in (x, *weights)], (x.new_zeros(batch, width),) * 2
    lstm = torch.nn.LSTM(width, width).to(device, torch.float16 if dtype == torch.bfloat16 else dtype)

    def ours(own):
        torch.autograd.grad(own.recurrence(x, Cell(*weights), state, [batch] * steps)[0], leaves, incoming)

    def cudnn():
        out = lstm(x.view(steps, batch, width).to(lstm.weight_ih_l0.dtype))[0]
        torch.autograd.grad(out.flatten(0, 1).float(), [x, *lstm.parameters()], incoming)

    plain = Backend(backend.precision, device)
    fused, loop, peer = (seconds(job, device) for job in (lambda: ours(backend), lambda: ours(plain), cudnn))
    print(
        f"One layer of {width}, batch {batch}, {steps} steps, {backend}: {steps * batch / fused:,.0f} tokens a second; "
        f"{loop / fused:.1f} times the plain loop (target 10), {peer / fused:.2f} times nn.LSTM (target 1)"
    )


def step(backend, assignments):
    ids = np.minimum(np.random.default_rng(0).zipf(1.2, 2_000_000), 31_999).astype(np.uint16)
    config = plan.plan(gather("paper", assignments), plan.Situation("piece", 32_000, len(ids), 1, gpu=True))
    counts = np.bincount(ids, minlength=32_000)
    rate = cost.measure_rate(config, Stream([ids]), counts, backend, 5) / cost.token_work(config)
    print(
        f"The whole step, {config.batch_size} x {config.window} tokens: {rate:,.0f} tokens a second, "
        f"or {PAPER_TOKENS / rate / 86_400:,.1f} days for as many tokens as the paper's ten epochs have words"
    )


if __name__ == "__main__":
    if sys.argv[1:] == ["cpu"]:
        layer(TritonBackend(), 8, 2, 2)
        step(TritonBackend(), ["width=8", "cells=16", "batch_size=2", "window=2", "steps=9"])
    elif not torch.cuda.is_available():
        print("Skipped: this needs a CUDA GPU.")
    else:
        print(torch.cuda.get_device_name())
        layer(chosen := choose_backend(device="cuda", training=True), 512, 32, 64)
        step(chosen, ["batch_size=128", "window=32", "steps=100000"])
