"""The raw text of `elmo learn`: what the language models read, and what teachers label. Neither has the dev texts."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import regex

from elmo_cli.documents.document import Document
from elmo_cli.documents.reading.lines import read_corpus
from elmo_cli.documents.reading.visible import clean, wording
from elmo_cli.documents.running import lines_in, open_unlabelled
from elmo_cli.errors import quietly
from elmo_cli.fitting.prepare import Data
from elmo_cli.fitting.request import Request
from elmo_cli.fitting.unlabelled import raw_examples, read_unlabelled, sampled
from elmo_cli.tasks import checks
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.fitted import Fitted
from elmo_cli.tokens.corpus import CorpusFiles

_LEAST_CHARACTERS = 100_000  # of raw text, to pretrain on
_RUN = regex.compile(r"[\p{L}\p{M}\p{N}]+")


@dataclass(frozen=True)
class Corpus(CorpusFiles):
    """Its files are read as `fit` reads raw text. `own` is the one that `as_file` filled, in UTF-8."""

    own: Path | None = None
    held_out: frozenset[str] = frozenset()  # lines

    def _lines_of(self, path: Path, encoding: str | None) -> Iterator[str]:
        if path == self.own:
            return iter(path.read_text("utf-8").splitlines())
        lines = lines_in(open_unlabelled(path, self.layout, encoding))
        return (line for line in lines if line not in self.held_out)

    def lines(self, split: str) -> Iterator[str]:
        return read_corpus(self.files[split], self.encoding, self._lines_of)

    def has_more_than(self, characters: int) -> bool:
        with quietly():
            return bool(self.sources) and any(n > characters for n in accumulate(map(len, self.lines("train"))))


def lines_of(documents: Iterable[Document], by_character: bool = False) -> list[str]:
    texts = (text.text for document in documents for text in (document, document.second) if text)
    lines = (line for text in texts for line in unicodedata.normalize("NFC", clean(text)).splitlines())
    return [" ".join(filter(str.strip, line) if by_character else line.split()) for line in lines if line.strip()]


def documents_of(examples: Examples) -> list[Document]:
    return [document for example in examples for document in example.documents]


def unlabelled_rows(data: Data) -> list[Document]:
    """The texts of the labelled files that are neither training nor dev examples."""
    taken = checks.digests(data.train + (data.dev or []))
    rows = (document for document in data.everything if document.text.strip() and checks.digest(document) not in taken)
    return [Document(row.text, row.words, row.sentences, row.second, place=row.place) for row in rows]


def _characters(documents: Iterable[Document]) -> int:
    return sum(len(text.text) for document in documents for text in (document, document.second) if text)


def is_worth_pretraining(rows: Sequence[Document], train: Examples, corpus: Corpus) -> bool:
    """A task does worse on a model of a few labelled texts than on none, so those count for a tenth."""
    missing = _LEAST_CHARACTERS - _characters(rows) - _characters(documents_of(train)) // 10
    return corpus.has_more_than(max(missing, 0)) or missing <= 0


@dataclass(frozen=True)
class OwnText:
    """What the language models read of the labelled files."""

    documents: list[list[str]]  # the lines of each

    @classmethod
    def of(cls, task: Fitted, rows: Sequence[Document], train: Examples, corpus: Corpus) -> "OwnText":
        """The labelled texts would add little to a corpus ten times their size, and are then kept out of the model."""
        labelled = documents_of(train)
        if corpus.has_more_than(10 * _characters(labelled)):
            labelled = []
        documents: dict[object, list[Document]] = {}
        for number, document in enumerate([*labelled, *rows]):
            documents.setdefault(document.group or (document.second and document.text) or number, []).append(document)
        by_character = task.split == "characters"
        return cls([list(dict.fromkeys(lines_of(parts, by_character))) for parts in documents.values()])

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(word for lines in self.documents for line in lines for word in line.split())

    def as_file(self) -> str:
        return "".join("\n".join(lines) + "\n\n" for lines in self.documents)

    def rare_words(self, least: int) -> Counter[str]:
        """Those that fewer than `least` documents have, in whole or in part. Copies count once."""
        texts = {wording(text): text.casefold() for text in map(" ".join, self.documents)}.values()
        counts = Counter(run for text in texts for run in set(_RUN.findall(text)))
        return Counter(
            {word: n for word, n in self.words.items() if any(counts[r] < least for r in _RUN.findall(word.casefold()))}
        )


def _length(examples: Examples) -> int:
    """In characters, since a parser's raw text has no words until its segmenter is fitted."""
    texts = (text for example in examples for text in example.texts)
    return sum(len((text.part.whole if text.part and not text.words else text).text) for text in texts)


def to_label(
    request: Request, task: Fitted, rows: list[Document], corpus: Corpus, train: Examples, dev: Examples
) -> Examples:
    """For self-training. The rows come first, since a student reads from the start and they are of the right kind.

    Where they are plenty, a corpus is left out, since it may be on other topics. It has no pairs of texts, either.
    A handful of rows is no use, and would take the time from further heads.
    """
    raw, labelled = raw_examples(task, sampled(task, rows), dev), _length(train)
    if corpus.sources and task.wanted.texts == 1 and _length(raw) < 3 * labelled:
        raw += read_unlabelled(task, corpus.sources, request.layout, request.encoding, dev)
    return raw if _length(raw) >= labelled / 2 else []
