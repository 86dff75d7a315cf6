"""The CUDA backend. Only the recurrence differs from the reference."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from elmo_cli.errors import log
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.check import Shape, compare
from elmo_cli.kernels.cuda import graphs
from elmo_cli.kernels.reference import Cell, State


@dataclass(frozen=True)
class TritonBackend(Backend):
    is_checked: bool = True  # compare each kind of cell with the reference on its first use

    name = "triton"

    def recurrence(
        self, x: Tensor, cell: Cell, state: State, sizes: Sequence[int], keep: Tensor | None = None
    ) -> tuple[Tensor, State]:
        from elmo_cli.kernels.cuda import loop  # needs Triton, which may be missing

        if self.is_checked and not triton_works(self, torch.is_grad_enabled(), Shape.of(cell)):
            return super().recurrence(x, cell, state, sizes, keep)
        return loop.recurrence(x, cell, state, sizes, keep, torch.bfloat16 if self.precision == "bf16" else x.dtype)


@functools.cache
def triton_works(backend: TritonBackend, gradients: bool, shape: Shape) -> bool:
    """Each cell size has its own kernel. It is tested without a CUDA graph, during capture and in replay."""
    unchecked = replace(backend, is_checked=False)
    try:
        for sizes in [[3, 3, 1], *[[3, 3]] * (1 if backend.device == "cpu" else 3)]:
            compare(unchecked, gradients, sizes, shape._replace(clipped=False))
            if shape.clipped:  # bf16's rounding would carry some values across a clip, where the gradient jumps
                compare(replace(unchecked, precision="fp32"), gradients, sizes, shape)
    except Exception as error:  # whatever stops the compiler or its output, the reference still works
        log.warning(f"The Triton kernels do not work here ({error}). Using the slower reference backend.")
        return False
    finally:
        graphs.forget()
    return True
