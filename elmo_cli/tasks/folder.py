"""The task folder: task.json, vocabulary.json, its weights and a copy of the language models."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch

from elmo_cli import hub, storage
from elmo_cli.documents.document import Split
from elmo_cli.documents.source import Columns, Wanted
from elmo_cli.errors import ElmoError
from elmo_cli.model.folder import Pretrained, fill, load_model, save_model
from elmo_cli.model.layers import Layers, choose_layers
from elmo_cli.tasks.kind import MAX_HEADS, MAX_SPAN_LABELS, Kind, Schema, kind_named
from elmo_cli.tasks.network import Inputs, Network
from elmo_cli.tasks.parse.segmenter import Segmenter
from elmo_cli.tasks.settings import Settings, checked
from elmo_cli.tasks.vocabulary import Vocabulary
from elmo_cli.tensors import read_tensors, write_tensors
from elmo_cli.tokens.words import SPLITS
from elmo_cli.training.seeding import PrivateGenerator

HEAD, SEGMENTER, VOCABULARY, MODEL = "head.safetensors", "segmenter.safetensors", "vocabulary.json", "model"
LEARNED = "learned"  # a way to split, beside SPLITS


@dataclass
class Fitted:
    """A fitted task: everything that prediction needs."""

    kind: Kind[object, object]
    schema: Schema
    settings: Settings
    vocabulary: Vocabulary
    split: str
    columns: Columns | None
    model: Pretrained | None  # None for a baseline
    layer_choice: str
    given_vectors: bool
    trained_on: frozenset[str] = frozenset()  # a digest of each example
    unlabelled: frozenset[str] = frozenset()  # the same, of the raw texts that a student learned from
    segmenter: Segmenter | None = None  # a parser's
    network: Network = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        self.network = self.new_network(self.settings)

    def new_network(self, settings: Settings) -> Network:
        """With random weights, which the settings' seed decides."""
        layers, dimension = self.layers, 2 * self.model.config.width if self.model else 0
        vectors = self.model.word_vectors if self.model and settings.model_vectors else None
        inputs = Inputs(
            len(layers.weights) if layers else 0, dimension, self.given_vectors, vectors.size if vectors else 0
        )
        with PrivateGenerator(settings.seed):
            return Network(self.kind, self.schema, settings, self.vocabulary, inputs)

    def adopt(self, network: Network) -> None:
        """Make `network` the task's, with the settings that it was built from."""
        self.network, self.settings = network, network.settings

    @property
    def layers(self) -> Layers | None:
        return choose_layers(self.layer_choice, self.model.config.layers + 1) if self.model else None

    @property
    def wanted(self) -> Wanted:
        return self.kind.wanted_for(self.schema)

    @property
    def marks_spans(self) -> bool:
        return self.kind.annotation in ("tags", "ranges") and bool(self.schema["scheme"])

    @cached_property
    def splitter(self) -> Split:
        """From raw text to words. Where the training file gave the words, they come out as it had them."""
        if self.split == LEARNED or (self.kind.wanted.needs_words and self.split == "unicode"):
            return self.vocabulary.splitter(generalise=self.split == LEARNED)
        return SPLITS[self.split]

    def mix(self) -> dict[str, Any]:
        """The weight of each of the model's L + 1 layers, and gamma."""
        mix, layers = self.network.mix, self.layers
        if not (mix and layers):
            return {"mix": [], "gamma": None}
        return {"mix": (mix.weights.detach().cpu().numpy() @ layers.weights).tolist(), "gamma": mix.gamma.item()}


class _Manifest(msgspec.Struct):
    """task.json. Version 1 has no `model` and no `heads`."""

    task: str
    baseline: bool
    layers: str
    split: str
    columns: dict[str, Any] | None
    given_vectors: bool
    settings: dict[str, Any]
    schema: Schema
    model: str = ""  # the fingerprint of the model that it was fitted on
    heads: Annotated[int, msgspec.Meta(ge=1, le=MAX_HEADS)] = 1


class _Words(msgspec.Struct):
    """vocabulary.json. Version 1 has only the first two."""

    counts: dict[str, int]
    characters: str
    dotless_i: bool = False
    held_out: dict[str, int] = {}
    examples: list[str] = []
    unlabelled: list[str] = []


def save_task(folder: Path, task: Fitted) -> None:
    columns, vocabulary = task.columns and task.columns._asdict(), task.vocabulary
    about = task.kind.name, task.model is None, task.layer_choice, task.split, columns, task.given_vectors
    fingerprint, heads = task.model.fingerprint if task.model else "", 1 + len(task.network.others)
    manifest = _Manifest(*about, dataclasses.asdict(task.settings), task.schema, fingerprint, heads)
    words = _Words(
        vocabulary.counts,
        vocabulary.characters,
        vocabulary.dotless_i,
        vocabulary.held_out,
        sorted(task.trained_on),
        sorted(task.unlabelled),
    )
    storage.write_manifest(folder, storage.TASK, msgspec.structs.asdict(manifest))
    storage.write_bytes(folder / VOCABULARY, msgspec.json.encode(words))
    write_tensors(folder / HEAD, task.network.state_dict())
    if task.segmenter:
        write_tensors(folder / SEGMENTER, task.segmenter.state_dict() | task.segmenter.known)
    if task.model:
        save_model(folder / MODEL, task.model)


def _load_segmenter(path: Path, schema: Schema, device: str) -> Segmenter:
    tensors = read_tensors(path)[0]
    try:
        known = {name: tensors.pop(name).to(torch.int64, copy=True).flatten() for name in ("features", "words")}
        with torch.device("meta"):
            segmenter = Segmenter(schema["segmentation"], known)
    except KeyError as error:
        raise storage.damaged(path, f"{error} is missing") from None
    fill(segmenter, tensors, path, device)
    return segmenter


def load_task(folder: Path, device: str = "cpu") -> Fitted:
    folder = hub.local(folder)
    path = folder / storage.MANIFESTS[storage.TASK]
    manifest = storage.parse(storage.read_manifest(folder, storage.TASK), _Manifest, path)
    for name in (VOCABULARY, HEAD):
        if not (folder / name).is_file():
            raise storage.damaged(folder, f"it has no {name}")
    if manifest.split not in (LEARNED, *SPLITS):
        raise storage.damaged(path, f"the split {manifest.split!r} is not known")
    words = storage.parse(storage.read_json(folder / VOCABULARY), _Words, folder / VOCABULARY)
    model = None if manifest.baseline else load_model(storage.contained(folder / MODEL), device)
    if model and manifest.model and manifest.model != model.fingerprint:
        raise ElmoError(
            f"{folder / MODEL} is not the model that this task was fitted on, so its predictions would be nonsense. "
            "Put that model back, or fit the task again on this one."
        )
    try:
        if manifest.schema.get("scheme") and len(manifest.schema["labels"]) > MAX_SPAN_LABELS:
            raise ValueError("it has too many kinds of span")
        with torch.device("meta"):  # allocate nothing until the sizes have been checked against the weights
            task = Fitted(
                kind_named(manifest.task),
                manifest.schema,
                Settings(**checked(manifest.settings, str(path))),
                Vocabulary(words.counts, words.characters, words.dotless_i, words.held_out),
                manifest.split,
                Columns(**manifest.columns) if manifest.columns else None,
                model,
                manifest.layers,
                manifest.given_vectors,
                frozenset(words.examples),
                frozenset(words.unlabelled),
            )
            task.network.average_with(others := [task.new_network(task.settings) for _ in range(manifest.heads - 1)])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise storage.damaged(path, repr(error)) from None
    fill(task.network, read_tensors(folder / HEAD)[0], folder / HEAD, device)
    task.network.average_with(others)  # again, to share the vectors that were just read
    if task.kind.annotation == "trees":
        task.segmenter = _load_segmenter(folder / SEGMENTER, task.schema, device)
    return task
