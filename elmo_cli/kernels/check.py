"""Comparing a fast backend with the reference, on a small layer, before it is trusted."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import Cell

_CLIPS = {"cell_clip": 0.5, "projection_clip": 0.25}  # low enough that many random values reach them


class Shape(NamedTuple):
    """The properties of a cell that decide which kernel runs it."""

    cells: int = 11
    normalised: bool = True
    projected: bool = False
    clipped: bool = False

    @classmethod
    def of(cls, cell: Cell) -> "Shape":
        clipped = bool(cell.cell_clip or cell.projection_clip)
        return cls(len(cell.bias) // 4, cell.gain is not None, cell.projection is not None, clipped)


def _results(
    backend: Backend, inputs: dict[str, Tensor], sizes: list[int], gradients: bool, clipped: bool
) -> list[Tensor]:
    leaves = {name: value.to(backend.device, copy=True).requires_grad_(gradients) for name, value in inputs.items()}
    fields = {name: leaves[name] for name in Cell._fields if name in leaves} | (_CLIPS if clipped else {})
    x, cell = leaves["x"], Cell(**fields)  # type: ignore[arg-type]
    positions = torch.arange(len(x), device=x.device)
    with torch.set_grad_enabled(gradients):
        out, _ = backend.recurrence(x, cell, (leaves["h"], leaves["c"]), sizes, (positions % 7 != 3).to(x.dtype))
        total = backend.total_log_partition(out, cell.recurrent_weight.T, cell.bias, out[:, 0], 0 * positions)
    sums = np.zeros((2, 1, out.shape[1]), np.float32)
    backend.add_rows(sums, 0, np.arange(len(out)) % 2, out.detach(), np.ones(len(out), np.float32))
    results = [out, total, torch.from_numpy(sums)]
    if gradients:
        results += torch.autograd.grad(total, list(leaves.values()))
    return results


def compare(backend: Backend, gradients: bool, sizes: list[int], shape: Shape) -> None:
    """Run a random layer on `backend`, which compiles or loads its kernels. Raises if the reference disagrees."""
    cells, width = shape.cells, 6 if shape.projected else shape.cells
    shapes = {"x": (sum(sizes), 7), "h": (sizes[0], width), "c": (sizes[0], cells), "bias": (4 * cells,)}
    shapes |= {"input_weight": (7, 4 * cells), "recurrent_weight": (width, 4 * cells)}
    shapes |= {"gain": (4 * cells,)} if shape.normalised else {}
    shapes |= {"projection": (cells, width)} if shape.projected else {}
    generator = torch.Generator().manual_seed(0)
    inputs = {name: torch.randn(size, generator=generator, dtype=torch.float32) for name, size in shapes.items()}
    for name in inputs.keys() & {"input_weight", "recurrent_weight", "projection"}:
        inputs[name] /= len(inputs[name]) ** 0.5
    found, expected = (_results(each, inputs, sizes, gradients, shape.clipped) for each in (backend, Backend()))
    tolerance = {"bf16": 0.05, "int8": 0.1}.get(backend.precision, 0.005)
    if not all((a.cpu() - b).norm() <= tolerance * b.norm() for a, b in zip(found, expected, strict=True)):
        raise ArithmeticError(f"their {backend.precision} results differ from the reference's")
