"""Labelled files to the examples that a task is fitted and scored on."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks.example import Example, Reading
from elmo_cli.tasks.kind import Kind, Schema
from elmo_cli.text.columns import Columns
from elmo_cli.text.source import Layout, open_source

_HELD_SHARE, _MOST_HELD = 0.1, 2000


class Labelled(NamedTuple):
    examples: list[Example]
    columns: Columns | None


def read_labelled(
    kind: Kind, path: Path, layout: Layout, encoding: str | None, reading: Reading, schema: Schema | None = None
) -> Labelled:
    """Given the `schema` of a task, this is a file to score it on; otherwise, one to fit it to."""
    source = open_source(path, layout, encoding)
    found, columns = kind.read(source, reading)
    examples = list(found)
    if columns and columns != reading.usual:
        log.warning(f"Reading {source}, with {columns}.")
    unlabelled = [e.place for e in examples if e.gold is None for _ in range(e.count)]
    if examples and all(example.gold is None for example in examples):
        raise source.error(unlabelled[0], "this example has no label or answer, and nor has any other. Check the file.")
    source.tally(unlabelled, "examples with no label, left out")
    examples = [example for example in examples if example.gold is not None]
    fate = "scored as wrong" if schema else "left out"
    source.tally([example.place for example in examples if example.is_blank], f"examples with no text, {fate}")
    if not examples:
        raise source.no_examples()
    if all(example.is_blank for example in examples):
        raise source.error(examples[0].place, "this example has no text, and nor has any other. Check the columns.")
    if schema is None:
        return Labelled([example for example in examples if not example.is_blank], columns)
    known = set(schema.get("labels", ()))
    new = [
        (example.place, label) for example in examples for label in kind.labels(example, schema) if label not in known
    ]
    names = ", ".join(repr(label[:30]) for label, _ in Counter(label for _, label in new).most_common(5))
    source.tally([place for place, _ in new], f"labels that training never saw ({names}), scored as wrong")
    return Labelled(examples, columns)


def hold_out(examples: Sequence[Example], name: str) -> tuple[list[Example], list[Example]]:
    """A tenth, the same for every seed: whole documents where there are enough, and some of every class."""
    if len(examples) < 2:
        raise ElmoError(f"{name} has one example, and some must be held out to stop on. Give more, or add --dev.")
    sizes = Counter(example.group for example in examples if example.group)
    grouped = len(sizes) >= 20 and max(sizes.values()) <= len(examples) / 3
    groups: dict[object, list[int]] = {}
    for number, example in enumerate(examples):
        groups.setdefault((grouped and example.group) or tuple(example.texts), []).append(number)
    parts = list(groups.values()) if len(groups) > 1 else [[number] for number in range(len(examples))]
    shuffled = [parts[index] for index in np.random.default_rng(0).permutation(len(parts))]
    shuffled.sort(key=lambda part: gold if isinstance(gold := examples[part[0]].gold, str) else "")
    wanted = max(round(len(parts) * min(_HELD_SHARE, _MOST_HELD / len(examples))), 1)
    held = {n for place in (np.arange(wanted) + 0.5) * len(parts) / wanted for n in shuffled[int(place)]}
    return [e for n, e in enumerate(examples) if n not in held], [e for n, e in enumerate(examples) if n in held]
