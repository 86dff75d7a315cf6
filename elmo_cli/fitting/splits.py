"""Dividing examples into those to train on and those to score on, so that no text stands on both sides."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from elmo_cli.documents.reading.visible import wording
from elmo_cli.errors import ElmoError, log
from elmo_cli.tasks import checks
from elmo_cli.tasks.example import Example, Examples

_DEV_FRACTION, _MAX_DEV_EXAMPLES = 0.1, 2000
_MIN_CLASS_SIZE = 4  # a class of this size gets a dev example, however rare it is


def _wording(example: Example[object]) -> str:
    return wording("".join(word for text in example.texts for word in text.words))


def without_copies(examples: Examples, of: Examples) -> Examples:
    taken = set(map(_wording, of))
    return [example for example in examples if _wording(example) not in taken]


class Copies:
    """What counts as a copy of a text."""

    are_merged = True  # when the labelled files are read

    def key(self, article: Examples, group: str) -> Hashable:
        """The same for the copies of an article, or of an example that stands alone and has no `group`."""
        return "".join(map(_wording, article))

    def without(self, examples: Examples, of: Examples) -> Examples:
        return without_copies(examples, of)


BY_WORDING = Copies()


def _units(examples: Examples, copies: Copies) -> list[list[int]]:
    """Examples that are held out together: whole articles where there are enough, and copies of them or of a text."""
    sizes = Counter(example.documents[0].group for example in examples if example.documents[0].group)
    is_grouped = len(sizes) >= 20 and max(sizes.values()) <= len(examples) / 3
    articles: dict[object, list[int]] = {}
    for index, example in enumerate(examples):
        articles.setdefault((is_grouped and example.documents[0].group) or index, []).append(index)
    units: dict[object, list[int]] = {}
    for article in articles.values():
        group = examples[article[0]].documents[0].group if is_grouped else ""
        units.setdefault(copies.key([examples[index] for index in article], group), []).extend(article)
    return list(units.values()) if len(units) > 1 else [[index] for index in range(len(examples))]


def folds_of(
    examples: Examples, labels: Sequence[Sequence[str]], count: int, name: str, copies: Copies = BY_WORDING
) -> list[Examples]:
    """Stratified, in the units of `hold_out`, and the same for every seed. A fold's fit leaves out its copies."""
    units, total = _units(examples, copies), Counter(label for found in labels for label in set(found))
    if count > len(units) or len(examples) - math.ceil(len(examples) / count) < 2:
        what = "examples" if len(units) == len(examples) else "documents or distinct texts"
        raise ElmoError(
            f"--folds {count} is too many for the {len(units):,} {what} of {name}. Give fewer folds, or more examples."
        )
    units = [units[index] for index in np.random.default_rng(0).permutation(len(units))]
    units.sort(
        key=lambda unit: min(sorted(label for n in unit for label in labels[n]), key=total.__getitem__, default="")
    )
    return [[examples[n] for n in sorted(n for unit in units[fold::count] for n in unit)] for fold in range(count)]


def hold_out(
    examples: Examples, labels: Sequence[Sequence[str]], name: str, copies: Copies = BY_WORDING
) -> tuple[Examples, Examples]:
    """Split into training and dev examples: a stratified tenth, whatever the seed. `labels` has each example's.

    A class's last example always stays in training.
    """
    if len(examples) < 2:
        raise ElmoError(f"{name} has one example, and some must be held out to stop on. Give more, or add --dev.")
    units = _units(examples, copies)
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
    train, dev = ([e for n, e in enumerate(examples) if (n in held) == side] for side in (False, True))
    return train, copies.without(dev, train) or dev  # two articles may share a sentence
