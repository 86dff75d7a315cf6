"""Frozen language models and a mix, as a layer of the user's own network."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from elmo_cli.api import Elmo, types
from elmo_cli.arguments import checked
from elmo_cli.embed.vectors import pad_lines
from elmo_cli.model.mix import ScalarMix


class ElmoEmbedding(nn.Module):
    """Sentences to (mixed vectors, mask). Only the mix is a parameter: the language models never change.

    `layer_norm`, `dropout` and `penalty` are those of `ScalarMix`, and `split` is that of `Elmo.embed`.
    `.to()` moves the mix and the results; `elmo` stays on the device that it was loaded on.

    >>> vectors, mask = ElmoEmbedding(Elmo.load("model"))(["The cat rests", "a dog"])
    >>> vectors.shape, mask.tolist()
    (torch.Size([2, 3, 16]), [[True, True, True], [True, True, False]])
    """

    @checked
    def __init__(
        self,
        elmo: Elmo,
        *,
        layer_norm: bool = False,
        dropout: float = 0.0,
        penalty: float = 0.0,
        split: types.Split = "whitespace",
    ) -> None:
        super().__init__()
        self.elmo, self.split, self.dimension = elmo, split, elmo.dimension
        self.mix = ScalarMix(elmo.layers, layer_norm=layer_norm, dropout=dropout, penalty=penalty)

    def forward(self, sentences: Iterable[str | Sequence[str]]) -> tuple[Tensor, Tensor]:
        """(sentences, words, 2D), with zeros past each sentence's end, and a mask that is true at real words."""
        stack, mask = pad_lines(self.elmo.embed(sentences, split=self.split), (self.elmo.layers, self.dimension))
        return self.mix(stack.to(self.mix.gamma)), mask.to(self.mix.gamma.device)
