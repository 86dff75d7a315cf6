"""How many examples there are, as the user counts them: a document is one, even if it is read in sentences."""

from collections.abc import Mapping, Sequence

from elmo_cli.errors import counted
from elmo_cli.tasks.example import Example


def counts_of(examples: Sequence[Example[object]], prefix: str = "") -> dict[str, int]:
    """`examples`, and `sentences` too if documents were cut into those."""
    parts = [document for example in examples for document in example.documents]
    wholes = {id(part.part.whole) for part in parts if part.part}
    count = len(wholes) or len(parts)
    return {f"{prefix}examples": count} | ({f"{prefix}sentences": len(parts)} if count < len(parts) else {})


def in_words(counts: Mapping[str, int], prefix: str = "") -> str:
    """As "60 examples", or "569 sentences of 60 documents"."""
    count, sentences = counts[f"{prefix}examples"], counts.get(f"{prefix}sentences")
    return (
        f"{counted(sentences, 'sentence')} of {counted(count, 'document')}" if sentences else counted(count, "example")
    )
