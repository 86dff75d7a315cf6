"""The Python interface."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from elmo_cli.embed.vectors import Mixer, check_batch_size, embed_sentences, layers_or_mix
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.encoder import Encoder, graph_inputs
from elmo_cli.model.folder import Pretrained, load_model
from elmo_cli.text.words import SPLITS


def _check(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise ElmoError(f"{name}={value!r} is not known. Choose {', '.join(choices)}.")


def _words(number: int, sentence: str | Iterable[str], split: str) -> list[str]:
    try:
        if isinstance(sentence, Mapping):
            raise TypeError("it is a mapping")
        words = SPLITS[split](sentence) if isinstance(sentence, str) else list(sentence)
        "".join(words).encode()
    except (TypeError, UnicodeError) as error:
        raise ElmoError(f"Sentence {number} is not text ({error}). Give a string or a list of strings.") from None
    return words


def _lines(sentences: Iterable[str | Sequence[str]], split: str) -> Iterator[list[str]]:
    if isinstance(sentences, str):
        raise ElmoError("embed takes a list of sentences, and was given one string. Write embed([sentence]).")
    return (_words(number, sentence, split) for number, sentence in enumerate(sentences))


class Elmo:
    """A pretrained model that turns sentences into contextual word vectors. It remembers nothing between calls."""

    def __init__(self, model: Pretrained, backend: Backend) -> None:
        self.model, self.backend = model, backend

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        backend: str = "auto",
        precision: str = "auto",
        device: str = "cpu",
        threads: int | None = None,
    ) -> "Elmo":
        chosen = choose_backend(backend, precision, device, threads)
        return cls(load_model(Path(path), chosen.device), chosen)

    @property
    def layers(self) -> int:
        """L + 1: the context-free layer and the LSTM layers."""
        return self.model.config.layers + 1

    @property
    def dimension(self) -> int:
        """2D: the length of a vector."""
        return 2 * self.model.config.width

    def onnx_inputs(
        self, sentences: Iterable[str | Sequence[str]], *, split: str = "whitespace"
    ) -> dict[str, np.ndarray]:
        """What the graph that `elmo export` writes takes for these sentences, by the names of its inputs."""
        _check("split", split, SPLITS)
        return graph_inputs(self.model, list(_lines(sentences, split)))

    def embed(
        self,
        sentences: Iterable[str | Sequence[str]],
        *,
        layers: str | Sequence[int] = "all",
        pool: str = "none",
        split: str = "whitespace",
        context: str = "line",
        batch_size: int = 64,
        mix: Mixer | None = None,
    ) -> list[np.ndarray]:
        """One float32 (words, layers, 2D) array a sentence. The options are those of `elmo embed`.

        A sentence is a list of words, each of which gets one vector, or a string to be split.
        `top`, `average` and the `mix` of a `Task` drop the layer axis, and pooling drops the word axis.
        """
        _check("pool", pool, ("none", "mean", "max"))
        _check("split", split, SPLITS)
        _check("context", context, ("line", "document"))
        check_batch_size(batch_size)
        encoder = Encoder(self.model, layers_or_mix(self.model, layers, mix), self.backend, context, batch_size)
        return embed_sentences(encoder, _lines(sentences, split), pool)
