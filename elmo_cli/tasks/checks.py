"""What a fit says of its labels, and how a text that it was fitted on is recognised."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.reading.visible import clean, wording
from elmo_cli.errors import counted
from elmo_cli.tasks.counts import counts_of, in_words
from elmo_cli.tasks.example import Example

_MAX_LISTED = 12


def listing(counts: Counter[str]) -> str:
    """As "'spam' 12, 'ham' 7"."""
    more = f" and {len(counts) - _MAX_LISTED:,} more" if len(counts) > _MAX_LISTED else ""
    return ", ".join(f"{label[:30]!r} {count:,}" for label, count in counts.most_common(_MAX_LISTED)) + more


def summary(examples: Sequence[Example[object]], labels: Counter[str], has_spans: bool) -> str:
    words = sum(example.size for example in examples)
    what = f" {'Spans of ' + counted(len(labels), 'kind') if has_spans else counted(len(labels), 'label')}: "
    return f"Read {in_words(counts_of(examples))} with {counted(words, 'word')}." + (
        f"{what}{listing(labels)}." if labels else ""
    )


def _hash(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def digest(document: Document) -> str:
    """A hash of the wording, by which a training example is recognised without storing it."""
    return _hash("\n".join(wording(text.text) for text in (document, document.second) if text))


def exact_digest(document: Document) -> str:
    """The same of the text as it is, but for its spaces. Version 2 of a task has these."""
    return _hash("\n".join("".join(clean(text.text).split()) for text in (document, document.second) if text))


def is_among(document: Document, seen: frozenset[str]) -> bool:
    return digest(document) in seen or exact_digest(document) in seen


def digests(examples: Iterable[Example[object]]) -> frozenset[str]:
    """Of their documents, and of the wholes that those are sentences of."""
    documents = [document for example in examples for document in example.documents]
    wholes = {id(document.part.whole): document.part.whole for document in documents if document.part}
    return frozenset(map(digest, [*documents, *wholes.values()]))


def are_new(examples: Sequence[Example[object]], seen: frozenset[str], where: str) -> list[bool]:
    """Whether each is not among the `seen` digests. A warning counts the others."""
    flags = [not (seen and all(is_among(document, seen) for document in example.documents)) for example in examples]
    with Tally() as tally:
        repeated = (example.place for example, is_new in zip(examples, flags, strict=True) if not is_new)
        tally.add(f"examples that are also in {where}, which inflates the score", *repeated)
    return flags
