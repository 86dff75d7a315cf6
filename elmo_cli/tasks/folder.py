"""The task folder: task.json, vocabulary.json, head.safetensors and a copy of the language models."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from elmo_cli import hub, storage
from elmo_cli.model.folder import Pretrained, fill, load_model, save_model
from elmo_cli.model.layers import Layers, choose_layers
from elmo_cli.tasks.example import Reading
from elmo_cli.tasks.kind import Kind, Schema, check_schema, kind_named
from elmo_cli.tasks.network import Inputs, Network
from elmo_cli.tasks.settings import Settings, checked
from elmo_cli.tasks.vocabulary import Vocabulary
from elmo_cli.tensors import read_tensors, write_tensors
from elmo_cli.text.columns import Columns
from elmo_cli.text.words import SPLITS
from elmo_cli.training.seeding import PrivateGenerator

HEAD, VOCABULARY, MODEL = "head.safetensors", "vocabulary.json", "model"


@dataclass
class Fitted:
    """All that it takes to predict."""

    kind: Kind
    schema: Schema
    settings: Settings
    vocabulary: Vocabulary
    split: str
    columns: Columns | None
    model: Pretrained | None  # None for a baseline
    layer_choice: str
    given_vectors: bool
    network: Network = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        layers, dimension = self.layers, 2 * self.model.config.width if self.model else 0
        inputs = Inputs(len(layers.weights) if layers else 0, dimension, self.given_vectors)
        with PrivateGenerator(self.settings.seed):
            self.network = Network(self.kind, self.schema, self.settings, self.vocabulary, inputs)

    @property
    def layers(self) -> Layers | None:
        return choose_layers(self.layer_choice, self.model.config.layers + 1) if self.model else None

    def reading(self, labelled: bool = True) -> Reading:
        like_training = self.kind.has_words and self.split == "unicode"
        return Reading(self.vocabulary.split if like_training else SPLITS[self.split], labelled, self.columns)

    def mix(self) -> dict[str, Any]:
        """The weight of each of the model's L + 1 layers, and gamma."""
        mix, layers = self.network.mix, self.layers
        if not (mix and layers):
            return {"mix": [], "gamma": None}
        return {"mix": (mix.weights.detach().cpu().numpy() @ layers.weights).tolist(), "gamma": mix.gamma.item()}


def save_task(folder: Path, task: Fitted) -> None:
    described = {
        "task": task.kind.name,
        "baseline": task.model is None,
        "layers": task.layer_choice,
        "split": task.split,
        "columns": task.columns and task.columns._asdict(),
        "given_vectors": task.given_vectors,
        "settings": dataclasses.asdict(task.settings),
        "schema": task.schema,
    }
    words = {"counts": task.vocabulary.counts, "characters": task.vocabulary.characters}
    storage.write_manifest(folder, storage.TASK, described)
    storage.write_text(folder / VOCABULARY, json.dumps(words, ensure_ascii=False))
    write_tensors(folder / HEAD, task.network.state_dict())
    if task.model:
        save_model(folder / MODEL, task.model)


def load_task(folder: Path, device: str = "cpu") -> Fitted:
    folder = hub.local(folder)
    described, manifest = storage.read_manifest(folder, storage.TASK), folder / storage.MANIFESTS[storage.TASK]
    for name in (VOCABULARY, HEAD):
        if not (folder / name).is_file():
            raise storage.damaged(folder, f"it has no {name}")
    try:
        vocabulary = Vocabulary(**storage.read_json(folder / VOCABULARY))
    except (ValueError, TypeError, AttributeError) as error:
        raise storage.damaged(folder / VOCABULARY, error) from None
    model = None if described.get("baseline") else load_model(storage.contained(folder / MODEL), device)
    try:
        with torch.device("meta"):  # nothing is allocated on the manifest's word alone
            task = Fitted(
                kind_named(described["task"]),
                check_schema(described["schema"]),
                Settings(**checked(described["settings"], str(manifest))),
                vocabulary,
                described["split"],
                described["columns"] and Columns(**described["columns"]),
                model,
                described["layers"],
                described["given_vectors"],
            )
        task.reading()
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise storage.damaged(manifest, repr(error)) from None
    fill(task.network, read_tensors(folder / HEAD)[0], folder / HEAD, device)
    return task
