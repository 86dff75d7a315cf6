"""An embedding class for Flair's taggers and classifiers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from elmo_cli import hub
from elmo_cli.api import Elmo, types
from elmo_cli.errors import require

require("flair", "flair")

from flair.embeddings import TokenEmbeddings  # noqa: E402
from flair.embeddings.base import register_embeddings  # noqa: E402


@register_embeddings
class ElmoFlairEmbeddings(TokenEmbeddings):
    """Each token's `layers`, side by side. A Flair model that is saved with it keeps the path, and not the weights."""

    def __init__(
        self, model: str | os.PathLike[str], layers: str | Sequence[int] = "all", precision: types.Precision = "auto"
    ) -> None:
        super().__init__()
        place = str(model) if hub.name_in(Path(model)) else str(Path(model).resolve())
        self._params = {"model": place, "layers": layers, "precision": precision}
        self._elmo, self._layers = Elmo.load(model, precision=precision), layers
        self._length = self._elmo.embed([["a"]], layers=layers)[0].size
        self.name, self.static_embeddings = f"elmo-{place}-{layers}", True
        self.eval()

    @property
    def embedding_length(self) -> int:
        return self._length

    def _add_embeddings_internal(self, sentences: list[Any]) -> list[Any]:
        arrays = self._elmo.embed([[token.text for token in sentence] for sentence in sentences], layers=self._layers)
        for sentence, array in zip(sentences, arrays, strict=True):
            for token, vector in zip(sentence, array, strict=True):
                token.set_embedding(self.name, torch.tensor(vector).flatten())
        return sentences

    def to_params(self) -> dict[str, Any]:
        return dict(self._params)

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> "ElmoFlairEmbeddings":
        return cls(**params)
