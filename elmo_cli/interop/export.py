"""A model as an ONNX graph, with free batch and length: the work of `elmo export`.

Axes: B lines, T positions, M places in a word, D the width, H cells. The graph is written node by node, which needs
only the onnx package and no tracing.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from elmo_cli import storage
from elmo_cli.config import Architecture
from elmo_cli.errors import ElmoError, require
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.reference import EPSILON, Cell
from elmo_cli.model.characters import Affine, CharacterEncoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.model.language_model import LanguageModel
from elmo_cli.text.spelling import CLOSING, OPENING, spell
from elmo_cli.text.tokenizer import END

_OPSET, _IR_VERSION = 17, 8
_FLOAT, _INT64 = 1, 7  # ONNX's codes
_MOST_BYTES = 2**31 - 2**20  # of one protobuf


class _Graph:
    """`graph("Add", a, b)` adds a node and returns its output's name. An input that is not a name is a constant."""

    def __init__(self, outer: "_Graph | None" = None) -> None:
        self.onnx, self.nodes = require("onnx", "onnx"), list[Any]()
        self.constants: list[Any] = outer.constants if outer else []
        self._numbers: Any = outer._numbers if outer else itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self.constants.append(self.onnx.numpy_helper.from_array(array, name := self.name()))
        return name

    def many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names, outputs = (
            [x if isinstance(x, str) else self.constant(x) for x in inputs],
            [self.name() for _ in range(count)],
        )
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def value(self, name: str, kind: int = _FLOAT, shape: Sequence[int | str] | None = None) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)

    def affine(self, x: str, layer: Affine) -> str:
        return self("Add", self("MatMul", x, layer.matrix), layer.offset)

    def clip(self, x: str, limit: float) -> str:
        return self("Clip", x, -limit, limit) if limit else x

    def each_line(self, row: Any, batch: str) -> str:
        """(B, ...) copies of `row`."""
        return self("Expand", row, self("Concat", batch, list(np.shape(row)), axis=0))


def _encoded(g: _Graph, encoder: CharacterEncoder, ids: str) -> str:
    """From (B, T, M) ids, each one more than its byte, to (B, T, D)."""
    shape, letters = encoder.shape, encoder.letters.detach().cpu().numpy()
    x = g("Gather", np.vstack([np.zeros_like(letters[:1]), letters]), g("Reshape", ids, [-1, shape.word_places]))
    x, peaks = g("Transpose", x, perm=[0, 2, 1]), []
    filters: list[Affine] = list(encoder.filters)  # type: ignore[arg-type]
    for (span, count), layer in zip(shape.filters, filters, strict=True):
        kernel = layer.matrix.view(span, shape.letter_size, count).permute(2, 1, 0)
        peaks.append(g("ReduceMax", g("Conv", x, kernel, layer.offset), axes=[2], keepdims=0))
    x = g(shape.letter_activation.capitalize(), g("Concat", *peaks, axis=1))
    for highway in encoder.highways:
        gate, changed = g.many(2, "Split", g.affine(x, highway), axis=1)  # type: ignore[arg-type]
        x = g("Add", x, g("Mul", g("Sigmoid", gate), g("Sub", g("Relu", changed), x)))
    x = g.affine(x, encoder.projection) if encoder.projection else x
    return g("Reshape", x, g("Concat", g("Shape", ids, end=2), [shape.width], axis=0))


def _step(outer: _Graph, cell: Cell, shape: Architecture) -> Any:
    """The body of the loop over time: kernels/reference.py, with the input's share of the gates already made."""
    g = _Graph(outer)
    h, c, z = inputs = [g.name() for _ in range(3)]
    gates = g("Reshape", g("Add", z, g("MatMul", h, cell.recurrent_weight)), [-1, 4, shape.cells])
    if cell.gain is not None:
        gates = g("LayerNormalization", gates, np.ones(shape.cells), axis=-1, epsilon=EPSILON)
        gates = g("Mul", gates, cell.gain.view(4, -1))
    i, f, candidate, o = g.many(4, "Split", g("Add", g("Flatten", gates), cell.bias), axis=1)
    c = g("Add", g("Mul", g("Sigmoid", f), c), g("Mul", g("Sigmoid", i), g("Tanh", candidate)))
    h = g("Mul", g("Sigmoid", o), g("Tanh", c := g.clip(c, cell.cell_clip)))
    if cell.projection is not None:
        h = g.clip(g("MatMul", h, cell.projection), cell.projection_clip)
    outputs = [g("Identity", name) for name in (h, c, h)]
    return g.onnx.helper.make_graph(g.nodes, g.name(), [*map(g.value, inputs)], [*map(g.value, outputs)])


def _direction(g: _Graph, model: LanguageModel, x: str, mark: Any, batch: str) -> str:
    """From tokens (B, T, D) in the order of reading to their layers (B, T, L + 1, D)."""
    x = g("Transpose", g("Concat", g.each_line(mark, batch), x, axis=1), perm=[1, 0, 2])
    layers, below = [x], g("Mul", x, model.input_gain)
    for depth, (layer, start) in enumerate(zip(model.layers, model.start_state(1), strict=True)):
        cell: Cell = layer.cell  # type: ignore[assignment]
        state = [g.each_line(part[0].cpu().numpy(), batch) for part in start]
        z = g("MatMul", below, cell.input_weight)
        h = g.many(3, "Scan", *state, z, body=_step(g, cell, model.shape), num_scan_inputs=1)[2]
        layers.append(below := g("Add", h, below) if depth and model.shape.residual else h)
    stack = g("Concat", *(g("Unsqueeze", layer, [2]) for layer in layers), axis=2)
    return g("Transpose", g("Slice", stack, [1], [2**62], [0]), perm=[1, 0, 2, 3])


def _tokens(g: _Graph, model: Pretrained) -> tuple[list[str], list[np.ndarray], str]:
    """For each direction, the tokens' vectors and that of the mark which it reads first; and a mask (B, T)."""
    network, shape = model.network, model.network.shape
    if not network.encoders:
        tables = [direction.embedding for direction in network.directions if direction.embedding is not None]
        marks = [table[END : END + 1].detach().cpu().numpy() for table in tables]
        return [g("Gather", table, "ids") for table in tables], marks, g("GreaterOrEqual", "words", 0)
    encoded, spelled = [_encoded(g, e, "ids") for e in network.encoders], spell([OPENING, CLOSING], shape.word_places)
    ends = [encoder(spelled, Backend()).detach().cpu().numpy() for encoder in network.encoders]
    marks = [ends[0][:1], ends[-1][1:] if shape.imported else ends[-1][:1]]
    return [encoded[0], encoded[-1]], marks, g("Greater", g("ReduceMax", "ids", axes=[2], keepdims=0), 0)


def _word_means(g: _Graph, stack: str, row: list[int]) -> str:
    """From pieces (B, T, ...) to words (B, W, ...)."""
    count = g("Add", g("ReduceMax", "words", keepdims=0), 1)
    numbers = g("Unsqueeze", g("Range", 0, count, 1), [1])
    owns = g("Cast", g("Equal", g("Unsqueeze", "words", [1]), numbers), to=_FLOAT)
    shares = g("Div", owns, g("Max", g("ReduceSum", owns, [2]), 1.0))
    return g("Reshape", g("MatMul", shares, g("Reshape", stack, [0, 0, -1])), [0, 0, *row])


def build_graph(model: Pretrained) -> Any:
    g, shape = _Graph(), model.network.shape
    (forward, backward), marks, mask = _tokens(g, model)
    batch, lengths = g("Shape", "ids", end=1), g("ReduceSum", g("Cast", mask, to=_INT64), [1], keepdims=0)

    def turned(x: str) -> str:
        return g("ReverseSequence", x, g("Max", lengths, 1), batch_axis=0, time_axis=1)

    halves = (
        _direction(g, model.network.forward_lm, forward, marks[0], batch),
        turned(_direction(g, model.network.backward_lm, turned(backward), marks[1], batch)),
    )
    stack, row = g("Concat", *halves, axis=3), [shape.layers + 1, 2 * shape.width]
    if model.network.encoders:
        inputs = [g.value("ids", _INT64, ["lines", "words", shape.word_places])]
        vectors = g("Mul", stack, g("Unsqueeze", g("Cast", mask, to=_FLOAT), [2, 3]))
    else:
        inputs, vectors = (
            [g.value(n, _INT64, ["lines", "pieces"]) for n in ("ids", "words")],
            _word_means(g, stack, row),
        )
    helper = g.onnx.helper
    g.nodes.append(helper.make_node("Identity", [vectors], ["vectors"]))
    graph = helper.make_graph(
        g.nodes, "elmo", inputs, [g.value("vectors", _FLOAT, ["lines", "words", *row])], g.constants
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, producer_name="elmo"
    )


def export(model: Pretrained, out: Path, overwrite: bool = False, inputs: Sequence[Path] = ()) -> dict[str, Any]:
    needed = 4 * sum(weight.numel() for name, weight in model.network.named_parameters() if "softmax" not in name)
    if needed > _MOST_BYTES:
        raise ElmoError(
            f"This model has {needed / 1e9:.1f} GB of weights, and one ONNX file holds 2.1. Use elmo embed."
        )
    with storage.claim(out):
        storage.check_file_output(out, overwrite, inputs)
        built = build_graph(model)
        storage.write_bytes(out, built.SerializeToString())
    return {"inputs": [value.name for value in built.graph.input], "output": "vectors", "bytes": out.stat().st_size}
