"""For tasks about words: whether a row holds a word or a sentence, and which columns list its words and tags."""

from collections.abc import Collection

from elmo_cli.documents.cells import as_text, structured
from elmo_cli.documents.document import PREDICTED
from elmo_cli.documents.source import Columns, Layout
from elmo_cli.documents.tables.columns import TAG_NAMES, TEXT_NAMES, WORD_NAMES, WORDS_NAMES, choose_columns, is_prose
from elmo_cli.documents.tables.table import Sample
from elmo_cli.documents.tables.targets import stated_or_trained
from elmo_cli.documents.tables.word_columns import are_sentences, has_id_name, has_runs, is_id
from elmo_cli.documents.tags import are_span_tags


def _lists(sample: Sample) -> list[int]:
    """The columns whose cells are lists."""
    firsts = ([structured(cell) for cell in column[:20] if cell not in (None, "")] for column in sample.columns)
    return [index for index, cells in enumerate(firsts) if cells and all(isinstance(cell, list) for cell in cells)]


def has_a_tag_a_character(sample: Sample) -> bool:
    """Whether two columns have long strings of the same lengths, as a protein and its structure do."""
    lengths = [tuple(len(cell) if isinstance(cell, str) else 0 for cell in column) for column in sample.columns]
    long = [column for column in lengths if sum(column) > 10 * len(column)]
    return len(set(long)) < len(long)


def has_a_word_a_row(sample: Sample, labelled: bool) -> bool:
    if _lists(sample) or has_a_tag_a_character(sample):
        return False
    ids = {column for column in range(sample.width) if is_id(sample, column)}
    others = [column for column in range(sample.width) if column not in ids and not has_id_name(sample, column)]
    if named := sample.named(WORD_NAMES):
        return named != sample.named(WORDS_NAMES) or not are_sentences(sample.texts(named[0]))
    if labelled:  # a column of sentences may stand beside the words, but then it repeats
        return not any(are_sentences(sample.texts(c)) and not has_runs(sample, c) for c in range(sample.width))
    if sample.named(TEXT_NAMES) and not any(has_id_name(sample, c) and sample.texts(c) for c in ids):
        return False
    return bool(ids) and not any(are_sentences(sample.texts(c)) or is_prose(sample, c) for c in others)


def _parallel_columns(sample: Sample) -> list[int]:
    """Those with as many items as each other in each row, as words and their tags have. The most varied is first."""
    by_lengths: dict[tuple[int, ...], dict[int, int]] = {}
    for column, cells in enumerate(sample.columns):
        rows = [cell if isinstance(cell, list) else as_text(cell).split() for cell in map(structured, cells[:100])]
        items = {as_text(item) for row in rows for item in row}
        if any(row[1:] for row in rows):
            by_lengths.setdefault(tuple(map(len, rows)), {})[column] = 0 if are_span_tags(items) else len(items)
    variety = max(by_lengths.values(), key=len, default={})
    return sorted(variety, key=lambda column: -variety[column]) if len(variety) > 1 else []


def choose_word_list(
    sample: Sample, layout: Layout, training: Columns | None, labelled: bool, names: Collection[str] = ()
) -> Columns:
    """`names` win over the usual ones. Without labels, the column may hold raw text."""
    words = sample.stated_texts(layout) or sample.named(names)
    if sample.names and PREDICTED in sample.names:  # a prediction has its words beside the text that they were cut from
        words = words or sample.named(["words"])
    if training:
        words = words or sample.named_as(training, training.text)
    words = words or sample.named(WORDS_NAMES)
    if not labelled:
        words = words or ([] if sample.named(TEXT_NAMES) else _parallel_columns(sample)[:1])
        return sample.choice(words) if words else choose_columns(sample, layout)
    lists = _lists(sample)
    words = words or [c for c in sample.named([*TEXT_NAMES, *WORD_NAMES]) if c in lists] or sample.named(TEXT_NAMES)
    if not words:
        likely = _parallel_columns(sample) or ([0, 1] if sample.width == 2 else [])
        words = [column for column in likely if column not in stated_or_trained(sample, layout, training)]
    if not words:
        raise sample.unclear("the words, as a list", "--text-column")
    return sample.choice(words[:1])


def choose_tag_list(sample: Sample, layout: Layout, training: Columns | None, words: int) -> int:
    others = [c for c in _lists(sample) or _parallel_columns(sample) or range(sample.width) if c != words]
    named = ([column for column in sample.named(names) if column in others] for names in (["tags"], *TAG_NAMES))
    tags = stated_or_trained(sample, layout, training) or next(filter(None, named), others)
    if len(tags) != 1:
        raise sample.unclear("the tags", "--label")
    return tags[0]
