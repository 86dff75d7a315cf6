"""Writing an ONNX graph node by node, which needs only the onnx package and no tracing."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from elmo_cli.errors import require

FLOAT, INT64 = 1, 7  # ONNX's codes for element types


class Graph:
    """`graph("Add", a, b)` adds a node and returns its output's name. An input that is not a name is a constant."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self.onnx, self.nodes = require("onnx", "onnx"), list[Any]()
        self.constants: list[Any] = outer.constants if outer else []
        self._numbers: Any = outer._numbers if outer else itertools.count()

    def name(self) -> str:
        return f"v{next(self._numbers)}"

    def constant(self, value: Any) -> str:
        array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)
        self.constants.append(self.onnx.numpy_helper.from_array(array, self.name()))
        return self.constants[-1].name

    def many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        outputs = [self.name() for _ in range(count)]
        self.nodes.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def value(self, name: str, kind: int = FLOAT, shape: Sequence[int | str] | None = None) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)

    def affine(self, x: str, layer: Any) -> str:
        return self("Add", self("MatMul", x, layer.matrix), layer.offset)

    def clip(self, x: str, limit: float) -> str:
        return self("Clip", x, -limit, limit) if limit else x

    def repeat_for_batch(self, row: Any, batch: str) -> str:
        """(B, ...) copies of `row`."""
        return self("Expand", row, self("Concat", batch, list(np.shape(row)), axis=0))
