"""A learned weighted sum of a word's layers (Peters et al. 2018, arxiv.org/abs/1802.05365, equation 1)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.arguments import checked
from elmo_cli.errors import ElmoError, counted


class ScalarMix(nn.Module):
    """gamma * sum_l softmax(s)_l * layer_l, which starts as the plain mean.

    `layer_norm` first standardises each layer of each word by itself, never across a batch. `dropout` applies to
    the result, in training. `penalty` is the strength of `penalty()`.

    >>> ScalarMix(2)([torch.tensor([1.0, 2.0]), torch.tensor([3.0, 6.0])]).tolist()
    [2.0, 4.0]
    """

    @checked
    def __init__(
        self, layers: int = 3, *, layer_norm: bool = False, dropout: float = 0.0, penalty: float = 0.0
    ) -> None:
        super().__init__()
        if layers < 1 or not 0 <= dropout < 1 or not penalty >= 0:
            raise ElmoError("ScalarMix needs 1 or more layers, a dropout from 0 to under 1 and a penalty of 0 or more.")
        self.scalars, self.gamma = nn.Parameter(torch.zeros(layers)), nn.Parameter(torch.ones(()))
        self.layer_norm, self.dropout, self.strength = layer_norm, dropout, penalty

    @property
    def weights(self) -> Tensor:
        return self.scalars.softmax(0)

    def penalty(self) -> Tensor:
        """Add this to the loss, to pull the mix towards the mean of the layers."""
        return self.strength * (self.scalars - self.scalars.mean()).square().sum()

    def forward(self, stack: Tensor | Sequence[Tensor]) -> Tensor:
        """From (..., layers, features), or one (..., features) per layer, to (..., features)."""
        layers = (stack.unbind(-2) if stack.dim() > 1 else ()) if isinstance(stack, Tensor) else stack
        if len(layers) != len(self.scalars):
            raise ElmoError(
                f"This mix is of {counted(len(self.scalars), 'layer')}, and was given {len(layers)}. "
                "Give a tensor of shape (..., layers, features)."
            )
        if self.layer_norm:
            layers = [functional.layer_norm(layer, layer.shape[-1:]) for layer in layers]
        first, *others = (layer * weight for layer, weight in zip(layers, self.gamma * self.weights, strict=True))
        return functional.dropout(sum(others, first), self.dropout, self.training)
