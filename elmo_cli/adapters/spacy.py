"""A fitted task as a spaCy component: `nlp.add_pipe("elmo", config={"task": "tagger"})`.

spaCy imports this for every pipeline, by its entry point, so torch is imported only once a task is loaded.
"""

import bisect
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Token
from spacy.util import minibatch, registry

from elmo_cli import hub, storage
from elmo_cli.api import Task
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES, ranges_of
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import EMPTY, MOST_WORDS, TREES, UPOS, Word
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.document import Document
from elmo_cli.documents.formats.spacy import SPAN_GROUP, set_spans
from elmo_cli.errors import ElmoError

_SCORERS = {
    TAGS: ["tagger", "morphologizer"],
    TREES: ["tagger", "morphologizer", "lemmatizer", "parser"],
    LABEL: ["textcat"],
    LABELS: ["textcat_multilabel"],
}


def _words(doc: Doc) -> list[Token]:
    return [token for token in doc if not token.is_space]


def _set_word(token: Token, word: Word) -> None:
    if word.upos in UPOS:
        token.pos_ = word.upos
    if (tag := word.upos if word.xpos == EMPTY else word.xpos) != EMPTY:
        token.tag_ = tag
    if word.lemma != EMPTY:
        token.lemma_ = word.lemma
    if word.feats != EMPTY:
        token.set_morph(word.feats)


def _set_trees(doc: Doc, document: Document) -> None:
    """As in spaCy's own parser, the root is its own head, and a space hangs from the word before it."""
    from spacy.attrs import DEP, HEAD

    tokens, at, trees = _words(doc), 0, TREES.of(document) or []
    heads, relations = [max(token.i - 1, 0) for token in doc], ["dep"] * len(doc)
    for tree in trees:
        sentence, at = tokens[at : at + len(tree.words)], at + len(tree.words)
        for token, word in zip(sentence, tree.words, strict=True):
            _set_word(token, word)
            heads[token.i], relations[token.i] = (
                (sentence[word.head - 1].i, word.deprel) if word.head else (token.i, "ROOT")
            )
    if tokens and trees and trees[0].words[0].head is not None:
        heads[: tokens[0].i] = [tokens[0].i] * tokens[0].i
        array = doc.to_array([HEAD, DEP])
        array[:, 0] = [(head - index) % 2**64 for index, head in enumerate(heads)]
        array[:, 1] = [doc.vocab.strings.add(relation) for relation in relations]
        doc.from_array([HEAD, DEP], array)


def _load(folder: Path | str) -> Task:
    task = Task.load(folder)
    if task.fitted.wanted.texts > 1 or task.fitted.kind.annotation not in (LABEL, LABELS, VALUE, TAGS, RANGES, TREES):
        raise ElmoError(
            f"A spaCy Doc has no place for what this {task.fitted.kind.name} task predicts. Use Task.predict."
        )
    return task


class ElmoComponent:
    """It keeps spaCy's tokens. It is not trained by spaCy, and a saved or pickled pipeline holds a copy of its task."""

    spans_key = SPAN_GROUP

    def __init__(self, folder: str | None, spans_key: str = SPAN_GROUP) -> None:
        """The folder is read at first use: when a saved pipeline is loaded, its own copy of the task comes instead."""
        self._folder = folder if not folder or hub.name_in(Path(folder)) else str(Path(folder).absolute())
        self.spans_key = spans_key

    def __getstate__(self) -> dict[str, object]:
        return {"_folder": None, "task": self.task, "spans_key": self.spans_key}

    @cached_property
    def task(self) -> Task:
        if not self._folder:
            raise ElmoError('The elmo component needs a task: nlp.add_pipe("elmo", config={"task": "tagger"}).')
        return _load(self._folder)

    @property
    def labels(self) -> tuple[str, ...]:
        """spaCy also asks while it loads a saved pipeline, before the task has been read."""
        with suppress(ElmoError):
            return tuple(self.task.fitted.schema.labels)
        return ()

    def score(self, examples: Iterable[Any], **_options: Any) -> dict[str, Any]:
        """For `nlp.evaluate`: by the scorers of spaCy's components that fill the same attributes."""
        fitted, examples = self.task.fitted, list(examples)
        names = ["ner", "spancat"] if fitted.marks_spans else _SCORERS.get(fitted.kind.annotation, [])
        options = {"spans_key": self.spans_key} if fitted.marks_spans else {}
        options |= {"labels": self.labels} if fitted.kind.annotation in (LABEL, LABELS) else {}  # type: ignore[dict-item]
        scorers = (registry.scorers.get(f"spacy.{name}_scorer.v1")() for name in names)
        return {key: value for scorer in scorers for key, value in scorer(examples, **options).items()}

    def _sentences(self, doc: Doc, tokens: list[Token]) -> tuple[int, ...]:
        """spaCy's, if an earlier component set them, and otherwise the parser's own."""
        if doc.has_annotation("SENT_START"):
            starts = [sentence.start_char for sentence in doc.sents]
        else:
            assert self.task.fitted.segmenter
            (found,) = self.task.fitted.segmenter.segment([Document(doc.text)], self.task.backend)
            starts = [tree.tokens[0].start for tree in TREES.of(found) or ()]
        offsets = [token.idx for token in tokens]
        bounds = sorted({0, *(bisect.bisect_left(offsets, start) for start in starts), len(tokens)})
        return tuple(
            min(MOST_WORDS, end - at) for start, end in pairwise(bounds) for at in range(start, end, MOST_WORDS)
        )

    def _document(self, doc: Doc) -> Document:
        annotation, tokens = self.task.fitted.kind.annotation, _words(doc)
        if annotation not in (TAGS, TREES):
            return Document(doc.text)
        sentences = self._sentences(doc, tokens) if annotation == TREES else ()
        return Document(doc.text, tuple(token.text for token in tokens), sentences)

    def _fill(self, doc: Doc, found: Document) -> None:
        if TREES.of(found) is not None:
            _set_trees(doc, found)
        elif self.task.fitted.marks_spans:
            set_spans(doc, ranges_of(found), self.spans_key)
        elif (tags := TAGS.of(found)) is not None:
            for token, tag in zip(_words(doc), tags, strict=True):
                _set_word(token, Word(token.text, upos=tag))
        elif (value := VALUE.of(found)) is not None:
            doc.cats["value"] = value
        else:
            doc.cats.update(found.probabilities)

    def pipe(self, docs: Iterable[Doc], batch_size: int = 256) -> Iterator[Doc]:
        from elmo_cli.tasks.pipeline import Running

        for batch in minibatch(docs, batch_size):
            found = list(self.task.fitted.predict(list(map(self._document, batch)), Running(self.task.backend)))
            for doc, document in zip(batch, found, strict=True):
                self._fill(doc, document)
                yield doc

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def to_disk(self, path: Path, **_options: Any) -> None:
        from elmo_cli.tasks.folder import save_task

        fitted = self.task.fitted
        with storage.new_folder(Path(path)) as folder:
            save_task(folder, fitted)

    def from_disk(self, path: Path, **_options: Any) -> "ElmoComponent":
        self._folder, self.task = None, _load(path)
        return self

    def to_bytes(self, **_options: Any) -> bytes:
        """The task's folder, as a zip archive."""
        content = io.BytesIO()
        with TemporaryDirectory() as temporary, zipfile.ZipFile(content, "w") as archive:
            self.to_disk(folder := Path(temporary, "task"))
            for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                archive.writestr(zipfile.ZipInfo(path.relative_to(folder).as_posix()), path.read_bytes())
        return content.getvalue()

    def from_bytes(self, content: bytes, **_options: Any) -> "ElmoComponent":
        with TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(content)) as archive:
            archive.extractall(folder)
            return self.from_disk(Path(folder))


@Language.factory("elmo", default_config={"task": None, "spans_key": SPAN_GROUP})
def make_component(nlp: Language, name: str, task: str | None, spans_key: str) -> ElmoComponent:
    return ElmoComponent(task, spans_key)
