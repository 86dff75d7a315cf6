"""The published ELMo again, in float64 NumPy and straight from its own files: an independent source of answers."""

import json
import math

import h5py
import numpy as np

from helpers.oracle import sigmoid


def write_bilm(
    folder,
    seed=0,
    *,
    cells=12,
    width=6,
    layers=2,
    highways=2,
    activation="relu",
    places=50,
    skip=True,
    clip=0.7,
    filters=((1, 3), (2, 4), (5, 4)),
    characters=262,
    letters=4,
    spread=0.4,
):
    """Random weights under the names that bilm-tf gives them. Returns the paths of the two files.

    Without a `spread`, each is as small as suits the number of its inputs.
    """
    random, features = np.random.default_rng(seed), sum(count for _, count in filters)
    shapes = {"char_embed": (261, letters)}
    for k, (span, count) in enumerate(filters):
        shapes |= {f"CNN/W_cnn_{k}": (1, span, letters, count), f"CNN/b_cnn_{k}": (count,)}
    for name in (f"CNN_high_{j}/%s_{part}" for j in range(highways) for part in ("carry", "transform")):
        shapes |= {name % "W": (features, features), name % "b": (features,)}
    if features != width:
        shapes |= {"CNN_proj/W_proj": (features, width), "CNN_proj/b_proj": (width,)}
    for cell in (_cell(direction, depth, layers) for direction in (0, 1) for depth in range(layers)):
        shapes |= {f"{cell}/W_0": (2 * width, 4 * cells), f"{cell}/B": (4 * cells,)}
        shapes |= {f"{cell}/W_P_0": (cells, width)} if width < cells else {}
    lstm = {"dim": cells, "projection_dim": width, "n_layers": layers, "cell_clip": clip, "proj_clip": clip}
    cnn = {"embedding": {"dim": letters}, "filters": filters, "n_highway": highways, "activation": activation}
    cnn |= {"max_characters_per_token": places, "n_characters": characters}
    folder.mkdir(exist_ok=True)
    (folder / "options.json").write_text(json.dumps({"lstm": lstm | {"use_skip_connections": skip}, "char_cnn": cnn}))
    with h5py.File(folder / "weights.hdf5", "w") as file:
        for name, shape in shapes.items():
            inputs = 1 if name == "char_embed" else math.prod(shape[:-1]) if shape[1:] else 100
            file[name] = (spread or inputs**-0.5) * random.standard_normal(shape, np.float32)
    return folder / "options.json", folder / "weights.hdf5"


def _cell(direction, depth, layers):
    return f"RNN_{direction}/RNN/{f'MultiRNNCell/Cell{depth}/' if layers > 1 else ''}LSTMCell"


class Bilm:
    def __init__(self, options, weights):
        self.lstm, self.cnn = (json.loads(options.read_text())[key] for key in ("lstm", "char_cnn"))
        with h5py.File(weights) as file:
            self.w = {}
            file.visititems(lambda k, v: self.w.update({k: v[()].astype(float)} if hasattr(v, "shape") else {}))

    def token(self, word):
        w, places = self.w, self.cnn["max_characters_per_token"]
        ids = [258, *{"<S>": [256], "</S>": [257]}.get(word, word.encode()[: places - 2]), 259]
        e, peaks = w["char_embed"][ids + [260] * (places - len(ids))], []
        for k, (span, _) in enumerate(self.cnn["filters"]):
            windows = [np.tensordot(e[t : t + span], w[f"CNN/W_cnn_{k}"][0], 2) for t in range(places - span + 1)]
            peaks.append(np.max(windows, 0) + w[f"CNN/b_cnn_{k}"])
        x = np.maximum(np.hstack(peaks), 0) if self.cnn["activation"] == "relu" else np.tanh(np.hstack(peaks))
        for name in (f"CNN_high_{j}" for j in range(self.cnn["n_highway"])):
            gate = sigmoid(x @ w[f"{name}/W_carry"] + w[f"{name}/b_carry"])
            x = gate * np.maximum(x @ w[f"{name}/W_transform"] + w[f"{name}/b_transform"], 0) + (1 - gate) * x
        return x @ w["CNN_proj/W_proj"] + w["CNN_proj/b_proj"] if "CNN_proj/W_proj" in w else x

    def _layer(self, cell, inputs):
        h, c, limit = np.zeros(self.lstm["projection_dim"]), 0, self.lstm["cell_clip"] or np.inf
        for x in inputs:
            i, g, f, o = np.split(np.hstack([x, h]) @ self.w[f"{cell}/W_0"] + self.w[f"{cell}/B"], 4)
            c = np.clip(sigmoid(f + 1) * c + sigmoid(i) * np.tanh(g), -limit, limit)
            h = sigmoid(o) * np.tanh(c)
            yield (h := np.clip(h @ self.w[f"{cell}/W_P_0"], -limit, limit) if f"{cell}/W_P_0" in self.w else h)

    def stack(self, direction, words):
        """(words, L + 1, D), with `words` in the order of reading."""
        stack = [np.array([self.token(word) for word in words])]
        for depth in range(self.lstm["n_layers"]):
            h = np.array(list(self._layer(_cell(direction, depth, self.lstm["n_layers"]), stack[-1])))
            stack.append(h + stack[-1] if depth and self.lstm["use_skip_connections"] else h)
        return np.stack(stack, 1)

    def embed(self, words, before=()):
        """`before` is read first, by each direction in its own order."""
        line = ["<S>", *words, "</S>"]
        forward, backward = (
            self.stack(d, [*before[::s], *line[::s]])[len(before) :][::s] for d, s in ((0, 1), (1, -1))
        )
        return np.concatenate([forward, backward], 2)[1:-1]
