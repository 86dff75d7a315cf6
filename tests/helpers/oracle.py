"""The model again, in float64 NumPy and straight from its files: an independent source of answers."""

import json

import numpy as np
from safetensors.numpy import load_file


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Oracle:
    def __init__(self, folder, direction):
        prefix, stored = f"{direction}_lm.", load_file(folder / "weights.safetensors")
        self.w = {name.removeprefix(prefix): v.astype(np.float64) for name, v in stored.items() if prefix in name}
        self.config = json.loads((folder / "config.json").read_text())

    def _layer(self, depth, inputs):
        w = {name.split(".")[-1]: value for name, value in self.w.items() if name.startswith(f"layers.{depth}.")}
        h, c = np.zeros(self.config["width"]), np.zeros(self.config["cells"])
        for x in inputs:
            a = (x @ w["input_weight"] + h @ w["recurrent_weight"]).reshape(4, -1)
            a = (a - a.mean(1, keepdims=True)) / np.sqrt(a.var(1, keepdims=True) + 1e-5)
            i, f, g, o = a * w["gain"].reshape(4, -1) + w["bias"].reshape(4, -1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            yield h

    def layers(self, ids):
        """(positions, L + 1, D)"""
        stack = [self.w["embedding"][ids]]
        stack.append(np.array(list(self._layer(0, 2 * stack[0]))))
        for depth in range(1, self.config["layers"]):
            stack.append(stack[-1] + np.array(list(self._layer(depth, stack[-1]))))
        return np.stack(stack, axis=1)

    def losses(self, ids):
        logits = self.layers(ids[:-1])[:, -1] @ self.w.get("softmax_weight", self.w["embedding"]).T
        logits += self.w["softmax_bias"]
        return np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), ids[1:]]
