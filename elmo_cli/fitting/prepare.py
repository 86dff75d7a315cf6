"""From the files of a fit to its examples, and to an untrained task that suits them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from msgspec import structs

from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats.base import format_named
from elmo_cli.documents.reading.lines import name_of
from elmo_cli.documents.sequences import RESIDUES, with_tables
from elmo_cli.documents.source import Columns
from elmo_cli.errors import ElmoError, log
from elmo_cli.fitting.request import Request
from elmo_cli.fitting.shareable import tables_for
from elmo_cli.fitting.splits import Copies, folds_of, hold_out
from elmo_cli.fitting.terms import coverage, read_dictionary
from elmo_cli.model.folder import Pretrained
from elmo_cli.tasks import checks
from elmo_cli.tasks.datasets import labelled_examples, read_gold
from elmo_cli.tasks.dictionary import Dictionary
from elmo_cli.tasks.example import Examples, count_documents
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tasks.kind import AnyKind, Schema
from elmo_cli.tasks.pipeline import LEARNED
from elmo_cli.tasks.rarity import Rarity
from elmo_cli.tasks.settings import Settings, resolve
from elmo_cli.tasks.vocabulary import Vectors, Vocabulary, read_vectors, with_vectors
from elmo_cli.tokens.folding import has_both_cases
from elmo_cli.tokens.words import SPLITS, is_unsplit
from elmo_cli.training.progress import Progress

# With fewer dev examples and fewer words than these, their score is too noisy to stop on.
_MIN_DEV_EXAMPLES, _MIN_DEV_WORDS = 100, 5000


def _split_for(kind: AnyKind, examples: Examples, name: str) -> str:
    """How raw text is to be split, where the user has not said."""
    words = [word for example in examples[:1000] for text in example.texts for word in text.words]
    if kind.wanted().needs_words:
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
    vectors: Vectors | None
    copies: Copies
    dictionary: Dictionary | None = None
    everything: Sequence[Document] = ()  # of the training files, labelled or not
    raw: Examples | None = None  # for self-training, if it has been read already

    def labels(self, kind: AnyKind) -> list[list[str]]:
        return [list(kind.labels(example, self.schema)) for example in self.train]


def _are_sequences(documents: Sequence[Document]) -> bool:
    """Whether the texts are runs of capitals, or long runs of letters, as proteins are."""
    texts = [text.text for document in documents[:1000] for text in (document, document.second) if text and text.text]
    are_words = sum(not text.isupper() and len(text) < 20 for text in texts) > len(texts) / 10
    return sum(map(len, texts)) >= 5 * len(texts) > 0 and not are_words and all(map(RESIDUES.issuperset, texts))


def _apart(train: Examples, dev: Examples, copies: Copies) -> tuple[Examples, Examples | None]:
    """The dev file is scored as it is, so the training examples give up its texts, if enough are left."""
    kept = copies.without(train, dev)
    if len(kept) <= len(train) / 10:
        log.warning(f"{dev[0].place.file} has nearly all the training texts, so a tenth is held out in its place.")
        return train, None
    with Tally() as tally:
        ids = set(map(id, kept))
        tally.add("examples that are also in --dev, not trained on", *(e.place for e in train if id(e) not in ids))
    return kept, dev


def read_data(request: Request, progress: Progress, copies: Copies) -> Data:
    kind, split_name, layout = request.kind, request.split, request.layout
    paths, dev_paths = with_tables([request.train, [request.dev] if request.dev else []], layout, request.encoding)
    sources = (open_source(path, layout, request.encoding) for path in paths)
    documents, columns, name, format, everything = read_gold(kind, sources, as_written=not copies.are_merged)
    has_residues = kind.reads_sequences or paths[0] not in request.train
    if not split_name and has_residues and not kind.wanted().needs_words and _are_sequences(documents):
        log.warning(f"The texts of {name} are sequences, so each residue is a word.")
        split_name = "characters"
    split = SPLITS[split_name or "unicode"]
    train, dev = labelled_examples(kind, documents, split), None
    schema = kind.schema(train, name, layout)
    schema = structs.replace(schema, tool=format) if format_named(format).is_tool else schema
    labels = Counter(label for example in train for label in kind.labels(example, schema))
    progress.say(checks.summary(train, labels, kind.marks_spans(schema)))
    for path in dev_paths:
        gold = read_gold(kind, [open_source(path, layout, request.encoding)], columns, schema, not copies.are_merged)
        dev = labelled_examples(kind, gold.documents, split, schema)
        train, dev = _apart(train, dev, copies)
    split_name, vectors = split_name or _split_for(kind, train, name), None
    if request.vectors:
        vocabulary = Vocabulary.of(text for example in train for text in example.texts)
        vectors = read_vectors(vocabulary, request.vectors, request.encoding)
    dictionary = None
    if request.dictionary:
        dictionary = read_dictionary(request.dictionary, request.encoding, schema.labels)
        progress.say(coverage(dictionary, name_of(request.dictionary), train, kind.marks_spans(schema)))
    return Data(train, dev, name, schema, split_name, columns, vectors, copies, dictionary, everything)


def folds_for(request: Request, data: Data) -> list[Examples]:
    if not request.folds:
        return []
    kind = request.kind
    folds = folds_of(data.train, data.labels(kind), request.folds, data.name, data.copies)
    if min(map(len, folds)) < kind.least_scored:
        raise ElmoError(
            f"The score needs {kind.least_scored} examples in each fold of {data.name}. Give fewer --folds."
        )
    return folds


def untrained(request: Request, model: Pretrained | None, data: Data, device: str) -> tuple[Fitted, Examples, Examples]:
    """An untrained task, with its training and dev examples."""
    kind, chosen = request.kind, dict(request.settings)
    train, dev = (data.train, data.dev) if data.dev else hold_out(data.train, data.labels(kind), data.name, data.copies)
    schema, split, columns = data.schema, data.split, data.columns
    held = [] if data.dev else dev
    if count_documents(dev) < _MIN_DEV_EXAMPLES and sum(example.size for example in dev) < _MIN_DEV_WORDS:
        chosen.setdefault("patience", 0)
    least, given = chosen.get("min_documents", Settings.min_documents), None
    is_probe = chosen.get("head") == "linear" and not request.baseline
    schema, vocabulary = tables_for(
        kind, schema, train, held if split == LEARNED else None, least, request.baseline, is_probe
    )
    if data.vectors:
        vocabulary, given = with_vectors(vocabulary, data.vectors)
        if chosen.setdefault("word_size", given.shape[1]) != given.shape[1]:
            raise ElmoError(f"{request.vectors} has vectors of {given.shape[1]} numbers. Leave word_size out.")
    has_articles = sum(bool(example.article) for example in train) > len(train) / 2
    if model and has_articles and kind.marks_spans(schema) and chosen.get("head") != "linear":
        chosen.setdefault("document_context", True)
    symbols = {word for example in train for text in example.texts for word in text.words}
    if all(len(word) == 1 and word.isascii() for word in symbols) and has_both_cases(list(symbols)):
        chosen = {"noise": 0.0, "usual_spelling": False} | chosen  # in SMILES or a modified peptide, case is meaning
    if request.dictionary:  # training hides terms, which already leans it towards names that are in doubt
        chosen.setdefault("span_threshold", 0.0)
    settings = resolve(
        request.defaults(schema), chosen, len(train), sum(example.size for example in train), request.baseline
    )
    task = Fitted(
        kind=kind,
        schema=schema,
        settings=settings,
        vocabulary=vocabulary,
        split=split,
        columns=columns,
        model=model,
        layer_choice=request.layers,
        given_vectors=given is not None,
        dictionary=data.dictionary and data.dictionary.for_training(Rarity(train, 2, kind.reads_sentences)),
    )
    task.trained_on = checks.digests(train + held)
    if given is not None:
        task.network.given = torch.from_numpy(given)
    task.network.to(device)
    return task, train, dev
