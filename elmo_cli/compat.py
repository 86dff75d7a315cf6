"""AllenNLP's ELMo classes, for a script that changes its import line. docs/published.md says what differs."""

import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli import storage
from elmo_cli.arguments import Count, PathLike, Rule, checked
from elmo_cli.embed.files import write_vectors
from elmo_cli.embed.vectors import embed_sentences, pad_lines
from elmo_cli.embed.writers import Line, hdf5_writer
from elmo_cli.errors import ElmoError
from elmo_cli.interop.published import read_published
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.layers import choose_layers
from elmo_cli.model.mix import ScalarMix
from elmo_cli.tokens.spelling import spell_lines, warn_if_cut, words_of

_WORD_LENGTH = 50  # character ids per word in AllenNLP, whatever the model

Sentence = Annotated[Sequence[str], Rule("a list of words (split a string first)")]
Batch = Annotated[Iterable[Sentence], Rule("a list of sentences, each a list of words")]


@checked
def batch_to_ids(batch: Batch) -> Tensor:
    """(sentences, words, 50) character ids, with zeros past each sentence's end.

    >>> batch_to_ids([["a", "cat"]])[0, :, :6].tolist()
    [[259, 98, 260, 261, 261, 261], [259, 100, 98, 117, 260, 261]]
    """
    lines = list(map(_encodable, batch))
    warn_if_cut({word for words in lines for word in words}, _WORD_LENGTH)
    return torch.from_numpy(spell_lines(lines, _WORD_LENGTH))


def _encodable(sentence: Sentence) -> list[str]:
    """Drop lone surrogates, which UTF-8 cannot encode, as AllenNLP does."""
    try:
        if not isinstance(sentence, str):
            return [str.encode(word, errors="ignore").decode() for word in sentence]
    except TypeError:
        pass
    raise ElmoError(f"A sentence is a list of words here, and {reprlib.repr(sentence)} was given. Split strings first.")


def _line(text: str) -> Line:
    if not isinstance(text, str):
        raise ElmoError(f"input_file has the line {reprlib.repr(text)}, which is not a string. Open it in text mode.")
    return Line(text, _encodable(text.split()))


class ElmoEmbedder:
    """Arrays have the layer axis first: (L + 1, words, 2D). Every sentence starts from the zero state.

    >>> embedder, batch = ElmoEmbedder("options.json", "weights.hdf5"), [["The", "cat"], ["a"]]
    >>> embedder.embed_sentence(batch[0]).shape
    (3, 2, 12)
    >>> [array.shape for array in embedder.embed_batch(batch)]  # embed_sentences yields the same
    [(3, 2, 12), (3, 1, 12)]
    >>> embedder.batch_to_embeddings(batch)[1].tolist()
    [[1, 1], [1, 0]]
    >>> embedder.embed_file(["The cat", "a"], "vectors.hdf5", "top")
    """

    @checked
    def __init__(
        self, options_file: PathLike | None = None, weight_file: PathLike | None = None, cuda_device: int = -1
    ) -> None:
        if not (options_file and weight_file) or any("://" in str(file) for file in (options_file, weight_file)):
            raise ElmoError("Nothing is downloaded. Give the paths of options_file and weight_file on this machine.")
        backend = choose_backend(device=f"cuda:{cuda_device}" if cuda_device >= 0 else "cpu")
        self._files = Path(options_file), Path(weight_file)
        self._model = read_published(*self._files)
        self.cuda_device = cuda_device
        self._use(backend)

    @property
    def _row(self) -> tuple[int, int]:
        """The shape of a word's vectors: (L + 1, 2D)."""
        return self._model.config.layers + 1, 2 * self._model.config.width

    def _use(self, backend: Backend) -> None:
        self._backend = backend
        self._model.network.to(backend.device)

    def _encoder(self, layers: str | Sequence[int] = "all", batch_size: int = 64) -> Encoder:
        return Encoder(self._model, choose_layers(layers, self._row[0]), self._backend, batch_size=batch_size)

    def _padded(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Values (sentences, words, L + 1, 2D) and a mask (sentences, words), on the CPU."""
        return pad_lines(embed_sentences(self._encoder(), batch), self._row)

    @checked
    def embed_batch(self, batch: Batch) -> list[np.ndarray]:
        arrays = embed_sentences(self._encoder(), map(_encodable, batch))
        return [np.ascontiguousarray(array.swapaxes(0, 1)) for array in arrays]

    @checked
    def embed_sentence(self, sentence: Sentence) -> np.ndarray:
        return self.embed_batch([sentence])[0]

    @checked
    def embed_sentences(self, sentences: Batch, batch_size: Count = 64) -> Iterator[np.ndarray]:
        rest = iter(sentences)
        while batch := list(islice(rest, batch_size)):
            yield from self.embed_batch(batch)

    @checked
    def batch_to_embeddings(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Values (sentences, L + 1, words, 2D) and a mask (sentences, words)."""
        values, mask = self._padded(map(_encodable, batch))
        return values.transpose(1, 2).contiguous().to(self._backend.device), mask.long().to(self._backend.device)

    @checked
    def embed_file(
        self,
        input_file: Annotated[Iterable[str], Rule("an open text file")],
        output_file_path: PathLike,
        output_format: str | Sequence[int] = "all",
        batch_size: Count = 64,
        forget_sentences: bool = False,
        use_sentence_keys: bool = False,
    ) -> None:
        if use_sentence_keys:
            raise ElmoError(
                "Sentences as keys break on / and on repeats. Find a line by its number or sentence_to_index."
            )
        out, encoder = Path(output_file_path), self._encoder(output_format, batch_size)
        storage.check_file_output(out, True, [Path(str(getattr(input_file, "name", "-"))), *self._files])
        lines = map(_line, input_file)
        with storage.new_file(out) as partial, hdf5_writer(partial, False, not forget_sentences) as write:
            write_vectors(encoder, lines, write, out.parent)


class Elmo(nn.Module):
    """`allennlp.modules.elmo.Elmo`, with frozen language models: from `batch_to_ids` to one or more mixes.

    >>> output = Elmo("options.json", "weights.hdf5", 1)(batch_to_ids([["The", "cat"], ["a"]]))
    >>> output["elmo_representations"][0].shape, output["mask"].tolist()
    (torch.Size([2, 2, 12]), [[True, True], [True, False]])
    """

    @checked
    def __init__(
        self,
        options_file: PathLike,
        weight_file: PathLike,
        num_output_representations: int,
        requires_grad: bool = False,
        do_layer_norm: bool = False,
        dropout: float = 0.5,
        scalar_mix_parameters: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if requires_grad:
            raise ElmoError(
                "The language models stay frozen here. To adapt them, use elmo import and elmo train --from."
            )
        self._embedder = ElmoEmbedder(options_file, weight_file)
        layers = self._embedder._row[0]
        mixes = [
            ScalarMix(layers, layer_norm=do_layer_norm, dropout=dropout) for _ in range(num_output_representations)
        ]
        self.mixes = nn.ModuleList(mixes)
        if scalar_mix_parameters is not None:
            if len(scalar_mix_parameters) != layers:
                raise ElmoError(f"scalar_mix_parameters has length {len(scalar_mix_parameters)}. Give {layers}.")
            for mix in mixes:
                mix.requires_grad_(False).scalars.copy_(torch.as_tensor(scalar_mix_parameters))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`.to()` and `.cuda()` call this. The language models are no submodule, so that no state dict holds them."""
        probe = torch.empty(0, device=self._embedder._backend.device)
        if (device := fn(probe).device) != probe.device:
            self._embedder._use(choose_backend(device=str(device)))
        return super()._apply(fn, recurse)

    def get_output_dim(self) -> int:
        return self._embedder._row[1]

    def forward(self, inputs: Tensor, word_inputs: None = None) -> dict[str, Any]:
        """From ids (..., words, 50) to one (..., words, 2D) tensor per mix, and a mask (..., words)."""
        if not isinstance(inputs, Tensor) or inputs.dim() < 3 or inputs.is_floating_point():
            raise ElmoError("inputs must be character ids of shape (..., words, 50). Give batch_to_ids(sentences).")
        values, mask = self._embedder._padded(words_of(inputs.flatten(0, -3).cpu().numpy()))
        values = values.view(*inputs.shape[:-1], *self._embedder._row)
        mixed = [mix(values.to(inputs.device, next(mix.parameters()).dtype)) for mix in self.mixes]
        return {"elmo_representations": mixed, "mask": mask.view(inputs.shape[:-1]).to(inputs.device)}
