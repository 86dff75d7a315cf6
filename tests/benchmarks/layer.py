"""One LSTM layer, forward and backward, by the fused kernels and by torch.nn.LSTM."""

from functools import partial

import torch
from measure import seconds_of, take_turns

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.kernels.reference import Cell

WIDTH, BATCH, STEPS = 512, 32, 64


def rows(device):
    """On a CPU it has one core, as the fused kernels always do: training runs a layer of each direction at once."""
    backend = choose_backend(device=device, training=True)
    torch.set_num_threads(1)
    x, incoming = torch.randn(2, STEPS * BATCH, WIDTH, device=device)
    weights = [torch.randn(WIDTH, 4 * WIDTH, device=device) / WIDTH**0.5 for _ in range(2)]
    weights += [torch.zeros(4 * WIDTH, device=device), torch.ones(4 * WIDTH, device=device)]
    leaves, state = [tensor.requires_grad_() for tensor in (x, *weights)], (x.new_zeros(BATCH, WIDTH),) * 2

    def ours(kernels):
        out, _ = kernels.recurrence(x, Cell(*weights), state, [BATCH] * STEPS)
        torch.autograd.grad(out, leaves, incoming)[0].sum().item()  # reading a value waits for a GPU

    def theirs(lstm):
        out, _ = lstm(x.view(STEPS, BATCH, WIDTH).to(lstm.weight_ih_l0.dtype))
        torch.autograd.grad(out.flatten(0, 1).float(), [x, *lstm.parameters()], incoming)[0].sum().item()

    jobs = {
        f"fused, with layer norm, {backend.precision}": partial(ours, backend),
        "`torch.nn.LSTM`, fp32": partial(theirs, torch.nn.LSTM(WIDTH, WIDTH).to(device)),
    }
    if device == "cuda":
        jobs["`torch.nn.LSTM`, fp16"] = partial(theirs, torch.nn.LSTM(WIDTH, WIDTH).to(device).half())
        jobs["the plain loop"] = partial(ours, Backend(backend.precision, backend.device))
    elif torch.cpu._is_avx512_bf16_supported():  # elsewhere torch emulates bf16, which would take minutes
        jobs["`torch.nn.LSTM`, bf16"] = partial(theirs, torch.nn.LSTM(WIDTH, WIDTH).bfloat16())
    timed = take_turns({name: lambda job=job: {"wall": seconds_of(job)} for name, job in jobs.items()}, turns=13)
    for name, run in timed.items():
        yield {"one layer": name, "tokens per second": f"{STEPS * BATCH / run['wall']:,.0f}"}
