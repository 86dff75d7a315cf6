"""Reading a labelled file as a task does."""

from elmo_cli.documents.files import open_source
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.datasets import labelled_examples, read_gold
from elmo_cli.tasks.kind import kind_named


def examples_in(task, path, **layout):
    """With its copies and its spellings as they stand."""
    kind = kind_named(task)
    found = read_gold(kind, [open_source(path, Layout(**layout))], as_written=True)
    return labelled_examples(kind, found.documents, str.split)


def as_tuples(examples):
    """Each example's texts, with | between their words, and its target."""
    return [(*("|".join(text.words) for text in example.texts), example.gold) for example in examples]
