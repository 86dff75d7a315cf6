"""A pair's schema: the labels, and the size of the attention window."""

from collections.abc import Sequence

from elmo_cli.documents.source import Layout
from elmo_cli.tasks.classify import data
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Schema

WINDOW = 512  # words of the other text that a word attends to, so that the work is linear in the length


def schema(examples: Sequence[Example[str]], name: str, layout: Layout) -> Schema:
    return {**data.schema(examples, name, layout), "window": WINDOW}
