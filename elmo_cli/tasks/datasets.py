"""From files to the examples that a task is fitted on, scored on, or predicts for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from elmo_cli.documents.document import Document, Split, Tally
from elmo_cli.documents.files import read_documents
from elmo_cli.documents.source import Columns, Source
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks import checks
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Kind, Schema

_DEV_FRACTION, _MAX_DEV_EXAMPLES = 0.1, 2000
_MIN_CLASS_SIZE = 4  # a class of this size gets a dev example, however rare it is

Examples = list[Example[object]]


def examples_of(kind: Kind[object, object], documents: Iterable[Document], split: Split) -> Iterator[Example[object]]:
    cached_split = lru_cache(4)(split)  # a passage comes again with each of its questions
    return kind.examples(document.split(cached_split) for document in documents)


def read_labelled(
    kind: Kind[object, object], source: Source, split: Split, usual: Columns | None = None, schema: Schema | None = None
) -> tuple[Examples, Columns | None]:
    """A labelled file's examples and columns: to score on if a task's `schema` is given, and otherwise to fit on."""
    found, columns = read_documents(source, kind.wanted_for(schema)._replace(labelled=True, usual=usual))
    documents, known = list(found), set(schema.get("labels", ())) if schema else set()
    absent = checks.placeholders_among({d.label for d in documents if d.label}, known)
    with Tally() as tally:
        for document in (document for document in documents if document.label in absent):
            tally.add(f'examples labelled {document.label!r}, read as "no label" and left out', document.place)
        everything = list(examples_of(kind, (d for d in documents if d.label not in absent), split))
        if not everything:
            raise source.no_examples()
        if not (examples := [example for example in everything if example.is_labelled]):
            what = (
                "predicates, each a column of brackets with (V*)"
                if kind.annotation == "frames"
                else {"ranges": "spans", "trees": "annotation"}.get(kind.annotation, kind.annotation)
            )
            raise everything[0].place.error(f"this example has no {what}, and nor has any other. Check the file.")
        if all(example.is_blank for example in examples):
            raise examples[0].place.error("this example has no text, and nor has any other. Check the columns.")
        unlabelled = (d.place for example in everything if not example.is_labelled for d in example.documents)
        tally.add("examples with no label, left out", *unlabelled)
        fate = "scored as wrong" if schema else "left out"
        tally.add(f"examples with no text, {fate}", *(example.place for example in examples if example.is_blank))
        if schema is None:
            return [example for example in examples if not example.is_blank], columns
        new = [(label, e.place) for e in examples for label in kind.labels(e, schema) if label not in known]
        names = checks.listing(Counter(label for label, _ in new))
        tally.add(f"labels that training never saw ({names}), scored as wrong", *(place for _, place in new))
    return examples, columns


def with_own_groups(examples: Examples, prefix: str) -> Examples:
    """Prefix each group's name, so that the groups of several files stay apart."""
    return [
        replace(e, documents=[replace(d, group=f"{prefix} {d.group}") for d in e.documents])
        if e.documents[0].group
        else e
        for e in examples
    ]


def _units(examples: Examples) -> list[list[int]]:
    """Examples that are held out together: whole articles where there are enough, and otherwise copies of a text."""
    sizes = Counter(example.documents[0].group for example in examples if example.documents[0].group)
    is_grouped = len(sizes) >= 20 and max(sizes.values()) <= len(examples) / 3
    units: dict[object, list[int]] = {}
    for index, example in enumerate(examples):
        key = (is_grouped and example.documents[0].group) or tuple(text.words for text in example.texts)
        units.setdefault(key, []).append(index)
    return list(units.values()) if len(units) > 1 else [[index] for index in range(len(examples))]


def folds_of(examples: Examples, labels: Sequence[Sequence[str]], count: int, name: str) -> list[Examples]:
    """Stratified, in the units of `hold_out`, and the same for every seed."""
    units, total = _units(examples), Counter(label for found in labels for label in set(found))
    if count > len(units) or len(examples) - -(-len(examples) // count) < 2:
        what = "examples" if len(units) == len(examples) else "documents or distinct texts"
        raise ElmoError(
            f"--folds {count} is too many for the {len(units):,} {what} of {name}. Give fewer folds, or more examples."
        )
    units = [units[index] for index in np.random.default_rng(0).permutation(len(units))]
    units.sort(
        key=lambda unit: min(sorted(label for n in unit for label in labels[n]), key=total.__getitem__, default="")
    )
    return [[examples[n] for n in sorted(n for unit in units[fold::count] for n in unit)] for fold in range(count)]


def hold_out(examples: Examples, labels: Sequence[Sequence[str]], name: str) -> tuple[Examples, Examples]:
    """Split into training and dev examples: a stratified tenth, whatever the seed. `labels` has each example's.

    A class's last example always stays in training.
    """
    if len(examples) < 2:
        raise ElmoError(f"{name} has one example, and some must be held out to stop on. Give more, or add --dev.")
    units = _units(examples)
    units = [units[index] for index in np.random.default_rng(0).permutation(len(units))]
    classes = [sorted({label for index in unit for label in labels[index]}) for unit in units]
    total = Counter(label for found in classes for label in found)
    order = sorted(range(len(units)), key=lambda n: min(classes[n], key=total.__getitem__, default=""))
    wanted = max(round(len(units) * min(_DEV_FRACTION, _MAX_DEV_EXAMPLES / len(examples))), 1)
    chosen, taken = set[int](), Counter[str]()

    def take(unit: int) -> None:
        if unit not in chosen and all(taken[label] + 1 < total[label] for label in classes[unit]):
            chosen.add(unit)
            taken.update(classes[unit])

    for step in range(wanted):
        take(order[int((step + 0.5) * len(units) / wanted)])
    for unit in order:
        lacks = any(not taken[label] and total[label] >= _MIN_CLASS_SIZE for label in classes[unit])
        if not chosen or (lacks and len(chosen) < len(units) / 4):
            take(unit)
    held = {index for unit in chosen or {order[0]} for index in units[unit]}
    if rare := Counter(label for found in labels for label in found if not taken[label]):
        first = next(e.place for e, found in zip(examples, labels, strict=True) if rare.keys() & set(found))
        log.warning(
            f"{name} has classes too rare to hold out, so the dev score leaves them out: {checks.listing(rare)} "
            f"(first: {first.where}). Label more of them, or give --dev."
        )
    return [e for n, e in enumerate(examples) if n not in held], [e for n, e in enumerate(examples) if n in held]
