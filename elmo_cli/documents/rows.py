"""From a table to documents: one for each row or, where each row holds a word, one for each sentence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, tee
from typing import Any

from elmo_cli.documents import records
from elmo_cli.documents.annotations.answers import ANSWERS
from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.clusters import CLUSTERS
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.annotations.label import LABEL
from elmo_cli.documents.annotations.labels import LABELS
from elmo_cli.documents.annotations.ranges import RANGES
from elmo_cli.documents.annotations.tags import TAGS
from elmo_cli.documents.annotations.value import VALUE
from elmo_cli.documents.columns import TAG_NAMES, TEXT_NAMES, WORD_NAMES, WORDS_NAMES, choose_columns, is_prose
from elmo_cli.documents.document import PREDICTED, Answer, Document, Place, Record, Tally, Value, from_words
from elmo_cli.documents.formats.memory import paired
from elmo_cli.documents.marks import has_mark, mark_of
from elmo_cli.documents.records import structured
from elmo_cli.documents.source import Columns, Source, Wanted
from elmo_cli.documents.table import Sample, Table, as_label, as_text, is_missing, is_words, key_in, trimmed, value_in
from elmo_cli.documents.tags import are_span_tags
from elmo_cli.documents.targets import Reader, choose_targets, one_hot_columns
from elmo_cli.documents.word_columns import are_sentences, has_id_name, has_runs, is_id
from elmo_cli.documents.word_rows import Block, read_word_rows

_SENTENCE_ID_NAMES = ("sentence", "sentenceid", "sentenceidx", "sentenceno", "sentencenumber", "sent", "sentid")
_MUTATION = r"(p\.)?([A-Z]|[A-Z][a-z]{2})\d{1,5}([A-Z*=-]|[A-Z][a-z]{2}|del|dup)"  # as in I24P or p.Ile24Pro
_MUTATIONS = re.compile(rf"(p\.\[)?{_MUTATION}([:;,/+_| ]+{_MUTATION})*\]?")


def _lists(sample: Sample) -> list[int]:
    """The columns whose cells are lists."""
    firsts = ([structured(cell) for cell in column[:20] if cell not in (None, "")] for column in sample.columns)
    return [index for index, cells in enumerate(firsts) if cells and all(isinstance(cell, list) for cell in cells)]


def _has_a_tag_a_character(sample: Sample) -> bool:
    """Whether two columns have long strings of the same lengths, as a protein and its structure do."""
    lengths = [tuple(len(cell) if isinstance(cell, str) else 0 for cell in column) for column in sample.columns]
    long = [column for column in lengths if sum(column) > 10 * len(column)]
    return len(set(long)) < len(long)


def has_a_word_a_row(sample: Sample, wanted: Wanted) -> bool:
    if _lists(sample) or _has_a_tag_a_character(sample):
        return False
    ids = {column for column in range(sample.width) if is_id(sample, column)}
    others = [column for column in range(sample.width) if column not in ids and not has_id_name(sample, column)]
    if named := sample.named(WORD_NAMES):
        return named != sample.named(WORDS_NAMES) or not are_sentences(sample.texts(named[0]))
    if wanted.labelled:  # a column of sentences may stand beside the words, but then it repeats
        return not any(are_sentences(sample.texts(c)) and not has_runs(sample, c) for c in range(sample.width))
    if sample.named(TEXT_NAMES) and not any(has_id_name(sample, c) and sample.texts(c) for c in ids):
        return False
    return bool(ids) and not any(are_sentences(sample.texts(c)) or is_prose(sample, c) for c in others)


def _blocks(table: Table) -> Iterator[Block]:
    """A sentence ends where a column that is named for sentences changes, or else at an empty row."""
    named = [column for column in table.sample.named(_SENTENCE_ID_NAMES) if len({*table.sample.texts(column)}) > 1]
    block, sentence = Block([], []), ""
    for place, record in table.rows:
        cells = [as_text(record.get(key)).strip() for key in table.keys]
        if block.rows and (cells[named[0]] not in ("", sentence) if named else not any(cells)):
            yield block
            block = Block([], [])
        if any(cells):
            sentence = (cells[named[0]] or sentence) if named else ""
            block.lines.append(int(place.where.rpartition(" ")[2]))
            block.rows.append(cells)
    if block.rows:
        yield block


def _read_words(source: Source, table: Table, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    """Each sentence to predict on keeps its rows as they are written, with any empty ones above and among them."""
    if wanted.labelled or not wanted.annotation or not table.sample.names:
        return read_word_rows(source, table.sample.names, _blocks(table), wanted)
    rows, copies = tee(table.rows)
    sentences, chosen = read_word_rows(source, table.sample.names, _blocks(table._replace(rows=rows)), wanted)

    def with_rows(sentence: Document) -> Document:
        records, missing = list[Record](), len(sentence.words)
        while missing:
            records += filter(None, [record := next(copies)[1]])
            missing -= any(as_text(record.get(key)).strip() for key in table.keys)
        return replace(sentence, rows=records)

    return map(with_rows, sentences), chosen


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


def _word_list_columns(source: Source, sample: Sample, wanted: Wanted) -> Columns:
    """For tasks about words, where a row has a whole sentence. Without labels, it may be raw text."""
    layout, usual, lists, parallel = source.layout, wanted.usual, _lists(sample), _parallel_columns(sample)
    words = [sample.stated(name, "--text-column") for name in layout.text]
    tags = [sample.stated(layout.label, "--label")] if layout.label and wanted.annotation == TAGS else []
    if wanted.annotation == CLUSTERS:
        words = words or sample.named(["sentences"])
    if sample.names and PREDICTED in sample.names:  # a prediction has its words beside the text that they were cut from
        words = words or sample.named(["words"])
    if usual:
        words, tags = words or sample.named_as(usual, usual.text), tags or sample.named_as(usual, [usual.label])
    words = words or sample.named(WORDS_NAMES)
    if not wanted.labelled:
        words = words or ([] if sample.named(TEXT_NAMES) else parallel[:1])
        return sample.choice(words) if words else choose_columns(sample, layout, Wanted(wanted.annotation))
    words = words or [c for c in sample.named([*TEXT_NAMES, *WORD_NAMES]) if c in lists] or sample.named(TEXT_NAMES)
    words = words or [column for column in parallel or ([0, 1] if sample.width == 2 else []) if column not in tags]
    if not words:
        raise sample.unclear("the words, as a list", "--text-column")
    if wanted.annotation != TAGS:
        return sample.choice(words[:1])
    others = [column for column in lists or parallel or range(sample.width) if column != words[0]]
    named = ([column for column in sample.named(names) if column in others] for names in (["tags"], *TAG_NAMES))
    if len(tags := tags or next(filter(None, named), others)) != 1:
        raise sample.unclear("the tags", "--label")
    return sample.choice(words[:1], tags[0])


def _text(place: Place, cell: Value) -> Document:
    if isinstance(cell, dict) or (isinstance(cell, list) and any(isinstance(item, dict) for item in cell)):
        raise place.error(f"{as_text(cell)[:40]} is not text. Write each example as an object, or give --text-column.")
    return from_words(cell) if is_words(cell) else Document(as_text(cell))


def _words(place: Place, record: Record, keys: list[str], by_character: bool, wanted: Wanted) -> Document:
    """From a list of words or of sentences, or from a string whose words or characters are tagged."""
    cell, text = structured(record.get(keys[0])), value_in(record, "text")
    if is_words(cell):
        return from_words(cell, text)
    if isinstance(cell, list) and all(map(is_words, cell)):
        return replace(from_words(chain.from_iterable(cell), text), sentences=tuple(filter(None, map(len, cell))))
    if isinstance(cell, str) and wanted.labelled and wanted.annotation == TAGS:
        return from_words(cell if by_character else cell.split(), cell)
    if wanted.labelled or isinstance(record.get(keys[0]), list | dict):  # a text may look like a list, as [1] does
        raise place.error(
            f'a list of strings is needed under "{keys[0]}". Mend it, or name another with --text-column.'
        )
    return Document(as_text(text) if cell is None else " ".join(as_text(record.get(key)) for key in keys))


def _documents(
    table: Table, chosen: Columns, wanted: Wanted, targets: Sequence[str] = (), read: Reader | None = None
) -> Iterator[Document]:
    keys, label_key = [table.keys[c] for c in chosen.text], "" if chosen.label is None else table.keys[chosen.label]
    by_character = _has_a_tag_a_character(table.sample) and " " not in "".join(table.sample.texts(chosen.text[0]))
    has_classes = wanted.annotation == LABEL and wanted.labelled
    is_trimmed = wanted.annotation in records.OF_WHOLE_TEXTS or len(keys) > wanted.texts  # else offsets count spaces
    names = _names_for(table, chosen, wanted)
    with Tally() as tally:
        for place, record in table.rows:
            if not record or (wanted.labelled and all(trimmed(cell) in (None, "") for cell in record.values())):
                continue
            cells, used = [record.get(key) for key in keys], {*keys, label_key, *targets}
            cells = list(map(trimmed, cells)) if is_trimmed else cells
            if wanted.needs_words:
                document = _words(place, record, keys, by_character, wanted)
                used |= {key for key in [key_in(record, "text")] if record.get(key) == document.text}
            elif wanted.texts == 2:
                document = paired(_text(place, cells[0]), _text(place, cells[1]), wanted)
            else:
                document = _text(place, cells[0] if len(cells) == 1 else " ".join(map(as_text, cells)))
            document = Document(
                document.text,
                document.words,
                document.sentences,
                document.second,
                label=_label(place, record.get(label_key)) if has_classes else None,
                fields={key: value for key, value in record.items() if key not in used},
                rows=() if wanted.labelled else [{names.get(key, key): cell for key, cell in record.items()}],
                place=place,
            )
            yield read(document, record, tally) if read else _annotated(document, record, label_key, wanted)


def _names_for(table: Table, chosen: Columns, wanted: Wanted) -> dict[str, str]:
    """In a table without a header, the texts' columns take the names that a prediction has for them."""
    names = ["question", "context"] if wanted.annotation == ANSWERS else ["text_a", "text_b"]
    names = names if wanted.texts == 2 else ["text"]
    if chosen.names or len(names) != len(chosen.text):
        return {}
    return {table.keys[column]: name for column, name in zip(chosen.text, names, strict=True)}


def _label(place: Place, cell: Value) -> str | None:
    if isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1):
        raise place.error(
            f"the label is {as_text(cell)[:40]!r}, and an example can have one. Keep one, or give --task multilabel."
        )
    return as_label(cell) or None


def _annotated(document: Document, record: Record, key: str, wanted: Wanted) -> Document:
    if wanted.annotation == FRAMES:  # even to predict on: given predicates are kept
        return replace(document, frames=records.read_frames(document, record) if document.words else None)
    if not wanted.labelled or wanted.annotation in (LABEL, None):
        return document
    if wanted.annotation == TAGS:
        document = replace(document, tags=records.read_tags(document, record, key))
    elif wanted.annotation == CLUSTERS:
        document = replace(document, clusters=records.read_clusters(document, record))
    else:
        group = as_text(value_in(record, "title")) or document.text
        document = replace(document, answers=records.read_answers(document.place, record), group=group)
    return _corrected(document, record, wanted.annotation) if key in ("", "tags") else document


def _corrected(document: Document, record: Record, annotation: Annotation[Any]) -> Document:
    """Where a prediction's two forms differ, its mark tells which of them a person changed."""
    keys = records.stale_copy(document, record)
    if not keys or (has_mark(document) and document.fields[PREDICTED] != mark_of(document, annotation)):
        return document
    if annotation == ANSWERS and has_mark(document):
        return replace(document, answers=[Answer(text)] if (text := as_text(record["answer"]).strip()) else [])
    raise document.place.error(
        f'"{keys[0]}" and "{keys[1]}" disagree, and only "{keys[1]}" is read. Make the correction there, or delete '
        f'"{keys[0]}".'
    )


def _check_texts(sample: Sample, chosen: Columns) -> None:
    cells = sample.texts(chosen.text[0])
    if len(changes := list(filter(_MUTATIONS.fullmatch, cells))) > max(0.8 * len(cells), 2):
        raise sample.place.error(
            f"column {chosen.title(chosen.text[0])} lists mutations, such as {changes[0][:40]}, and a model reads "
            "sequences. Add a column with each variant's whole sequence, and name it with --text-column."
        )


def _check_first_label(source: Source, sample: Sample, chosen: Columns) -> None:
    """A second header has the only label that does not recur, and reads like a name or a question."""
    if source.format != "csv" or source.layout.header or chosen.label is None or not chosen.names:
        return
    first, *others = (re.split(r"\s*[,;|#]\s*", as_text(cell)) for cell in sample.columns[chosen.label])
    counts, text = Counter(chain.from_iterable(others)), as_text(sample.columns[chosen.text[0]][0])
    is_alone = len(others) >= 8 and min(counts.values()) >= 3 and all(first) and counts.keys().isdisjoint(first)
    is_heading = len(text.split()) <= 3 or text[-1] in "?:)" or len(first[0]) > 2 * max(map(len, counts), default=0)
    if is_alone and is_heading and not is_missing(first[0]):
        raise sample.place.error(
            f"this row could be a second header, or the only example of {first[0][:40]!r}. Delete it, or add --header "
            "to read it as an example."
        )


def read_rows(source: Source, table: Table, wanted: Wanted) -> tuple[Iterator[Document], Columns]:
    sample, targets, read = table.sample, list[str](), None
    if wanted.annotation in (TAGS, None) and has_a_word_a_row(sample, wanted):
        return _read_words(source, table, wanted)
    is_one_hot = wanted.labelled and wanted.annotation == LABEL and one_hot_columns(source, sample, wanted)
    if is_one_hot or (wanted.labelled and wanted.annotation in (RANGES, LABELS, VALUE)):
        chosen, wanted, targets, read = choose_targets(source, sample, table.keys, wanted)
    elif wanted.needs_words:
        chosen = _word_list_columns(source, sample, wanted)
    else:
        is_named = sample.named(["question"]) and sample.named(["context", "passage"])
        if wanted.annotation == ANSWERS and not (is_named or source.layout.text or wanted.usual or not sample.names):
            raise sample.unclear('the "question" or the "context"', "--text-column, twice")
        chosen = choose_columns(
            sample, source.layout, wanted._replace(labelled=wanted.labelled and wanted.annotation == LABEL)
        )
    if wanted.annotation in records.OF_WHOLE_TEXTS:
        _check_texts(sample, chosen)
    if wanted.annotation in (LABEL, LABELS):
        _check_first_label(source, sample, chosen)
    return _documents(table, chosen, wanted, targets, read), chosen
