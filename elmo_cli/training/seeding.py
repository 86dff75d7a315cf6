"""Initial weights from a run's own generator."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_RANDOM_FUNCTIONS = (torch.rand, torch.randn, Tensor.normal_, Tensor.uniform_)


class PrivateGenerator(TorchFunctionMode):
    """In this block and thread, modules draw their initial weights from `seed`, not from torch's global generator.

    Seeding the global one would disturb the caller and other threads, and torch's layers take no generator argument.
    """

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _RANDOM_FUNCTIONS or "generator" in kwargs:  # torch.nn.init's functions pass generator=None
            kwargs = kwargs | {"generator": self._generator}
        return func(*args, **kwargs)
