"""A model as an ONNX graph, with dynamic batch size and length: the work of `elmo export`.

Axes: B lines, T positions, D the width, H cells.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from elmo_cli import storage
from elmo_cli.config import Architecture
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.reference import EPSILON, Cell
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.language_model import LanguageModel
from elmo_cli.model.onnx_graph import FLOAT, INT64, Graph

_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2**31 - 2**20  # protobuf's limit on a file


def _step(outer: Graph, cell: Cell, shape: Architecture) -> Any:
    """The body of the loop over time: kernels/reference.py, given `z`, the input's term of the gates."""
    g = Graph(outer)
    h, c, z = inputs = [g.name() for _ in range(3)]
    gates = g("Reshape", g("Add", z, g("MatMul", h, cell.recurrent_weight)), [-1, 4, shape.cells])
    if cell.gain is not None:
        gates = g("LayerNormalization", gates, np.ones(shape.cells), axis=-1, epsilon=EPSILON)
        gates = g("Mul", gates, cell.gain.view(4, -1))
    i, f, candidate, o = g.many(4, "Split", g("Add", g("Flatten", gates), cell.bias), axis=1)
    c = g("Add", g("Mul", g("Sigmoid", f), c), g("Mul", g("Sigmoid", i), g("Tanh", candidate)))
    c = g.clip(c, cell.cell_clip)
    h = g("Mul", g("Sigmoid", o), g("Tanh", c))
    if cell.projection is not None:
        h = g.clip(g("MatMul", h, cell.projection), cell.projection_clip)
    outputs = [g("Identity", name) for name in (h, c, h)]
    return g.onnx.helper.make_graph(g.nodes, g.name(), [*map(g.value, inputs)], [*map(g.value, outputs)])


def _direction(g: Graph, model: LanguageModel, x: str, first: np.ndarray, batch: str) -> str:
    """From tokens (B, T, D) in reading order to their layers (B, T, L + 1, D)."""
    x = g("Transpose", g("Concat", g.repeat_for_batch(first, batch), x, axis=1), perm=[1, 0, 2])
    layers, below = [x], g("Mul", x, model.token_encoder.input_gain)
    for depth, (layer, start) in enumerate(zip(model.layers, model.start_state(1), strict=True)):
        cell: Cell = layer.cell  # type: ignore[assignment]
        state = [g.repeat_for_batch(part[0].cpu().numpy(), batch) for part in start]
        z = g("MatMul", below, cell.input_weight)
        h = g.many(3, "Scan", *state, z, body=_step(g, cell, model.shape), num_scan_inputs=1)[2]
        below = g("Add", h, below) if depth and model.shape.residual else h
        layers.append(below)
    stack = g("Concat", *(g("Unsqueeze", layer, [2]) for layer in layers), axis=2)
    return g("Transpose", g("Slice", stack, [1], [2**62], [0]), perm=[1, 0, 2, 3])


def build_graph(model: Pretrained) -> Any:
    g, shape, encoder = Graph(), model.network.shape, model.network.token_encoder
    inputs, (forward, backward), first, mask = encoder.onnx_tokens(g, model.network.token_weights)
    batch, lengths = g("Shape", "ids", end=1), g("ReduceSum", g("Cast", mask, to=INT64), [1], keepdims=0)

    def reverse(x: str) -> str:
        return g("ReverseSequence", x, g("Max", lengths, 1), batch_axis=0, time_axis=1)

    halves = (
        _direction(g, model.network.forward_lm, forward, first[0], batch),
        reverse(_direction(g, model.network.backward_lm, reverse(backward), first[1], batch)),
    )
    vectors, row = encoder.onnx_words(g, g("Concat", *halves, axis=3), mask), [shape.layers + 1, 2 * shape.width]
    helper = g.onnx.helper
    g.nodes.append(helper.make_node("Identity", [vectors], ["vectors"]))
    graph = helper.make_graph(
        g.nodes, "elmo", inputs, [g.value("vectors", FLOAT, ["lines", "words", *row])], g.constants
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, producer_name="elmo"
    )


def export(model: Pretrained, out: Path, overwrite: bool, inputs: Sequence[Path]) -> dict[str, Any]:
    needed = 4 * sum(weight.numel() for name, weight in model.network.named_parameters() if "softmax" not in name)
    if needed > _MAX_BYTES:
        raise ElmoError(
            f"This model has {needed / 1e9:.1f} GB of weights, and one ONNX file holds 2.1. Use elmo embed."
        )
    with storage.output_file(out, overwrite, inputs) as file:
        built = build_graph(model)
        file.write(built.SerializeToString())
    return {"inputs": [value.name for value in built.graph.input], "output": "vectors", "bytes": out.stat().st_size}
