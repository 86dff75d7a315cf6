"""Checks of the labels, and of overlap with the training data, made before fitting starts."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Container, Iterable, Sequence

from elmo_cli.documents.document import Document, Place, Tally
from elmo_cli.documents.table import is_number
from elmo_cli.errors import counted, log
from elmo_cli.tasks.example import Example, count_documents

_PLACEHOLDERS = {"-", "--", "_", "?", "#n/a", "n/a", "null", "nan", "<na>", "#ref!", "#value!"}
_DOUBTFUL = {"na", "none", "unlabeled", "unlabelled"}  # as often a real class as not
_MAX_LISTED = 12

Labels = Sequence[tuple[str, Place]]  # every use of a label


def listing(counts: Counter[str]) -> str:
    """As "'spam' 12, 'ham' 7"."""
    more = f" and {len(counts) - _MAX_LISTED:,} more" * (len(counts) > _MAX_LISTED)
    return ", ".join(f"{label[:30]!r} {count:,}" for label, count in counts.most_common(_MAX_LISTED)) + more


def placeholders_among(labels: Collection[str], known: Container[str] = ()) -> set[str]:
    """Labels that stand for "no label". None do if under two classes would remain, nor a dash if + is a class."""
    found = {label for label in labels if label.casefold() in _PLACEHOLDERS and label not in known}
    found -= {"-", "--"} if "+" in labels else set()
    return found if known or len(labels) - len(found) >= 2 else set()


def summary(examples: Sequence[Example[object]], labels: Labels, has_spans: bool) -> str:
    counts, words = Counter(label for label, _ in labels), sum(example.size for example in examples)
    what = f" {'Spans of ' + counted(len(counts), 'kind') if has_spans else counted(len(counts), 'label')}: "
    return f"Read {counted(count_documents(examples), 'example')} with {counted(words, 'word')}." + (
        f"{what}{listing(counts)}." if counts else ""
    )


def warn_of_odd_labels(labels: Labels, name: str) -> None:
    counts, first = Counter(label for label, _ in labels), dict(reversed(labels))
    spellings: dict[object, Counter[str]] = {}
    for label, count in counts.items():
        same = float(label.replace(",", ".")) if is_number(label) else re.sub(r"\s+", "", label.casefold())
        spellings.setdefault(same, Counter())[label] = count
    for variants in [variants for variants in spellings.values() if len(variants) > 1][:_MAX_LISTED]:
        rarest = variants.most_common()[-1][0]
        log.warning(
            f"{name} has labels that differ only in case, spaces or how a number is written, and they count as "
            f"separate classes: {listing(variants)} (first {rarest[:30]!r}: {first[rarest].where})."
        )
    with Tally() as tally:
        doubtful = {label for label in counts if label.casefold() in _DOUBTFUL | _PLACEHOLDERS - {"-", "?", "--"}}
        for label, place in labels:
            if label in doubtful:
                tally.add(f'uses of {label!r}, which may mean "no label" but is learned as a class', place)


def digest(document: Document) -> str:
    """A hash of the text without its spaces, by which a training example is recognised without storing it."""
    texts = ("".join(text.text.split()) for text in (document, document.second) if text)
    return hashlib.blake2b(unicodedata.normalize("NFC", "\n".join(texts)).encode(), digest_size=6).hexdigest()


def digests(examples: Iterable[Example[object]]) -> frozenset[str]:
    """Of their documents, and of the wholes that those are sentences of."""
    documents = [document for example in examples for document in example.documents]
    return frozenset(map(digest, [*documents, *(d.part.whole for d in documents if d.part and d.part.is_last)]))


def warn_of_overlap(
    examples: Iterable[Example[object]], trained_on: frozenset[str], where: str = "the training data"
) -> None:
    if not trained_on:
        return
    with Tally() as tally:
        repeated = (d.place for example in examples for d in example.documents if digest(d) in trained_on)
        tally.add(f"examples that are also in {where}, which inflates the score", *repeated)
