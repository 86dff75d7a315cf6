"""Which of a model's L + 1 layers the user wants, and how they are combined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from elmo_cli.errors import ElmoError
from elmo_cli.model.mix import ScalarMix


class Layers(NamedTuple):
    """Each output layer is a weighted sum of the model's layers."""

    weights: np.ndarray  # (outputs, L + 1)
    has_axis: bool  # whether the result keeps its layer axis
    mix: ScalarMix | None = None  # a task's learned mix, which combines the outputs into one vector

    def finish(self, vectors: np.ndarray) -> np.ndarray:
        """Apply the mix to (words, outputs, 2D), and drop an unwanted layer axis. May overwrite `vectors`."""
        if self.mix:
            with torch.no_grad():
                for part in torch.from_numpy(vectors).split(4096):
                    part[:, 0] = self.mix(part.to(self.mix.gamma.device))
        return vectors if self.has_axis else vectors[:, 0]


def choose_layers(choice: str | int | Sequence[int | str], count: int) -> Layers:
    """`all`, `top`, `average`, or layer numbers such as `0,2`."""
    each = np.eye(count, dtype=np.float32)
    named = {"all": Layers(each, True), "top": Layers(each[-1:], False), "average": Layers(each.mean(0)[None], False)}
    written = str(choice) if isinstance(choice, str | int) else ",".join(map(str, choice))
    if written in named:
        return named[written]
    numbers = [part.strip() for part in written.split(",")]
    if not all(number.isdecimal() and int(number) < count for number in numbers):
        raise ElmoError(
            f"There are no layers '{written}'. Give all, top, average, or numbers from 0 to {count - 1}, such as 0,1."
        )
    return Layers(each[[int(number) for number in numbers]], True)
