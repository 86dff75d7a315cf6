"""Running a random layer on a backend, and comparing the results."""

import torch

from elmo_cli.kernels.reference import Cell

# Relative to a result's norm, against float64: ten to twenty times what one rounding costs
# (6e-8 in fp32, grown over sums of hundreds; 2e-4 in int16 for a few hundred terms; 2e-3 in bf16; 1e-2 in int8).
TOLERANCE = {"fp32": 1e-5, "int16": 2e-3, "bf16": 3e-2, "int8": 0.1}


def assert_near(found, expected, precision):
    for place, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert a.shape == b.shape
        assert (a - b).norm() <= TOLERANCE[precision] * b.norm(), f"result {place}"


def random_layer(inputs, cells, width, sizes, layer_norm=True):
    return {
        "x": torch.randn(sum(sizes), 2 * inputs)[:, ::2],
        "h": torch.randn(sizes[0], width),
        "c": torch.randn(sizes[0], cells),
        "input_weight": torch.randn(inputs, 4 * cells) / inputs**0.5,
        "recurrent_weight": torch.randn(4 * cells, width).T / width**0.5,
        "bias": torch.randn(4 * cells) / 2,
        **({"gain": 1 + torch.randn(4 * cells) / 4} if layer_norm else {}),
        **({"projection": torch.randn(cells, width) / cells**0.5} if cells != width else {}),
    }


def results_and_gradients(backend, tensors, sizes, dtype, keep, clips=(0, 0)):
    leaves = {name: tensor.to(dtype).detach().requires_grad_() for name, tensor in tensors.items()}
    cell = Cell(*(leaves.get(name) for name in Cell._fields[:5]), *clips)
    out, state = backend.recurrence(leaves["x"], cell, (leaves["h"], leaves["c"]), sizes, keep.to(dtype))
    results, chance = [out, *state], torch.Generator().manual_seed(1)
    incoming = [torch.randn(result.shape, generator=chance).to(result) for result in results]
    return [*results, *torch.autograd.grad(results, list(leaves.values()), incoming)]
