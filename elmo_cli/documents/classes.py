"""One class under several spellings, as when somebody typed Good for good, or pandas saved 1 as 1.0."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.cells import is_number
from elmo_cli.documents.document import Document, Tally

_SHORTEST_CASELESS = 3  # in shorter labels and in codes, such as the chords Am7 and AM7, case tells classes apart
_SHORT_WORDS = "y", "n", "no", "ok"


def _plain(label: str, keeps_case: bool) -> str:
    """Without what never tells classes apart. 1.1 and 1.10, or 01 and 1, could be codes; and tag sets use case."""
    if whole := re.fullmatch(r"(-?\d+)[.,]0", label):
        return whole[1]
    plain = "".join(unicodedata.normalize("NFC", label).split())
    is_short = len(plain) < _SHORTEST_CASELESS and plain.casefold() not in _SHORT_WORDS
    is_code = is_short or any(map(str.isdigit, plain))
    return plain if keeps_case or is_code else plain.casefold()


def _value(label: str) -> float | str:
    if label.lower() in ("true", "false"):
        return float(label.lower() == "true")
    return float(label.replace(",", ".")) if is_number(label) and len(label) < 16 else label


def meaning_of(label: str) -> float | str:
    """What all the spellings of one class have in common."""
    return _value(_plain(label, keeps_case=False))


def with_one_spelling(
    documents: Sequence[Document],
    annotation: Annotation[Any],
    known: Iterable[str],
    tally: Tally,
    keeps_case: bool = False,
) -> Iterator[Document]:
    """Each class as `known` spells it, or else as most of the documents do. All the documents are labelled.

    A number that is not known is the known class of the same value, unless the documents have that spelling too.
    """
    counts = Counter(label for document in documents for label in annotation.labels_in(annotation.of(document)))
    known, keeps_case = dict.fromkeys(known), keeps_case or annotation.is_case_sensitive
    preferred = [*known, *(label for label, _ in counts.most_common())]
    spellings = {_plain(label, keeps_case): label for label in reversed(preferred)}
    absent = {_value(label): label for label in known if label not in counts}
    found = {label: spellings[_plain(label, keeps_case)] for label in counts if label not in known}
    found = {label: same if same in known else absent.get(_value(label), same) for label, same in found.items()}
    changed = {label: same for label, same in found.items() if label != same}
    alike = {label.casefold(): label for label in reversed(preferred)}
    apart = {label for label, same in found.items() if not keeps_case and label == same != alike[label.casefold()]}
    for document in documents:
        value = annotation.of(document)
        for label in sorted(apart.intersection(annotation.labels_in(value))) if apart else ():
            other = alike[label.casefold()][:30]
            tally.add(f"uses of the label {label[:30]!r}, kept apart from {other!r}", document.place)
        labels = sorted(changed.keys() & annotation.labels_in(value)) if changed else []
        for label in labels:
            tally.add(f"uses of the label {label[:30]!r}, read as {changed[label][:30]!r}", document.place)
        yield annotation.put(document, annotation.respelled(value, changed)) if labels else document
