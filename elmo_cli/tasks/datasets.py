"""From files to the examples that a task is fitted on, scored on, or predicts for."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from elmo_cli.documents import copies, gold
from elmo_cli.documents.classes import with_one_spelling
from elmo_cli.documents.document import Document, Place, Split, Tally
from elmo_cli.documents.files import read_documents
from elmo_cli.documents.source import Columns, Source
from elmo_cli.errors import ElmoError
from elmo_cli.tasks import checks
from elmo_cli.tasks.example import Examples
from elmo_cli.tasks.kind import AnyKind, Schema
from elmo_cli.tasks.pipeline import examples_of


class Gold(NamedTuple):
    """What people labelled in some files, with each text once."""

    documents: list[Document]
    columns: Columns | None  # of the first file
    name: str  # of all the files
    format: str  # of the first
    everything: list[Document]  # as it was read, labelled or not


def _nothing_labelled(kind: AnyKind, place: Place) -> ElmoError:
    return place.error(f"this example has no {kind.annotation.description}, and nor has any other. Check the file.")


def read_gold(
    kind: AnyKind,
    sources: Iterable[Source],
    training_columns: Columns | None = None,
    schema: Schema | None = None,
    as_written: bool = False,
) -> Gold:
    """To score on, if a task's `schema` is given, and otherwise to fit on. The first file says if texts are pairs."""
    wanted, known = kind.wanted(schema)._replace(labelled=True), schema.labels if schema else []
    documents, read, everything = list[Document](), list[Source](), list[Document]()
    for number, source in enumerate(sources):
        stream, columns = read_documents(source, wanted._replace(training_columns=training_columns))
        if not (found := list(stream)):
            raise source.no_examples()
        wanted, training_columns = wanted._replace(texts=2) if found[0].second else wanted, training_columns or columns
        read.append(source)
        everything += found
        with Tally() as tally:
            found = gold.labelled_by_people(found, kind.annotation, columns, source, known, tally)
        documents += (replace(d, group=f"{number} {d.group}") if number and d.group else d for d in found)
    if not documents:
        raise _nothing_labelled(kind, everything[0].place)
    if not as_written:
        annotation, doubtful = kind.annotation, read[0].layout.doubtful
        with Tally() as tally:
            documents = list(with_one_spelling(documents, annotation, known, tally, keeps_case=doubtful == "keep"))
            documents = copies.merged(documents, annotation, doubtful, tally)
            documents = gold.finished(documents, annotation, doubtful, tally)
    name = " and ".join(source.name for source in read)
    return Gold(documents, training_columns, name, read[0].format, everything)


def labelled_examples(
    kind: AnyKind, documents: Sequence[Document], split: Split, schema: Schema | None = None
) -> Examples:
    """To score on, if a task's `schema` is given, and otherwise to fit on."""
    everything = list(examples_of(kind, documents, split))
    if not (examples := [example for example in everything if example.is_labelled]):
        raise _nothing_labelled(kind, documents[0].place)
    if all(example.is_blank for example in examples):
        raise examples[0].place.error("this example has no text, and nor has any other. Check the columns.")
    with Tally() as tally:
        unlabelled = (d.place for example in everything if not example.is_labelled for d in example.documents)
        tally.add("examples with no label, left out", *unlabelled)
        fate = "scored as wrong" if schema else "left out"
        tally.add(f"examples with no text, {fate}", *(example.place for example in examples if example.is_blank))
        if schema is None:
            return [example for example in examples if not example.is_blank]
        known = set(schema.labels)
        new = [(label, e.place) for e in examples for label in kind.labels(e, schema) if label not in known]
        names = checks.listing(Counter(label for label, _ in new))
        tally.add(f"labels that training never saw ({names}), scored as wrong", *(place for _, place in new))
    return examples
