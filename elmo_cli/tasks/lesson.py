"""All that the fitting loop needs in order to train one network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from elmo_cli.tasks.metrics import Score
from elmo_cli.tasks.settings import Settings

# From the indices of some training examples and a generator for dropout, to their summed loss and its number of terms.
Loss = Callable[[list[int], np.random.Generator], tuple[Tensor, int]]
Net = TypeVar("Net", bound=nn.Module)


@dataclass(frozen=True)
class Lesson(Generic[Net]):
    network: Net
    sizes: Sequence[int]  # the words in each training example
    settings: Settings
    loss: Loss
    score: Callable[[Net], Score]  # of a copy of the network, on the dev examples
    dev_words: int
    usual_epochs: float = 0  # if the clock allows under half of them, the user is told
