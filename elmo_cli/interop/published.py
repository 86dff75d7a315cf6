"""Published ELMo models, as bilm-tf exports them in options.json and weights.hdf5: the work of `elmo import`."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from elmo_cli import storage
from elmo_cli.config import CHARACTER_IDS, Architecture, check_setting
from elmo_cli.documents.reading.lines import files_in
from elmo_cli.documents.running import running_text
from elmo_cli.documents.source import AUTOMATIC
from elmo_cli.errors import ElmoError, log, require
from elmo_cli.kernels.backend import Backend
from elmo_cli.kernels.choose import choose_backend
from elmo_cli.model.folder import Pretrained, save_model
from elmo_cli.model.language_model import DIRECTIONS, BiLM
from elmo_cli.tokens.spelling import CLOSING, OPENING, spell
from elmo_cli.tokens.tokenizer import WordTokenizer

_SUPPORTED = "elmo imports the options.json and weights.hdf5 that bilm-tf exports for a model with a character encoder."
_WARM_UP = [
    "The council said on Monday that the new bridge would open before the end of the year .",
    "She has lived in the city since 1998 , and works for a small company near the river .",
    "Prices rose by three percent last month , more than most people had expected .",
    "He told reporters that it was too early to say what would happen next .",
]
_MAX_WARM_UP_WORDS = 2000


def _read_options(path: Path) -> dict[str, Any]:
    if path.is_dir():
        is_many_languages = any((path / name).exists() for name in ("encoder.pkl", "char.dic"))
        raise ElmoError(f"{path} is {'an ELMoForManyLangs' if is_many_languages else 'a'} folder. {_SUPPORTED}")
    with files_in([path])[0].open("rb") as file:
        head = file.read(1 << 20)
    try:
        options = json.loads(head)
    except (ValueError, RecursionError):
        known = {b"\x89HDF": "an HDF5 file: the options come first", b"PK\x03\x04": "a zip archive: unpack it first"}
        raise ElmoError(f"{path} is {known.get(head[:4], 'not valid JSON')}. {_SUPPORTED}") from None
    if isinstance(options, dict) and options.keys() & {"token_embedder", "config_path"}:
        raise ElmoError(f"{path} is the config of an ELMoForManyLangs model, which is another format. {_SUPPORTED}")
    if not isinstance(options, dict) or "lstm" not in options:
        raise ElmoError(f'{path} has no "lstm" options. {_SUPPORTED}')
    if "char_cnn" not in options:
        raise ElmoError(f'{path} has no "char_cnn" options: the model was trained on word ids. {_SUPPORTED}')
    if options.get("bidirectional") is False:
        raise ElmoError(f"{path} is of a model with one direction, and both are needed. {_SUPPORTED}")
    return options


def _architecture(path: Path) -> Architecture:
    options = _read_options(path)
    try:
        lstm, cnn = options["lstm"], options["char_cnn"]
        found = {
            "width": lstm["projection_dim"],
            "cells": lstm["dim"],
            "layers": lstm.get("n_layers", 1),
            "residual": bool(lstm.get("use_skip_connections")),
            "cell_clip": lstm.get("cell_clip") or 0,
            "projection_clip": lstm.get("proj_clip") or 0,
            "letter_size": cnn["embedding"]["dim"],
            "filters": cnn["filters"],
            "highways": cnn.get("n_highway") or 0,
            "letter_activation": cnn["activation"],
            "word_places": cnn["max_characters_per_token"],
        }
    except (KeyError, TypeError, AttributeError) as error:
        raise ElmoError(f"{path} lacks an option or has one of the wrong kind ({error}). {_SUPPORTED}") from None
    checked = {key: check_setting(key, value, str(path)) for key, value in found.items()}
    if checked["width"] > checked["cells"]:
        raise ElmoError(
            f"{path} has a projection_dim of {checked['width']} above its dim of {checked['cells']}, so its layers "
            "are of different widths and cannot be mixed. Check the options."
        )
    return Architecture(2, layer_norm=False, tied=False, encoder="characters", imported=True, **checked)


class _Weights:
    """Reads HDF5 datasets and checks their shapes. `unread` holds those that are left."""

    def __init__(self, file: Any, name: Path, options: Path) -> None:
        self._name, self._options, self.unread = name, options, dict[str, Any]()
        file.visititems(lambda key, item: self.unread.update({key: item} if hasattr(item, "shape") else {}))

    def mismatch(self, what: str) -> ElmoError:
        return ElmoError(f"{self._options} does not match {self._name}: {what}. Give the two files of one model.")

    def __call__(self, key: str, *shape: int) -> np.ndarray:
        if key not in self.unread:
            raise self.mismatch(f"the options need {key}, which the weights lack")
        stored = self.unread.pop(key)
        if stored.shape != shape:
            raise self.mismatch(f"{key} is {stored.shape}, but by the options it should be {shape}")
        if stored.external or stored.is_virtual or stored.dtype.kind != "f":
            raise ElmoError(f"{self._name}: {key} is not a plain array of floats within the file. {_SUPPORTED}")
        if not np.isfinite(values := stored[()].astype(np.float32, copy=False)).all():
            raise storage.damaged(self._name, f"{key} has numbers that are not finite")
        return values


def _encoder_tensors(shape: Architecture, read: _Weights) -> Iterator[tuple[str, np.ndarray]]:
    features = shape.character_features
    yield "letters", read("char_embed", CHARACTER_IDS, shape.letter_size)
    for k, (span, count) in enumerate(shape.filters):
        yield f"filters.{k}.matrix", read(f"CNN/W_cnn_{k}", 1, span, shape.letter_size, count).reshape(-1, count)
        yield f"filters.{k}.offset", read(f"CNN/b_cnn_{k}", count)
    for j in range(shape.highways):
        parts = ("carry", "transform")  # despite its name, the carry gate lets the transformed part through
        yield f"highways.{j}.matrix", np.hstack([read(f"CNN_high_{j}/W_{part}", features, features) for part in parts])
        yield f"highways.{j}.offset", np.hstack([read(f"CNN_high_{j}/b_{part}", features) for part in parts])
    if features != shape.width:
        yield "projection.matrix", read("CNN_proj/W_proj", features, shape.width)
        yield "projection.offset", read("CNN_proj/b_proj", shape.width)


def _reorder_gates(gates: np.ndarray) -> np.ndarray:
    """From TensorFlow's order along the last axis (4H) to torch's."""
    i, g, f, o = np.split(gates, 4, axis=-1)
    return np.concatenate([i, f, g, o], axis=-1)


def _layer_tensors(shape: Architecture, read: _Weights, direction: int, depth: int) -> Iterator[tuple[str, np.ndarray]]:
    stacked, alone = f"RNN_{direction}/RNN/MultiRNNCell/Cell{depth}/LSTMCell", f"RNN_{direction}/RNN/LSTMCell"
    cell = alone if shape.layers == 1 and f"{alone}/W_0" in read.unread else stacked
    weight = _reorder_gates(read(f"{cell}/W_0", 2 * shape.width, 4 * shape.cells))
    bias = _reorder_gates(read(f"{cell}/B", 4 * shape.cells))
    bias[shape.cells : 2 * shape.cells] += 1  # TensorFlow adds this to the forget gate as it runs
    yield from {"input_weight": weight[: shape.width], "recurrent_weight": weight[shape.width :], "bias": bias}.items()
    if shape.cells != shape.width:
        yield "projection", read(f"{cell}/W_P_0", shape.cells, shape.width)


def read_published(options: Path, weights: Path) -> Pretrained:
    shape, h5py = _architecture(options), require("h5py", "hdf5")
    if weights.is_dir() or not h5py.is_hdf5(files_in([weights])[0]):
        raise ElmoError(f"{weights} is not an HDF5 file. {_SUPPORTED}")
    try:
        with h5py.File(weights, "r") as file:
            read = _Weights(file, weights, options)
            if "char_embed" not in read.unread:
                found = f"something else ({', '.join(list(read.unread)[:3])})"
                if any(key.startswith("RNN_") for key in read.unread):
                    found = "a model trained on word ids"
                raise ElmoError(f"{weights} has no char_embed: it holds {found}. {_SUPPORTED}")
            tensors = {f"encoder.{name}": array for name, array in _encoder_tensors(shape, read)}
            for number, direction in enumerate(DIRECTIONS):
                for depth in range(shape.layers):
                    layer = _layer_tensors(shape, read, number, depth)
                    tensors |= {f"{direction}_lm.layers.{depth}.{name}": array for name, array in layer}
    except (OSError, KeyError, RuntimeError) as error:
        raise ElmoError(f"{weights} is cut short or damaged ({error}). Get a whole copy of it.") from None
    if needed := [key for key in read.unread if key.startswith(("CNN", "RNN_"))]:
        raise read.mismatch(f"the weights have {needed[0]}, for which the options have no place")
    if read.unread:
        log.warning(f"{weights} also has {', '.join(list(read.unread)[:5])}, which the vectors do not need.")
    return _assembled(shape, {name: torch.from_numpy(array) for name, array in tensors.items()})


def _assembled(shape: Architecture, tensors: dict[str, torch.Tensor]) -> Pretrained:
    with torch.device("meta"):
        network = BiLM(shape)
    network.load_state_dict(tensors, assign=True)
    return Pretrained(shape, WordTokenizer([]), network)


@torch.no_grad()
def warmed_up(model: Pretrained, lines: Sequence[str], backend: Backend) -> Pretrained:
    """The same model, starting every line from the LSTM state after reading `lines`."""
    words = [word for line in lines if line.strip() for word in (OPENING, *line.split(), CLOSING)]
    shape, tensors = model.network.shape, model.network.state_dict()
    x = model.network.token_weights[0](spell(words, shape.word_places), backend)
    for name, lstm, read in zip(DIRECTIONS, model.network.directions, (x, x.flip(0)), strict=True):
        _, state = lstm(read, lstm.zero_state(1), [1] * len(words), backend)
        for part, values in zip(("start_h", "start_c"), zip(*state, strict=True), strict=True):
            tensors[f"{name}_lm.{part}"] = torch.cat(values)
    return _assembled(dataclasses.replace(shape, start_state="warm"), tensors)


def files_of(folder: Path) -> tuple[Path, Path]:
    """The options and the weights in a folder, as AllenNLP (`*weights*.hdf5`) or NLPL (`model.hdf5`) names them."""
    files = sorted(folder.glob("[!.]*"))
    options = [path for path in files if path.match("*options*.json")]
    weights = [path for path in files if path.suffix in (".hdf5", ".h5")]
    weights = [path for path in weights if "weights" in path.name] or weights
    if len(options) == len(weights) == 1:
        return options[0], weights[0]
    if not options:
        _read_options(folder)  # raises for a folder or a file of another kind, and says what it is
    found = f"{folder} has several candidates: {', '.join(path.name for path in options + weights)}"
    raise ElmoError(
        f"{found if weights else 'The weights are missing'}. "
        f"Write: elmo import {options[0] if options else folder} WEIGHTS.hdf5 --out MODEL"
    )


def import_model(
    options: Path, weights: Path, out: Path, is_warm: bool, warm_up: Path | None, encoding: str | None, overwrite: bool
) -> Pretrained:
    """If `is_warm`, the model gets a warm start state, from the text in `warm_up` or a built-in one."""
    with storage.claim(out):
        storage.check_folder_output(out, storage.MODEL, overwrite, filter(None, [options, weights, warm_up]))
        model = read_published(options, weights)
        if is_warm:
            lines = list(running_text(warm_up, encoding, AUTOMATIC)) if warm_up else _WARM_UP
            words = sum(len(line.split()) for line in lines)
            if not 0 < words <= _MAX_WARM_UP_WORDS:
                raise ElmoError(f"{warm_up} has {words:,} words. Give a few lines, of 1 to {_MAX_WARM_UP_WORDS:,}.")
            model = warmed_up(model, lines, choose_backend())
        with storage.new_folder(out) as folder:
            save_model(folder, model)
    return model
