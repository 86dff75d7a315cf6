"""Reading the file of `--dictionary`: a term in each row, and perhaps its label."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from elmo_cli.documents.annotations.ranges import ranges_of
from elmo_cli.documents.cells import as_label, is_number, plain_name
from elmo_cli.documents.document import Tally
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats import delimited
from elmo_cli.documents.source import Layout, Source
from elmo_cli.documents.tables.header import Cells
from elmo_cli.errors import ElmoError, counted, log
from elmo_cli.tasks import checks
from elmo_cli.tasks.dictionary import LONGEST_TERM, Dictionary, Keys, hashes_of, keys_of
from elmo_cli.tasks.example import Examples

_MOST_TERMS, _MOST_LABELS = 10_000_000, 100
_HEAD_ROWS, _TITLE_ROWS = 2000, 10  # that the columns are chosen from; that may stand above a header
_TERM_NAMES = ("term", "terms", "word", "words", "phrase", "pattern", "mention", "text", "name", "names", "entity")
_LABEL_NAMES = ("label", "labels", "tag", "type", "entitytype", "class", "category", "kind")
_HOW = "Give a term on each line, and after a tab its label, if any."


def _plain(label: str) -> str:
    return re.sub(r"^[bi][-_](?=.)", "", as_label(label).casefold())


def _delimiter(source: Source, known: set[str]) -> str:
    """Terms have commas too, so outside a .csv file, whose delimiter is guessed, one must precede the task's labels."""
    if re.search(r"\.csv(\.\w+)?$", source.name.lower()):
        return ""
    lines = list(filter(str.strip, source.head))
    for mark in "" if any("\t" in line for line in lines) else ",;|":
        ends = (_plain(line.rpartition(mark)[2].strip('" ')) for line in lines if mark in line)
        if 2 * sum(end in known for end in ends) > len(lines):
            return mark
    return "\t"


def _repeats(cells: Counter[str]) -> bool:
    return 2 * len(cells) <= cells.total() and len(cells) <= _MOST_LABELS


def _unlike_terms(first: str, below: Counter[str], known: set[str]) -> tuple[bool, ...]:
    """Whether a column has the task's labels, row numbers, other labels, or ids, which may yet be the terms."""
    are_numbers = all(map(is_number, below))
    are_ids = len(below) > 3 and all(" " not in cell and re.search(r"\d", cell) for cell in below)
    repeats = _repeats(below + Counter([first]))
    return known >= below.keys(), are_numbers and "2" in below, repeats, are_numbers or are_ids


def _columns(source: Source, head: list[Cells], known: set[str]) -> tuple[int, int, int]:
    """The first row that is not a title or a header, the terms' column, and the labels', which may be absent."""
    rows = [{column: cell for column, cell in enumerate(map(_plain, cells)) if cell} for _, cells in head]
    last = Counter(map(max, rows)).most_common(1)[0][0]
    top = next((n for n, row in enumerate(rows[:_TITLE_ROWS]) if len(row) > 1 and max(row) >= last), 0)
    first, below = rows[top], dict[int, Counter[str]]()
    for column, cell in sorted(chain.from_iterable(row.items() for row in rows[top + 1 :])):
        below.setdefault(column, Counter())[cell] += 1
    labelled = [column for column, cells in below.items() if not known.isdisjoint(cells)]
    if below and not labelled and len(known.intersection(first.values())) == len(first) > 1:
        raise source.line(head[top][0]).error(f"there is a column for each label. {_HOW}")
    is_new = not any(cell in below.get(c, known) or (c in labelled and cell in known) for c, cell in first.items())
    names = {plain_name(cell): column for column, cell in first.items() if is_new}
    term = next((names[name] for name in _TERM_NAMES if name in names), None)
    label = next((names[name] for name in _LABEL_NAMES if name in names and len(first) > 1), None)
    has_header = is_named = term is not None or label is not None
    if term is None:
        term = min(below, key=lambda c: (_unlike_terms(first.get(c, ""), below[c], known), c == label), default=0)
    if label in (None, term):  # an ontology calls its terms labels
        others = chain(labelled, (column for column, cells in below.items() if _repeats(cells)))
        label = next((column for column in others if column != term), term + 1)
        if is_new and not top and label in first and label in below:  # names in another language
            has_header |= all(count > 2 or cell in known for cell, count in below[label].items())
    if has_header:
        read = f"line {head[top][0]} is read as a header, with the terms in column {term + 1}."
        remedy = "" if is_named else ' If it is a term, add a header above it, with "term" and "label".'
        log.warning(f"{source.name}: {read}{remedy}")
    elif term:
        log.warning(f'{source.name}: the terms are read from column {term + 1}. To choose another, head it "term".')
    return top + 1 if has_header else 0, term, label


def _entries(source: Source, known: set[str]) -> Iterator[tuple[Keys, str]]:
    if source.records is not None or re.match(r'\s*(\[\s*)?(\{\s*"|\[\s*"[^"]*",)', "".join(source.head)):
        raise ElmoError(f"{source.name} is JSON or a data set, which --dictionary does not read. {_HOW}")
    delimiter, rows = delimited.cells_in(source, _delimiter(source, known))
    rows = (row for row in rows if any(map(as_label, row[1])))
    if not (head := list(islice(rows, _HEAD_ROWS))):
        return
    first, term, label = _columns(source, head, known)
    width = len(head[first - 1][1]) if first else delimited.usual_width(cells for _, cells in head)[0]
    with Tally() as tally:
        for count, (number, cells) in enumerate(chain(head[first:], rows)):
            if count == _MOST_TERMS:
                raise source.line(number).error(f"the limit is {_MOST_TERMS:,} terms. Keep fewer.")
            row = dict(enumerate(cells))
            found = _plain(row.get(label, ""))
            if delimiter != "\t" and any(map(str.strip, cells[max(width, label + 1) if found in known else width :])):
                raise source.line(number).error(
                    f"this row has more columns than the others, so {row.get(term, '')[:40]!r} may be part of a term. "
                    f"Put quotation marks around a term that has {delimiter!r}. Or use a .txt file: {_HOW.lower()}"
                )
            if 0 < len((keys := keys_of(row.get(term, ""))).loose) <= LONGEST_TERM:
                yield keys, found
            else:
                tally.add(f"terms that are blank or have over {LONGEST_TERM} characters, left out", source.line(number))


def read_dictionary(path: Path, encoding: str | None, labels: Sequence[str]) -> Dictionary:
    """`labels` are the task's. The terms may have others, such as `city`, whose meaning the head then learns."""
    source = open_source(path, Layout(format=delimited.FORMAT.name), encoding, composed=True, streamed=True)
    known, ids, longest = set(map(_plain, labels)), {"": 0}, 0
    entries, chunks, counts = _entries(source, known), [], Counter[str]()
    while chunk := list(islice(entries, _HEAD_ROWS)):
        for _, label in chunk:
            if label in ids or label in known or len(ids) - 1 <= _MOST_LABELS:
                ids.setdefault(label, len(ids))
                counts[label] += 1
        loose, strict = zip(*(keys for keys, _ in chunk), strict=True)
        chunks.append((hashes_of(loose), hashes_of(strict), np.array([ids.get(label, 0) for _, label in chunk])))
        longest = max(longest, *map(len, loose))
    if not chunks:
        raise ElmoError(f"{source.name} is empty: it has no terms. {_HOW}")
    kept = sorted(counts.keys() - {""}) if len(counts) > 1 else []  # one label for all says nothing
    others = Counter({label: count for label, count in counts.items() if label and label not in known})
    if len(ids) - 1 > _MOST_LABELS:  # the first id is for no label
        kept = sorted(known.intersection(kept))[:_MOST_LABELS]
        log.warning(
            f"{source.name} has over {_MOST_LABELS} labels, so only {len(kept)} that training has too are read."
        )
    elif others:
        log.warning(
            f"{source.name} has labels that training lacks ({checks.listing(others)}). They are never predicted, "
            "but the head can learn what they suggest."
        )
    numbers = np.array([kept.index(label) + 1 if label in kept else 0 for label in ids], np.uint64)
    terms, spellings, found = map(np.concatenate, zip(*chunks, strict=True))
    return Dictionary(np.unique(terms | numbers[found]), np.unique(spellings), longest)


def coverage(dictionary: Dictionary, name: str, train: Examples, has_spans: bool) -> str:
    """What the terms match in the training examples, with a warning if that is nothing, or suspiciously much."""
    texts = [text for example in train for text in example.texts]
    found = dictionary.matches([text.words for text in texts])
    if not len(found.starts):
        log.warning(f"No term of {name} is in the training text, so the head cannot learn to use them. {_HOW}")
    spans = [text.text[span.start : span.end] for text in texts if has_spans for span in ranges_of(text)]
    share = dictionary.count_listed(spans) / max(len(spans), 1)
    if share > 0.95:
        log.warning(
            f"{name} has nearly all the training spans. If it was made from them, it flatters a held-out score."
        )
    said = f"Read {counted(dictionary.size, 'term')}. The training text has {len(set(found.hashes)):,} of them"
    return f"{said}, which are {share:.0%} of its spans." if spans else f"{said}."
