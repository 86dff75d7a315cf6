"""The token encoder that looks each piece or word up in an embedding table."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from elmo_cli.errors import log
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.onnx_graph import FLOAT, INT64, Graph
from elmo_cli.model.token_encoder import Lines, OnnxTokens, TokenEncoder, Tokens
from elmo_cli.tokens.tokenizer import END, UNKNOWN, Tokenizer


class TableEncoder(TokenEncoder):
    weights_name = "embedding"
    input_gain = 2.0  # a table that also feeds the softmax has smaller entries than the first LSTM wants as input
    sparse_weights = ("embedding",)

    def description(self, unit: str) -> str:
        return f"{self.shape.vocab_size:,} {unit}s"

    def new_weights(self) -> nn.Parameter:
        return nn.Parameter(torch.empty(self.shape.vocab_size, self.shape.width, dtype=torch.float32))

    def embed_ids(
        self, weights: Tensor, ids: Tensor, names: Sequence[str], backend: Backend, rows: Sequence[Tensor] = ()
    ) -> Tensor:
        return rows[0] if rows else weights[ids]

    def embed_prompt(self, weights: Tensor, words: list[str], ids: list[int], backend: Backend) -> Tensor:
        if unknown := ids.count(UNKNOWN):
            log.warning(f"{unknown} of the prompt's words are not in the vocabulary, and are read as <unk>.")
        return weights[[END, *ids]]

    def tokens(self, pair: Sequence[Tensor], tokenizer: Tokenizer, lines: Lines, backend: Backend) -> Tokens:
        return Tokens(tokenizer.encode_words(lines), END, END, pair)

    def onnx_inputs(self, tokenizer: Tokenizer, lines: Lines) -> dict[str, np.ndarray]:
        encoded = tokenizer.encode_words(lines)
        shape = len(lines), max([1, *(len(ids) for ids, _ in encoded)])
        inputs = {"ids": np.zeros(shape, np.int64), "words": np.full(shape, -1, np.int64)}
        for row, (ids, counts) in enumerate(encoded):
            inputs["ids"][row, : len(ids)] = ids
            inputs["words"][row, : len(ids)] = np.repeat(np.arange(len(counts)), counts)
        return inputs

    def onnx_tokens(self, g: Graph, pair: Sequence[Tensor]) -> OnnxTokens:
        inputs = [g.value(name, INT64, ["lines", "pieces"]) for name in ("ids", "words")]
        first = [table[END : END + 1].detach().cpu().numpy() for table in pair]
        return OnnxTokens(inputs, [g("Gather", table, "ids") for table in pair], first, g("GreaterOrEqual", "words", 0))

    def onnx_words(self, g: Graph, layers: str, mask: str) -> str:
        """A word is the mean of its pieces."""
        count = g("Add", g("ReduceMax", "words", keepdims=0), 1)
        numbers = g("Unsqueeze", g("Range", 0, count, 1), [1])
        belongs = g("Cast", g("Equal", g("Unsqueeze", "words", [1]), numbers), to=FLOAT)  # (B, words, T)
        averaging = g("Div", belongs, g("Max", g("ReduceSum", belongs, [2]), 1.0))
        means = g("MatMul", averaging, g("Reshape", layers, [0, 0, -1]))
        return g("Reshape", means, [0, 0, self.shape.layers + 1, 2 * self.shape.width])
