"""Raw text for self-training: a random sample of it, in examples like the labelled ones."""

import heapq
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import regex

from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.trees import TREES
from elmo_cli.documents.document import Document, Tally, from_words
from elmo_cli.documents.memory import Texts
from elmo_cli.documents.reading.lines import files_in, name_of
from elmo_cli.documents.reading.visible import clean
from elmo_cli.documents.running import raw_documents
from elmo_cli.documents.source import Input, Layout, Rows
from elmo_cli.errors import ElmoError, Empty, log
from elmo_cli.kernels.backend import Backend
from elmo_cli.tasks import checks
from elmo_cli.tasks.example import Example, Examples
from elmo_cli.tasks.fitted import Fitted

_MAX_CHARACTERS = 4_000_000  # about 700,000 words, whose states take a gigabyte or two of disk
_LONGEST_TEXT = 20_000  # characters
# As much as fits, up to a line's end, or else a sentence's, or else a space.
_PART = regex.compile(
    "(?s)" + "|".join(rf".{{1,{_LONGEST_TEXT}}}{end}" for end in (r"\Z", r"\n", r"\p{STerm}\s", r"\s", ""))
)


def _parts(document: Document) -> list[Document]:
    """A huge text is cut up, so that it cannot crowd the others out of the sample."""
    if len(document.text) <= _LONGEST_TEXT or document.second:
        return [document]
    parts = (Document(text, place=document.place) for text in _PART.findall(document.text))
    return [part.split(str.split) if document.words and " " in part.text else part for part in parts]


def _sample(documents: Iterable[Document], seed: int) -> list[Document]:
    """In random order, and in memory that does not grow with the file."""
    generator, heap, size, count = random.Random(seed), list[tuple[float, int, int, Document]](), 0, 0
    for count, document in enumerate(documents, 1):
        length = len(document.text) + (len(document.second.text) if document.second else 0)
        if length > _MAX_CHARACTERS:
            continue
        heapq.heappush(heap, (generator.random(), count, length, replace(document, fields={}, group="")))
        size += length
        while size > _MAX_CHARACTERS:
            size -= heapq.heappop(heap)[2]
    if count > len(heap):
        log.warning(f"Of the {count:,} unlabelled texts, {len(heap):,} are taken at random: more would not be used.")
    return [document for *_, document in sorted(heap)]


def _sentences(document: Document) -> Iterator[Document]:
    start = 0
    for length in document.sentence_lengths():
        yield replace(from_words(document.words[start : (start := start + length)]), place=document.place)


def segmented(task: Fitted, raw: Examples, dev: Examples, backend: Backend) -> Examples:
    """A parser's examples, in random order, once its segmenter can cut the texts into sentences."""
    assert task.segmenter
    texts = (part.whole for example in raw if (part := example.documents[0].part) and part.is_last)
    kept = _without_dev(task.kind.examples(task.segmenter.segment(texts, backend)), checks.digests(dev))
    random.Random(task.settings.seed).shuffle(kept)
    return kept


def _without_dev(sentences: Iterable[Example[object]], held: frozenset[str]) -> Examples:
    kept = Examples()
    with Tally() as tally:
        for example in sentences:
            if checks.digest(example.documents[0]) in held:
                tally.add("unlabelled sentences that are also dev examples, left out", example.place)
            else:
                kept.append(example)
    return kept


def _read(task: Fitted, given: Input | Texts, layout: Layout, encoding: str | None) -> Iterator[Document]:
    """Raw text is read as `train` reads it. An empty file has no texts."""
    if isinstance(given, Texts):
        yield from given.documents(task.wanted)
        return
    with suppress(Empty):
        yield from raw_documents(given, layout, encoding, task.wanted._replace(training_columns=task.columns))


def read_unlabelled(
    task: Fitted, inputs: Sequence[Input | Texts], layout: Layout, encoding: str | None, dev: Examples
) -> Examples:
    """Any labels in the files are ignored. Texts that are among the `dev` examples are left out."""
    each = [own for given in inputs for own in ([given] if isinstance(given, Rows | Texts) else files_in([given]))]
    parts = (part for given in each for document in _read(task, given, layout, encoding) for part in _parts(document))
    if not (sample := _sample((part for part in parts if clean(part.text).strip()), task.settings.seed)):
        name = name_of(inputs[0]) if isinstance(inputs[0], Path) else inputs[0].name
        raise ElmoError(f"{name} is empty, so --unlabelled has nothing to learn from. Give raw text.")
    kept, held = list[Document](), checks.digests(dev)
    with Tally() as tally:
        for raw in sample:
            document = raw if task.kind.annotation == TREES else raw.split(task.splitter)
            is_cut = task.kind.annotation in (TAGS, FRAMES) and not raw.words and checks.digest(raw) not in held
            for part in _sentences(document) if is_cut else [document]:
                if checks.digest(part) in held:
                    tally.add("unlabelled texts that are also dev examples, left out", part.place)
                else:
                    kept.append(part)
    has_words = task.kind.annotation != TREES  # a parser's texts are not split yet
    if not (
        examples := [
            example for example in _without_dev(task.kind.examples(kept), held) if not (example.is_blank and has_words)
        ]
    ):
        raise ElmoError("All the unlabelled text is also among the dev examples. Give other text to --unlabelled.")
    return examples
