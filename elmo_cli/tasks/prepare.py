"""From the files of a fit to its examples, and to an untrained task that suits them."""

from dataclasses import replace
from typing import NamedTuple

import torch

from elmo_cli.documents.files import open_source
from elmo_cli.documents.outputs import TOOLS
from elmo_cli.documents.sequences import RESIDUES, with_tables
from elmo_cli.documents.source import Columns
from elmo_cli.errors import ElmoError, log
from elmo_cli.model.folder import Pretrained
from elmo_cli.tasks import checks
from elmo_cli.tasks.datasets import Examples, examples_of, hold_out, read_labelled, with_own_groups
from elmo_cli.tasks.example import count_documents
from elmo_cli.tasks.folder import LEARNED, Fitted
from elmo_cli.tasks.kind import Kind, Schema, kind_named
from elmo_cli.tasks.request import Request
from elmo_cli.tasks.settings import checked, resolve
from elmo_cli.tasks.vocabulary import Vocabulary, with_vectors
from elmo_cli.tokens.words import SPLITS, is_unsplit
from elmo_cli.training.progress import Progress

# With fewer dev examples and fewer words than these, their score is too noisy to stop on.
_MIN_DEV_EXAMPLES, _MIN_DEV_WORDS = 100, 5000


def _split_for(kind: Kind[object, object], examples: Examples, name: str) -> str:
    """How raw text is to be split, where the user has not said."""
    words = [word for example in examples[:1000] for text in example.texts for word in text.words]
    if kind.wanted.needs_words:
        return "characters" if all(len(SPLITS["characters"](word)) == 1 for word in words) else LEARNED
    if sum(map(is_unsplit, words)) > len(words) / 2:
        raise ElmoError(
            f"The texts of {name} have no spaces, so each would be one word. To make each character a word, "
            "as in proteins, add --split characters; to keep them whole, --split whitespace."
        )
    return "unicode"


class Data(NamedTuple):
    """The labelled examples, before any are held out."""

    train: Examples
    dev: Examples | None
    name: str  # of the training files
    schema: Schema
    split: str
    columns: Columns | None

    def labels(self, kind: Kind[object, object]) -> list[list[str]]:
        return [list(kind.labels(example, self.schema)) for example in self.train]


def _are_sequences(examples: Examples) -> bool:
    """Whether the texts are runs of capitals, or long runs of letters, that seldom recur, as proteins are."""
    texts = [text.text for example in examples[:1000] for text in example.texts]
    is_varied = len(set(texts)) > len(texts) / 4 and sum(map(len, texts)) >= 5 * len(texts)
    are_words = sum(not text.isupper() and len(text) < 20 for text in texts) > len(texts) / 10
    return is_varied and not are_words and all(text and RESIDUES.issuperset(text) for text in texts)


def read_data(request: Request, progress: Progress) -> Data:
    kind, split_name = kind_named(request.task), request.split
    paths, dev_paths = with_tables(
        [request.train, [request.dev] if request.dev else []], request.layout, request.encoding
    )
    train, usual, names, tool = Examples(), None, list[str](), ""
    for number, path in enumerate(paths):
        source = open_source(path, request.layout, request.encoding)
        known: Schema = {"pairs": bool(train and train[0].documents[0].second)}
        examples, columns = read_labelled(
            replace(kind, wanted=kind.wanted_for(known)), source, SPLITS[split_name or "unicode"], usual
        )
        has_residues = kind.annotation in ("labels", "value") or path not in request.train
        if not split_name and has_residues and not kind.wanted.needs_words and _are_sequences(examples):
            log.warning(f"The texts of {source.name} are sequences, so each residue is a word.")
            unsplit = (
                replace(d, words=(), second=d.second and replace(d.second, words=()))
                for e in examples
                for d in e.documents
            )
            examples = list(examples_of(kind, unsplit, SPLITS[split_name := "characters"]))
        usual, names, tool = usual or columns, [*names, source.name], tool or source.format
        train += with_own_groups(examples, str(number)) if number else examples
    name, dev = " and ".join(names), None
    schema = kind.schema(train, name, request.layout)
    schema = {**schema, "tool": tool} if tool in TOOLS else schema
    uses = [(label, example.place) for example in train for label in kind.labels(example, schema)]
    progress.say(checks.summary(train, uses, bool(schema.get("scheme"))))
    checks.warn_of_odd_labels(uses, name)
    for path in dev_paths:
        source = open_source(path, request.layout, request.encoding)
        dev = read_labelled(kind, source, SPLITS[split_name or "unicode"], usual, schema)[0]
        checks.warn_of_overlap(dev, checks.digests(train))
    return Data(train, dev, name, schema, split_name or _split_for(kind, train, name), usual)


def untrained(request: Request, model: Pretrained | None, data: Data, device: str) -> tuple[Fitted, Examples, Examples]:
    """An untrained task, with its training and dev examples."""
    kind, chosen = kind_named(request.task), checked(request.settings, "The fit's settings")
    train, dev = (data.train, data.dev) if data.dev else hold_out(data.train, data.labels(kind), data.name)
    schema, split, columns = data[3:]
    held, schema = [] if request.dev else dev, kind.baseline_schema(train, schema) if request.baseline else schema
    if count_documents(dev) < _MIN_DEV_EXAMPLES and sum(example.size for example in dev) < _MIN_DEV_WORDS:
        chosen.setdefault("patience", 0)
    held_texts = (text for example in held for text in example.texts if split == LEARNED)
    vocabulary, given = Vocabulary.of((text for example in train for text in example.texts), held_texts), None
    if request.vectors:
        vocabulary, given = with_vectors(vocabulary, request.vectors, request.encoding)
        if chosen.setdefault("word_size", given.shape[1]) != given.shape[1]:
            raise ElmoError(f"{request.vectors} has vectors of {given.shape[1]} numbers. Leave word_size out.")
    has_articles = sum(bool(example.article) for example in train) > len(train) / 2
    if model and has_articles and schema.get("scheme") and chosen.get("head") != "linear":
        chosen.setdefault("document_context", True)
    settings = resolve(
        kind.defaults_for(schema), chosen, len(train), sum(example.size for example in train), request.baseline
    )
    task = Fitted(kind, schema, settings, vocabulary, split, columns, model, request.layers, given is not None)
    task.trained_on = checks.digests(train + held)
    if given is not None:
        task.network.given = torch.from_numpy(given)
    task.network.to(device)
    return task, train, dev
