"""One class under several spellings, as when a spreadsheet or pandas has saved 1 as 1.0, or True as TRUE."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from elmo_cli.documents.document import Document
from elmo_cli.documents.table import is_number


def classes_in(documents: Iterable[Document]) -> Iterator[str]:
    for document in documents:
        yield from filter(None, [document.label, *(document.labels or ()), *(document.tags or ())])


def _plain(label: str) -> str:
    """Spellings that never tell two classes apart. Those of 1.1 and 1.10, or of 01 and 1, may: they could be codes."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0", label):
        return whole[1]
    return label.lower() if label.lower() in ("true", "false") else label


def _value(label: str) -> float | str:
    return float(label.replace(",", ".")) if is_number(label) and len(label) < 16 else _plain(label)


def with_one_spelling(documents: Sequence[Document], known: Iterable[str] = ()) -> list[Document]:
    """Each class as `known` spells it, or else as most of the documents do.

    A number that is not known is the known class of the same value, unless the documents have that spelling too.
    """
    counts, known = Counter(classes_in(documents)), dict.fromkeys(known)
    spellings = {_plain(label): label for label in reversed([*known, *(label for label, _ in counts.most_common())])}
    absent = {_value(label): label for label in known if label not in counts}
    found = {label: spellings[_plain(label)] for label in counts if label not in known}
    found = {label: same if same in known else absent.get(_value(label), same) for label, same in found.items()}
    if all(label == same for label, same in found.items()):
        return list(documents)
    return [
        replace(
            document,
            label=document.label and found.get(document.label, document.label),
            labels=document.labels and list(dict.fromkeys(found.get(label, label) for label in document.labels)),
            tags=document.tags and [found.get(tag, tag) for tag in document.tags],
        )
        for document in documents
    ]
