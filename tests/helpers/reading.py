"""Reading a labelled file as a task does, and writing predictions."""

from elmo_cli.documents.annotations.base import Wanted
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.files import open_source, read_documents
from elmo_cli.documents.formats.base import TaskInfo
from elmo_cli.documents.outputs import Output, writer_for
from elmo_cli.documents.source import Layout
from elmo_cli.tasks.datasets import labelled_examples, read_gold
from elmo_cli.tasks.kind import kind_named
from elmo_cli.tokens.words import SPLITS


def examples_in(task, path, **layout):
    """With its copies and its spellings as they stand."""
    kind = kind_named(task)
    found = read_gold(kind, [open_source(path, Layout(**layout))], as_written=True)
    return labelled_examples(kind, found.documents, str.split)


def as_tuples(examples):
    """Each example's texts, with | between their words, and its target."""
    return [(*("|".join(text.words) for text in example.texts), example.gold) for example in examples]


def read(path, annotation=RANGES, **layout):
    return list(read_documents(open_source(path, Layout(**layout)), Wanted(annotation, labelled=True))[0])


def covered(path, **layout):
    return [[(d.text[start:end], label) for start, end, label, _ in RANGES.of(d)] for d in read(path, **layout)]


def written(path, format, documents, annotation=RANGES):
    writer = writer_for(Output(path, format), TaskInfo(Wanted(annotation), marks_spans=True))
    writer.deliver(document.split(SPLITS["unicode"]) for document in documents)
    return path
