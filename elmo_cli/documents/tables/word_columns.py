"""In a file with a word in each row: which column holds the word, which the tag, and which mark sentences."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from elmo_cli.documents.cells import as_text, is_number, plain_name
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tables.columns import TAG_NAMES, TEXT_NAMES, WORD_NAMES
from elmo_cli.documents.tables.table import Sample
from elmo_cli.documents.tags import OUTSIDE, are_span_tags
from elmo_cli.errors import ElmoError, log

_NUMBERS = re.compile(r"\d+([-.:]\d+)*")
_FRACTION = re.compile(r"[.,]0*[1-9]")
_CAPITALS = re.compile(r"[^a-z\x80-\U0010ffff]+")  # as most tag sets are written
_ID_NAME = re.compile(r"(sentence|sent|s|doc|document|utterance|seq|sequence)(id|idx|index|no|num|number)?")


def are_sentences(cells: Sequence[str]) -> bool:
    """Whether most hold a space, as few words do."""
    return sum(" " in cell for cell in cells) > len(cells) / 2


def is_counter(cells: Sequence[str]) -> bool:
    """Whether it numbers the words, through the file or anew in each sentence."""
    if not (cells and all(cell.isdecimal() and len(cell) < 12 for cell in cells)):
        return False
    numbers = list(map(int, cells))
    steps = [b - a for a, b in pairwise(numbers) if b == a + 1 or b == numbers[0] <= 1]
    return len(steps) >= 0.9 * (len(numbers) - 1) and (0 not in steps or min(steps) < 0)


def has_id_name(sample: Sample, column: int) -> bool:
    return bool(sample.names and _ID_NAME.fullmatch(plain_name(sample.names[column])))


def has_runs(sample: Sample, column: int) -> bool:
    """Whether its values last for several rows, or stand only on the first of them."""
    return sum(1 for _ in groupby(sample.texts(column))) < 0.9 * len(sample.columns[column])


def is_id(sample: Sample, column: int, within: Sequence[int] = ()) -> bool:
    """Whether its values have digits, come in runs and never return, unless an id in `within` has changed."""
    is_named = sample.names and plain_name(sample.names[column]).endswith("id")
    if not (has_runs(sample, column) and (is_named or all(re.search(r"\d", cell) for cell in sample.texts(column)))):
        return False
    rows = zip(*(map(as_text, sample.columns[c]) for c in (column, *within)), strict=True)
    runs = [ids for ids, _ in groupby(ids for ids in rows if ids[0])]
    return len(runs) == len(set(runs))


def _content_columns(sample: Sample, needed: int) -> list[int]:
    """Those after the ids and numbers with which rows may begin. At least `needed` are left."""
    first = 0
    for column in range(min(sample.width - needed, 5)):
        cells = sample.texts(column)
        is_marker = all(map(_NUMBERS.fullmatch, cells)) or has_id_name(sample, column) or is_id(sample, column)
        follows_ids = column < 3 and all(has_runs(sample, earlier) for earlier in range(first, column))
        if (column == first and is_marker) or (follows_ids and is_counter(cells) and len(set(cells)) > 1):
            first = column + 1
    return list(range(first, sample.width))


def _two_readings(sample: Sample, problem: str, *readings: tuple[int, int]) -> ElmoError:
    def shown(word: int, tag: int) -> str:
        pairs = zip(sample.columns[word][:4], sample.columns[tag], strict=False)
        rows = ", ".join(f"{as_text(a)[:24]!r} is tagged {as_text(b)[:24]!r}" for a, b in pairs)
        return f"\n  with --text-column {word + 1} --label {tag + 1}: {rows}"

    return sample.place.error(f"{problem}. Add the flags of the right reading:{''.join(shown(*r) for r in readings)}")


def _word_column(sample: Sample, content: list[int], wants_tags: bool) -> int:
    """The first, unless the tags stand before the word."""
    first, last = content[0], content[-1]
    ahead, behind = set(sample.texts(first)), set(sample.texts(last))
    if first == last or are_span_tags(behind) or any("*" in cell for cell in behind if cell[0] == "("):
        return first
    if are_span_tags(ahead) or len(behind) >= max(3 * len(ahead), 10):
        return last
    is_tag_like = [all(map(_CAPITALS.fullmatch, cells)) for cells in (ahead, behind)]
    is_doubtful = len(behind) > 1.25 * len(ahead) or (is_tag_like[0] and len(behind) > len(ahead))
    if wants_tags and len(content) == 2 and is_doubtful and not is_tag_like[1] and not "".join(behind).isdecimal():
        raise _two_readings(
            sample, "it is not clear whether the word or the tag comes first", (first, last), (last, first)
        )
    return first


def _is_nested(inner: list[str], outer: list[str]) -> bool:
    """Whether one column of spans lies within another that has the same kinds."""
    kinds = [{tag[2:] for tag in tags if tag != OUTSIDE} for tags in (inner, outer)]
    covered = [b != OUTSIDE for a, b in zip(inner, outer, strict=False) if a != OUTSIDE]
    return bool(kinds[0] & kinds[1]) and sum(covered) >= 0.9 * len(covered)


def _could_be_tags(sample: Sample, column: int, word: int) -> bool:
    """Not if it is constant, like the words as lemmas are, or ids, counters, offsets or scores."""
    cells, distinct = sample.texts(column), set(sample.texts(column))
    if len(distinct) < 2 or is_counter(cells) or is_id(sample, column):
        return False
    if all(map(is_number, distinct)):
        return len(distinct) <= max(len(cells) / 2, 5) and not any(map(_FRACTION.search, distinct))
    pairs = zip(map(as_text, sample.columns[column]), map(as_text, sample.columns[word]), strict=True)
    return sum(len(a) > 1 and a.lower() == b.lower() for a, b in pairs) < 0.3 * len(sample.columns[word])


def _tag_column(sample: Sample, others: list[int], word: int) -> int:
    """By a common name; otherwise the last that could be tags, and is not nested in the one before."""
    if not others:
        raise sample.unclear("the tags", "--label")
    likely = [column for column in others if _could_be_tags(sample, column, word)] or others
    spans = {column for column in likely if are_span_tags(sample.texts(column))}
    added = [column for column in likely if sample.names and ":" in sample.names[column]]  # by CoNLL-U Plus
    named = added or [column for column in sample.named(*TAG_NAMES) if column != word]
    if len(named) > 1:
        raise _two_readings(sample, "several columns have tags", *((word, column) for column in named))
    chosen = (named or likely)[-1]
    if not named and spans and chosen not in spans:
        raise _two_readings(sample, "several columns have tags", (word, max(spans)), (word, chosen))
    while not named and chosen - 1 in spans and _is_nested(sample.texts(chosen), sample.texts(chosen - 1)):
        chosen -= 1
    rest = [sample.choice([]).title(column) for column in likely if column != chosen]
    if rest and chosen not in sample.named(["upos"]):  # CoNLL-U always has others
        log.warning(f"{sample.place.file} has other columns that could be tags: {', '.join(rest)}. --label picks one.")
    return chosen


def choose_word_columns(sample: Sample, layout: Layout, training: Columns | None, with_tags: bool) -> Columns:
    """By the flags; as in the `training` file; by common names; and last by what is in them."""
    word, tag = sample.stated_texts(layout), sample.stated_label(layout) if with_tags else []
    if training:
        word = word or sample.named_as(training, training.text)
        tag = tag or sample.named_as(training, [training.label])
    word = word or [column for column in sample.named(WORD_NAMES) if column not in tag]
    content = [column for column in _content_columns(sample, 2 if with_tags else 1) if column not in tag]
    word = word or [column for column in sample.named(TEXT_NAMES) if column in content]
    if training and training.label is not None and training.width == sample.width:
        is_alike = training.text[0] in content and not are_span_tags(sample.texts(training.text[0]))
        if is_alike and word in ([], training.text) and not (training.names or sample.names):
            word, tag = training.text, tag or [training.label]
    if not word and not content:
        raise sample.unclear("the words", "--text-column")
    word = word or [_word_column(sample, content, with_tags and not tag)]
    if not with_tags:
        return sample.choice(word[:1])
    if tag == word:
        raise sample.unclear("the tags", "--label")
    tag = tag or [_tag_column(sample, [column for column in content if column != word[0]], word[0])]
    return sample.choice(word[:1], tag[0])
