"""Which of a table's columns hold the text, and which the label."""

import re
from collections.abc import Collection
from statistics import fmean

from elmo_cli.documents.cells import plain_name
from elmo_cli.documents.numerals import readings
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tables.table import Sample
from elmo_cli.documents.tags import are_span_tags

TEXT_NAMES = ("text", "sentence", "content", "document", "review", "tweet", "message", "comment", "body", "sequence")
PAIR_NAMES = (
    *((f"{stem}{a}", f"{stem}{b}") for stem in ("text", "sentence", "question") for a, b in ("12", "ab")),
    ("premise", "hypothesis"),
    ("question", "context"),
    ("question", "passage"),
)
PROSE_NAMES = (*TEXT_NAMES, *(name for pair in PAIR_NAMES for name in pair))
WORDS_NAMES = ("words", "tokens")
WORD_NAMES = ("word", "token", "form", *WORDS_NAMES)
TAG_NAMES = (("upos",), ("tags",), ("tag", "label", "labels"), ("nertags", "nertag", "ner"), ("postags", "pos"))
_LABEL_NAMES = ("label", "goldlabel", "class", "category", "target", "sentiment", "topic", "intent")
KNOWN_NAMES = {*PROSE_NAMES, *_LABEL_NAMES, "id"}
NAMES_OF_WORDS = {*WORD_NAMES, *(name for names in TAG_NAMES for name in names), "sentences", "frames", "clusters"}

_MUTATION = r"(p\.)?([A-Z]|[A-Z][a-z]{2})\d{1,5}([A-Z*=-]|[A-Z][a-z]{2}|del|dup)"  # as in I24P or p.Ile24Pro
_MUTATIONS = re.compile(rf"(p\.\[)?{_MUTATION}([:;,/+_| ]+{_MUTATION})*\]?")
_YEAR = re.compile(r"\b(19|20)\d\d\b")
_CODE = re.compile(r"(?=.*\d)[!-~]+")  # such as 17 or doc17.txt


def is_prose(sample: Sample, column: int) -> bool:
    cells = sample.texts(column)
    if not all(isinstance(cell, str | None) for cell in sample.columns[column]) or all(map(readings, cells)):
        return False
    if all(len(cell) < 35 and _YEAR.search(cell) for cell in cells):  # dates
        return False
    if are_span_tags(word for cell in cells[:20] for word in cell.split()):
        return False
    spaced = sum(len(cell.split()) for cell in cells) >= 3 * len(cells)
    return spaced or sum(len(cell.encode()) for cell in cells if cell[:8].isalpha()) >= 15 * len(cells)


def is_index(sample: Sample, column: int) -> bool:
    """A column called id, or one that numbers the rows."""
    cells = sample.texts(column)
    if sample.names and plain_name(sample.names[column]) == "id":
        return True
    is_numbered = len(cells) > 2 and all(cell.isdecimal() and len(cell) < 20 for cell in cells)
    return is_numbered and list(map(int, cells)) == sorted(set(map(int, cells))) and sample.width > 2


def _could_be_labels(sample: Sample, column: int) -> bool:
    """Classes recur. Ids and dates do not."""
    cells = sample.texts(column)
    return len(cells) < 6 or len(set(cells)) < 0.9 * len(cells)


def _with_few_values(sample: Sample) -> set[int]:
    """The columns that repeat a few words or phrases, as classes and a survey's questions do, beside varied prose."""
    values = {column: set(sample.texts(column)) for column in range(sample.width)}
    most = max((len(found) for column, found in values.items() if is_prose(sample, column)), default=0)
    few = (c for c, found in values.items() if len(found) <= min(len(sample.texts(c)) / 4, most / 4, 50))
    return {column for column in few if all(len(value) <= 100 for value in values[column])}


def _likely_labels(sample: Sample, others: list[int], only_one: bool) -> list[int]:
    """Columns of a few short values; or, if `only_one` column is not text, that with the fewest."""
    variety = {column: (len(set(cells := sample.texts(column))), sum(map(len, cells))) for column in others}
    if only_one:
        fewest = min(others, key=variety.__getitem__)
        return [fewest] if _could_be_labels(sample, fewest) else []
    recurring = (column for column in others if 1 < variety[column][0] <= len(sample.columns[0]) / 2)
    phrases = _with_few_values(sample).difference(sample.named(PROSE_NAMES))
    return [column for column in recurring if column in phrases or not is_prose(sample, column)]


def has_classes(sample: Sample, passed_over: Collection[int]) -> bool:
    """Whether a column has a label's usual name, or one that is not `passed_over` has a few short values."""
    others = [column for column in range(sample.width) if column not in passed_over and not is_index(sample, column)]
    short = [column for column in _likely_labels(sample, others, False) if not is_prose(sample, column)]
    return bool(sample.named(_LABEL_NAMES) or short)


def _is_sparse(sample: Sample, column: int) -> bool:
    return len(sample.texts(column)) < len(sample.columns[column]) / 2


def named_prose(sample: Sample, names: Collection[str]) -> list[int]:
    """Beside a column of prose, a name is not enough: `document` may hold ids, and `comment` be mostly empty.

    Likewise `content` may hold Video or Photo, and `question` the few that a survey asked.
    """
    asked, few = [] if has_pair_names(sample) else sample.named(["question"]), _with_few_values(sample)
    named = [c for c in sample.named(names) if c not in few or (is_prose(sample, c) and c not in asked)]
    misnamed = [c for c in named if _is_sparse(sample, c) or all(map(_CODE.fullmatch, sample.texts(c)))]
    if misnamed and any(is_prose(sample, c) and not _is_sparse(sample, c) for c in range(sample.width)):
        return [column for column in named if column not in misnamed]
    return named


def text_columns(sample: Sample) -> list[int]:
    """All that hold text, by their names or else by what is in them. `train` and `fit` both go by this."""
    return (
        [column for column in named_prose(sample, PROSE_NAMES) if sample.texts(column)]
        or sample.named([*WORDS_NAMES, "sentences"])
        or [column for column in range(sample.width) if is_prose(sample, column) and not _is_sparse(sample, column)]
    )


def has_pair_names(sample: Sample) -> bool:
    return bool(_named_texts(sample, 2))


def _named_texts(sample: Sample, count: int) -> list[int]:
    if count == 1:
        found = sample.named(["text"]) or named_prose(sample, TEXT_NAMES) or sample.named(WORDS_NAMES)
        return found if len(found) == 1 else []
    pairs = ([*sample.named([first]), *sample.named([second])] for first, second in PAIR_NAMES)
    return next((pair for pair in pairs if len(pair) == 2), [])


def _is_laid_out_as(sample: Sample, training: Columns) -> bool:
    """Whether positions carry over: not where a text would be numbers or labels, while prose is passed over."""
    if training.width != sample.width or (training.names and sample.names):
        return False
    prose = {column for column in range(sample.width) if is_prose(sample, column)}
    return prose <= {*training.text} or prose >= {*training.text}


def _may_be_remarks(sample: Sample, column: int) -> bool:
    """Whether it is called comment and has gaps, beside longer prose that has no text's name and goes on varying."""
    if column not in sample.named(["comment"]) or not (cells := sample.texts(column)):
        return False
    unnamed = {*range(sample.width)}.difference(sample.named(PROSE_NAMES))
    rivals = (sample.texts(other) for other in unnamed if is_prose(sample, other))
    return any(
        len(cells) < 0.9 * len(set(rival)) and fmean(map(len, cells)) < fmean(map(len, rival)) for rival in rivals
    )


def choose_columns(
    sample: Sample,
    layout: Layout,
    training: Columns | None = None,
    count: int = 1,
    with_label: bool = False,
    may_join: bool = False,
) -> Columns:
    """By the flags; by the `training` file's names; by common names; by its positions; and last by what is in them.

    `count` is the number of texts. The flags can join several columns into one, and with `may_join` so can a guess.
    """
    text, label = sample.stated_texts(layout), sample.stated_label(layout)
    if training:
        text = text or sample.named_as(training, training.text)
        label = label or sample.named_as(training, [training.label])
    text = text or [column for column in _named_texts(sample, count) if column not in label]
    named = sample.named(["label"]) or [c for c in sample.named(_LABEL_NAMES) if _could_be_labels(sample, c)]
    label = label or [column for column in named if column not in text]
    if training and _is_laid_out_as(sample, training):
        text, label = text or training.text, label or ([] if training.label is None else [training.label])
    filled = [column for column in range(sample.width) if sample.texts(column) and not is_index(sample, column)]
    if with_label and not label and len(filled) > max(len(text), count):
        others = [column for column in filled if column not in text]
        label = _likely_labels(sample, others, len(filled) == max(len(text), count) + 1)
    if with_label and (len(label) != 1 or label[0] in text):
        raise sample.unclear("the label", "--label")
    if not text:
        text = [column for column in filled if column not in label]
        if len(text) != count:
            text = text_columns(sample.without({*range(sample.width)} - {*text}))
        is_single = (training and len(training.text) == 1) or has_pair_names(sample)
        if len(text) != count and (is_single or not may_join):
            text = []
    if count > 1 and len(text) != count:
        raise sample.unclear("each text", "--text-column, twice")
    if not text or (not (layout.text or training) and any(_may_be_remarks(sample, column) for column in text)):
        raise sample.unclear("the text", "--text-column; repeat it for several")
    return sample.choice(text, label[0] if with_label else None)


def refuse_mutations(sample: Sample, chosen: Columns) -> None:
    cells = sample.texts(chosen.text[0])
    if len(changes := list(filter(_MUTATIONS.fullmatch, cells))) > max(0.8 * len(cells), 2):
        raise sample.place.error(
            f"column {chosen.title(chosen.text[0])} lists mutations, such as {changes[0][:40]}, and a model reads "
            "sequences. Add a column with each variant's whole sequence, and name it with --text-column."
        )
