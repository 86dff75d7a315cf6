"""The task folder: task.json, vocabulary.json, its weights and the language models without their softmax."""

import dataclasses
import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
import torch

from elmo_cli import hub, storage
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Split
from elmo_cli.documents.source import Columns, Wanted
from elmo_cli.documents.table import plain_name
from elmo_cli.errors import ElmoError, log
from elmo_cli.model.folder import Pretrained, fill, load_model, save_model
from elmo_cli.model.layers import Layers, choose_layers
from elmo_cli.tasks.kind import MAX_HEADS, MAX_SPAN_LABELS, Kind, Schema, kind_named
from elmo_cli.tasks.network import Inputs, Network
from elmo_cli.tasks.parse.segmenter import Segmenter
from elmo_cli.tasks.settings import Settings, checked
from elmo_cli.tasks.states import States
from elmo_cli.tasks.vocabulary import Vocabulary
from elmo_cli.tensors import read_tensors, write_tensors
from elmo_cli.tokens.words import SPLITS
from elmo_cli.training.seeding import PrivateGenerator

HEAD, SEGMENTER, VOCABULARY, MODEL = "head.safetensors", "segmenter.safetensors", "vocabulary.json", "model"
LEARNED = "learned"  # a way to split, beside SPLITS
_LIKE_TEXT = re.compile(r"\d{5}|(\S+\s+){3}\S|.{40}")  # a long number, four words, or many characters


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
        return self.kind.annotation in (TAGS, RANGES) and bool(self.schema["scheme"])

    @cached_property
    def splitter(self) -> Split:
        """From raw text to words. Where the training file gave the words, they come out as it had them."""
        if self.split == LEARNED or (self.kind.wanted.needs_words and self.split == "unicode"):
            return self.vocabulary.splitter(generalise=self.split == LEARNED)
        return SPLITS[self.split]

    def states(self, folder: Path | None = None) -> States:
        """An empty cache of its language models' states."""
        return States(self.model, self.layers, folder, self.schema.get("apostrophe", ""))

    def mix(self) -> dict[str, Any]:
        """The weight of each of the model's L + 1 layers, and gamma."""
        mix, layers = self.network.mix, self.layers
        if not (mix and layers):
            return {"mix": [], "gamma": None}
        return {"mix": (mix.weights.detach().cpu().numpy() @ layers.weights).tolist(), "gamma": mix.gamma.item()}


class _Manifest(msgspec.Struct):
    """task.json. Version 1 has no `model` and no `heads`, and only version 3 has checksums."""

    task: str
    baseline: bool
    layers: str
    split: str
    columns: dict[str, Any] | None
    given_vectors: bool
    settings: dict[str, Any]
    schema: Schema
    model: str = ""  # the fingerprint of its copy of the model
    heads: Annotated[int, msgspec.Meta(ge=1, le=MAX_HEADS)] = 1
    files: dict[str, str] = {}  # the checksum of each other file that predictions depend on


class _Words(msgspec.Struct):
    """vocabulary.json. Version 1 has only the first two.

    A word's place in `counts` or `idf` is its row of weights, so they are lists. Before version 3 they were objects.
    """

    counts: list[tuple[str, int]] | dict[str, int]
    characters: str
    dotless_i: bool = False
    held_out: dict[str, int] = {}
    examples: list[str] = []
    unlabelled: list[str] = []
    idf: list[tuple[str, float]] | None = None  # the schema's
    buckets: int = 0


def _checksums(folder: Path, task: Fitted) -> dict[str, str]:
    """The model's weights and pieces are not among these, since its fingerprint covers them."""
    of_model = [f"{MODEL}/{storage.MANIFESTS[kind]}" for kind in (storage.MODEL, storage.TOKENIZER) if task.model]
    found = {name: storage.json_checksum(storage.read_json(folder / name)) for name in (VOCABULARY, *of_model)}
    for name in [HEAD, *[SEGMENTER] * bool(task.segmenter)]:
        with (folder / name).open("rb") as file:
            found[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return found


def _without_text(columns: Columns) -> Columns:
    """A row that was read as names may be an example. If it looks like one, only what finds its columns is kept."""
    if not any(map(_LIKE_TEXT.search, columns.names or ())):
        return columns
    names = [f"column {number}" for number, _ in enumerate(columns.names or (), 1)]
    for index, name in enumerate(columns.names or ()):
        is_digest = len(re.sub(r"[\W_]", "", name)) > 16
        if index in (*columns.text, columns.label) and (is_digest or not _LIKE_TEXT.search(name)):
            names[index] = plain_name(name)
    return columns._replace(names=names)


def save_task(folder: Path, task: Fitted) -> None:
    vocabulary, schema, model = task.vocabulary, task.schema.copy(), task.model and task.model.without_softmax()
    words = _Words(
        list(vocabulary.counts.items()),
        vocabulary.characters,
        vocabulary.dotless_i,
        dict(sorted(vocabulary.held_out.items())),
        sorted(task.trained_on),
        sorted(task.unlabelled),
        list(schema.pop("idf").items()) if "idf" in schema else None,
        vocabulary.buckets,
    )
    storage.write_bytes(folder / VOCABULARY, msgspec.json.encode(words))
    write_tensors(folder / HEAD, task.network.state_dict())
    if task.segmenter:
        write_tensors(folder / SEGMENTER, task.segmenter.state_dict() | task.segmenter.known)
    if model:
        save_model(folder / MODEL, model)
    manifest = _Manifest(
        task.kind.name,
        model is None,
        task.layer_choice,
        task.split,
        _without_text(task.columns)._asdict() if task.columns else None,
        task.given_vectors,
        dataclasses.asdict(task.settings),
        schema,
        model.fingerprint if model else "",
        1 + len(task.network.others),
        _checksums(folder, task),
    )
    storage.write_manifest(folder, storage.TASK, msgspec.structs.asdict(manifest))


def _read_manifest(folder: Path) -> _Manifest:
    path = folder / storage.MANIFESTS[storage.TASK]
    manifest = storage.parse(storage.read_manifest(folder, storage.TASK), _Manifest, path)
    if manifest.split not in (LEARNED, *SPLITS):
        raise storage.damaged(path, f"the split {manifest.split!r} is not known")
    # Version 2 has its bag's words here, commonest first. The order of those that tie cannot be restored.
    if (idf := list(manifest.schema.get("idf", {}).values())) != sorted(idf):
        raise storage.damaged(path, "the keys of its idf have been put in another order")
    return manifest


def _read_words(path: Path) -> _Words:
    words = storage.parse(storage.read_json(path), _Words, path)
    if isinstance(words.counts, dict):  # commonest first, and then a vector file's words in that file's order
        given = [(key, 0) for key, count in words.counts.items() if not count]
        seen = sorted((item for item in words.counts.items() if item[1]), key=lambda item: (-item[1], item[0]))
        if given and seen + given != list(words.counts.items()):
            raise storage.damaged(path, "the keys of its counts have been put in another order")
        words.counts = seen + given
    return words


def _load_segmenter(path: Path, schema: Schema, device: str) -> Segmenter:
    tensors = read_tensors(path)[0]
    try:
        known = {name: tensors.pop(name).to(torch.int64, copy=True).flatten() for name in ("features", "words")}
        known |= {"rare": tensors.pop("rare").to(torch.uint8, copy=True).flatten()} if "rare" in tensors else {}
        with torch.device("meta"):
            segmenter = Segmenter(schema["segmentation"], known, schema.get("apostrophe", ""))
    except KeyError as error:
        raise storage.damaged(path, f"{error} is missing") from None
    fill(segmenter, tensors, path, device)
    return segmenter


def load_task(folder: Path, device: str = "cpu") -> Fitted:
    folder = hub.local(folder)
    path = folder / storage.MANIFESTS[storage.TASK]
    manifest = _read_manifest(folder)
    for name in (VOCABULARY, HEAD):
        if not (folder / name).is_file():
            raise storage.damaged(folder, f"it has no {name}")
    words = _read_words(folder / VOCABULARY)
    if words.idf is not None:
        manifest.schema["idf"] = dict(words.idf)
    model = None if manifest.baseline else load_model(storage.contained(folder / MODEL), device)
    if model and manifest.model and manifest.model != model.fingerprint:
        raise ElmoError(
            f"{folder / MODEL} is not the model that this task was fitted on, so its predictions would be nonsense. "
            "Restore the task from a copy, or fit it again."
        )
    try:
        if manifest.schema.get("scheme") and len(manifest.schema["labels"]) > MAX_SPAN_LABELS:
            raise ValueError("it has too many kinds of span")
        with torch.device("meta"):  # allocate nothing until the sizes have been checked against the weights
            task = Fitted(
                kind_named(manifest.task),
                manifest.schema,
                Settings(**checked({"min_documents": 0} | manifest.settings, str(path))),
                Vocabulary(dict(words.counts), words.characters, words.dotless_i, words.held_out, words.buckets),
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
    if task.kind.annotation == TREES:
        task.segmenter = _load_segmenter(folder / SEGMENTER, task.schema, device)
    for name, found in _checksums(folder, task).items() if manifest.files else ():
        if found != manifest.files.get(name):
            raise storage.damaged(folder / name, f"it does not match its checksum in {path.name}")
    if storage.summary_of(folder).get("stopped"):
        log.warning(f"{folder} is from a fit that was stopped, so these are its best weights so far. --resume ends it.")
    return task
