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

from flair.embeddings import StackedEmbeddings, TokenEmbeddings  # noqa: E402
from flair.embeddings.base import register_embeddings  # noqa: E402


@register_embeddings
class ElmoFlairEmbeddings(TokenEmbeddings):
    """Each token's `layers`, concatenated. A Flair model that is saved with it keeps the path, and not the weights."""

    def __init__(
        self, model: str | os.PathLike[str], layers: str | Sequence[int] = "all", precision: types.Precision = "auto"
    ) -> None:
        super().__init__()
        location = str(model) if hub.name_in(Path(model)) else str(Path(model).resolve())
        self._params = {"model": location, "layers": layers, "precision": precision}
        self._elmo, self._layers = Elmo.load(model, precision=precision), layers
        self._length = self._elmo.embed([["a"]], layers=layers)[0].size
        self.name, self.static_embeddings = f"elmo-{location}-{layers}", True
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
        return self._params | {"name": self.name}

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> "ElmoFlairEmbeddings":
        embeddings = cls(**{key: value for key, value in params.items() if key != "name"})
        embeddings.name = params.get("name", embeddings.name)  # 0.1.0 saved no name
        return embeddings


@register_embeddings("StackedEmbeddings")
class _StackLoader(StackedEmbeddings):
    """Restores the order of a saved stack that holds an ELMo model. Other stacks load as Flair loads them.

    Flair concatenates the parts in the order of their names, which a new stack prefixes with "0-", "1-" and so on.
    Some of Flair's own embeddings do not save their names, so they lose the prefix.
    """

    @classmethod
    def from_params(cls, params: dict[str, Any]) -> Any:
        stack = StackedEmbeddings.from_params(params)
        lost = {index: part for index, part in enumerate(stack.embeddings) if not part.name.startswith(f"{index}-")}
        was_numbered = len(lost) < len(stack.embeddings)
        if was_numbered and any(isinstance(part, ElmoFlairEmbeddings) for part in stack.embeddings):
            for index, part in lost.items():
                part.name = f"{index}-{part.name}"
        return stack
