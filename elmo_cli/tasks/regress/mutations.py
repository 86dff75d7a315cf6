"""Variants of one sequence, as in a mutational scan: each is known by where it differs from their consensus."""

import random
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from elmo_cli.documents.document import Document
from elmo_cli.documents.sequences import are_residues

DELETED = "-"

_FEW = 10  # substitutions: so a library of short peptides of one length counts too
_SHARE = 0.1  # of the consensus that a variant may differ by, and of the sequences that need not be variants
_SAMPLE = 200
_WORD = 5  # residues that are aligned as one: single ones recur so often that it would take quadratic time


class Mutation(NamedTuple):
    site: int  # in the consensus. An insertion has that of the residue before it
    residue: str  # in lower case, if it is inserted
    position: int  # in the variant


def residues_of(text: Document) -> str:
    """One character for each word. The stop that ends a translation is no mutation."""
    return "".join(word[:1].upper()[:1] or "?" for word in text.words).removesuffix("*")


@lru_cache(1 << 10)
def mutations(consensus: str, variant: str) -> tuple[Mutation, ...]:
    """Sequences of the same length, or of very different lengths, are compared site by site."""
    blocks = [(0, len(consensus), 0, len(variant))]
    if 0 < abs(len(variant) - len(consensus)) <= _SHARE * len(consensus):
        a, b = ([text[n : n + _WORD] for n in range(len(text))] for text in (consensus, variant))
        edits = SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
        blocks = [edit[1:] for edit in edits if edit[0] != "equal"]
    return tuple(
        Mutation(
            max(min(site + n, site_end - 1), 0),
            (new if old else new.lower()) or DELETED,
            max(min(start + n, end - 1), 0),
        )
        for site, site_end, start, end in blocks
        for n, (old, new) in enumerate(zip_longest(consensus[site:site_end], variant[start:end], fillvalue=""))
        if old != new
    )


def is_variant(consensus: str, sequence: str) -> bool:
    most = _SHARE * len(consensus)
    if len(sequence) == len(consensus):
        most = max(most, _FEW)
    return len(mutations(consensus, sequence)) <= most


def consensus_of(texts: Sequence[Document]) -> str | None:
    """None unless the texts are sequences of residues, and nearly all of them are close to it."""
    sample = random.Random(0).sample(texts, min(len(texts), _SAMPLE))
    if not are_residues(sample):
        return None
    sequences = list(map(residues_of, sample))
    length = Counter(map(len, sequences)).most_common(1)[0][0]
    sites = zip(*(sequence for sequence in sequences if len(sequence) == length), strict=True)
    consensus = "".join(Counter(site).most_common(1)[0][0] for site in sites)
    others = sum(not is_variant(consensus, sequence) for sequence in sequences)
    return consensus if others <= _SHARE * len(sample) else None
