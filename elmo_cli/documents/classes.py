"""One class under several spellings, as when somebody typed Good for good, or pandas saved 1 as 1.0."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.table import is_number

_SHORTEST_CASELESS = 3  # characters; in shorter labels, such as the chords Am and AM, case tells classes apart


def _labels(document: Document) -> list[str]:
    spans = (span.label for span in document.ranges or ())
    return [*filter(None, [document.label]), *(document.labels or ()), *(document.tags or ()), *spans]


def _plain(label: str, is_tag: bool) -> str:
    """Without what never tells classes apart. 1.1 and 1.10, or 01 and 1, could be codes; and tag sets use case."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0", label):
        return whole[1]
    plain = "".join(unicodedata.normalize("NFC", label).split())
    return plain if is_tag or len(plain) < _SHORTEST_CASELESS else plain.casefold()


def _value(label: str) -> float | str:
    return float(label.replace(",", ".")) if is_number(label) and len(label) < 16 else label


def with_one_spelling(documents: Sequence[Document], known: Iterable[str], tally: Tally) -> Iterator[Document]:
    """Each class as `known` spells it, or else as most of the documents do.

    A number that is not known is the known class of the same value, unless the documents have that spelling too.
    """
    counts, known = Counter(label for document in documents for label in _labels(document)), dict.fromkeys(known)
    are_tags, commonest = any(document.tags for document in documents), (label for label, _ in counts.most_common())
    spellings = {_plain(label, are_tags): label for label in reversed([*known, *commonest])}
    absent = {_value(label): label for label in known if label not in counts}
    found = {label: spellings[_plain(label, are_tags)] for label in counts if label not in known}
    found = {label: same if same in known else absent.get(_value(label), same) for label, same in found.items()}
    changed = {label: same for label, same in found.items() if label != same}
    for document in documents:
        for label in sorted(changed.keys() & _labels(document)) if changed else ():
            tally.add(f"uses of the label {label[:30]!r}, read as {changed[label][:30]!r}", document.place)
            document = replace(
                document,
                label=document.label and changed.get(document.label, document.label),
                labels=document.labels and list(dict.fromkeys(changed.get(name, name) for name in document.labels)),
                tags=document.tags and [changed.get(tag, tag) for tag in document.tags],
                ranges=document.ranges
                and sorted({span._replace(label=changed.get(span.label, span.label)) for span in document.ranges}),
            )
        yield document
