"""Which words of two texts match."""

from collections.abc import Callable, Sequence

import numpy as np

from elmo_cli.documents.document import Document
from elmo_cli.documents.reading.visible import clean

MATCHES = 3  # kinds of match between two words: exact, ignoring case, and in the first four letters


def word_codes(texts: Sequence[Document]) -> np.ndarray:
    """(N, MATCHES): an id for each word and kind of match. Two words match if their ids are equal."""
    words = [word for text in texts for word in text.words]
    distinct = {word: index for index, word in enumerate(dict.fromkeys(words))}
    composed = [clean(word) for word in distinct]
    forms: list[Callable[[str], str]] = [str, str.casefold, lambda word: word.casefold()[:4]]
    codes = []
    for form in forms:
        seen: dict[str, int] = {}
        codes.append([seen.setdefault(form(word), len(seen)) for word in composed])
    return np.array(codes).T[[distinct[word] for word in words]]
