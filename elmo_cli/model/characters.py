"""The character encoder of Kim et al. 2016, as ELMo has it: convolutions, highways and a projection."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from elmo_cli.config import Architecture
from elmo_cli.kernels.backend import Backend
from elmo_cli.text.spelling import CHARACTER_IDS, FILLER

_WINDOWS = 1024  # that are convolved at once, so that their features stay in the cache


def _steady(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The last bit of torch's sigmoid and tanh depends on where in a batch a number lies. Rounding doubles hides it."""
    return function(x.double()).to(x.dtype) if x.is_cpu and not x.requires_grad else function(x)


class Affine(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.matrix, self.offset = nn.Parameter(torch.empty(inputs, outputs)), nn.Parameter(torch.empty(outputs))

    def forward(self, x: Tensor, backend: Backend) -> Tensor:
        return backend.linear(x, self.matrix) + self.offset


class CharacterEncoder(nn.Module):
    """A filter's matrix has a row for each feature of each of its places. A highway's has the gates, then the rest."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape, features = shape, shape.character_features
        self.letters = nn.Parameter(torch.empty(CHARACTER_IDS, shape.letter_size))
        self.filters = nn.ModuleList(Affine(span * shape.letter_size, count) for span, count in shape.filters)
        self.highways = nn.ModuleList(Affine(features, 2 * features) for _ in range(shape.highways))
        self.projection = Affine(features, shape.width) if features != shape.width else None

    def joined_filters(self) -> tuple[Tensor, Tensor]:
        """All filters as one of the widest span, with zeros where a narrower one has no place."""
        filters: list[Affine] = list(self.filters)  # type: ignore[arg-type]
        rows = max(len(part.matrix) for part in filters)
        matrices = [functional.pad(part.matrix, (0, 0, 0, rows - len(part.matrix))) for part in filters]
        return torch.cat(matrices, 1), torch.cat([part.offset for part in filters])

    def _peaks(self, ids: np.ndarray, backend: Backend) -> Tensor:
        """Each filter's maximum over each word. Of the windows that hold only filler, one stands for all."""
        (matrix, offset), places = self.joined_filters(), ids.shape[1]
        spans = np.repeat(*np.array(self.shape.filters).T)
        windows = np.minimum((ids != FILLER).sum(1) + 1, places)
        padded, peaks = np.pad(ids, ((0, 0), (0, spans.max() - 1)), constant_values=FILLER), []
        for count in np.unique(windows):
            members = np.flatnonzero(windows == count)
            past_the_end = np.arange(count)[:, None] + spans > places
            for part in np.array_split(members, -(-len(members) * count // _WINDOWS)):
                read = padded[part][:, np.arange(count)[:, None] + np.arange(spans.max())]
                x = self.letters.index_select(0, torch.as_tensor(read.ravel(), device=matrix.device))
                y = backend.linear(x.view(-1, len(matrix)), matrix).view(len(part), count, -1)
                if past_the_end.any():
                    y = y.masked_fill(torch.as_tensor(past_the_end, device=y.device), -np.inf)
                peaks.append(y.amax(1))
        places_of = torch.as_tensor(np.argsort(np.argsort(windows, kind="stable")), device=matrix.device)
        return torch.cat(peaks).index_select(0, places_of) + offset

    def forward(self, ids: np.ndarray, backend: Backend) -> Tensor:
        """From spelled words (N, places) to their vectors (N, D)."""
        peaks = self._peaks(ids, backend)
        x = peaks.relu() if self.shape.letter_activation == "relu" else _steady(torch.tanh, peaks)
        for highway in self.highways:
            gate, changed = highway(x, backend).chunk(2, 1)
            x = x + (changed.relu() - x) * _steady(torch.sigmoid, gate)
        return self.projection(x, backend) if self.projection else x
