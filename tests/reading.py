"""Reading a labelled file as a task does."""

from elmo_cli.documents.files import open_source
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.datasets import read_labelled
from elmo_cli.tasks.kind import kind_named


def examples_in(task, path, **layout):
    return read_labelled(kind_named(task), open_source(path, Layout(**layout)), str.split)[0]


def as_tuples(examples):
    """Each example's texts, with | between their words, and its target."""
    return [(*("|".join(text.words) for text in example.texts), example.gold) for example in examples]
