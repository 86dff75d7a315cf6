"""Telling a file's format from its name and its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from elmo_cli.documents.formats.delimited import ALL_QUOTED
from elmo_cli.documents.formats.fasttext import FASTTEXT_LABEL
from elmo_cli.documents.formats.pubtator import TITLE
from elmo_cli.documents.formats.webanno import FIRST_LINE

BRAT_LINE = re.compile(r"T\d+\t\S+ \d+ \d+[\t;]")
WORD_WITH_TAG = re.compile(r".+[/_|].+")  # as in dog/NN

_JSON = re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_CONLLU_ROW = re.compile(r"\d+([-.]\d+)?(\t[^\t]+){9}\s*$")
_RESIDUES = re.compile(r"([A-Z*-]+|[A-Za-z*-]{30,}|[acgtun]+)\s*$")
_SPAN_TAG = re.compile(r"O$|[BIESLUM][-_][^\W\d]\S*$|(\([^*()]+)*\*\)*$")
_TAG = re.compile(rf"[A-Z][A-Z0-9$_:+-]*$|{_SPAN_TAG.pattern}")


def format_of(suffix: str, named: str | None, head: Sequence[str]) -> str:
    """`named` is the format that the suffix stands for, if any."""
    rows = [line for line in head if line.strip()]
    if not rows:
        return "text"
    if rows[0].startswith(FIRST_LINE):
        return "webanno"
    if (named == "fasta" and (suffix != "fa" or rows[0][0] in ">;")) or _is_fasta(rows):  # .fa is also Persian
        return "fasta"
    if TITLE.match(rows[0]) and any("|a|" in row for row in rows[1:2]):
        return "pubtator"
    if named == "json" or _JSON.match(" ".join(row[:200] for row in rows[:3])):
        return _json_format("".join(row[:100_000] for row in rows))
    if ALL_QUOTED.fullmatch(rows[0]) and (suffix in ("csv", "tsv") or len(rows) == len(head) > 1):
        return "csv"
    labels = [match[1] for row in rows if (match := FASTTEXT_LABEL.search(row))]
    is_first_cell = suffix == "csv" and all("," in label or ";" in label for label in labels)
    if len(labels) > 0.8 * len(rows) and not is_first_cell:
        return "fasttext"
    if suffix == "csv":
        return "csv"
    data = [row for row in rows if not row.startswith("#")]
    if re.match(r"#\s*global.columns\s*=", rows[0]) or named == "conllu":
        return "conllu"
    if 0 < len(data) < len(head) and all(map(_CONLLU_ROW.match, data[:3])):
        return "conllu"
    if sum(map(_is_tagged_sentence, data)) > 0.6 * len(rows):
        return "csv"
    if named == "conll" or any(row.startswith("#begin document") for row in rows) or _has_a_word_a_line(head):
        return "conll"
    tabs, count = Counter(row.strip().count("\t") for row in rows).most_common(1)[0]
    return named if named and named != "fasta" else "csv" if tabs and count > 0.8 * len(rows) else "text"


def _json_format(start: str) -> str:
    if re.search(r'"data":\s*\{', start) and re.search(r'"(annotations|completions|predictions)":\s*\[', start):
        return "label-studio"
    if re.match(r'\s*\[\s*\{\s*("id":\s*\d+,\s*)?"data":\s*\{', start) or (
        '"annotations"' in start and '"from_name"' in start
    ):
        return "label-studio"
    if start.lstrip().startswith("[") and '"annotation_id"' in start and '"lead_time"' in start:  # its minimal export
        return "label-studio"
    return "doccano" if re.search(r'"labels?":\s*\[\s*\[\s*\d|"start_offset":|"Comments":\s*\[', start) else "json"


def _is_fasta(rows: list[str]) -> bool:
    lines = (row for row in rows if not row.startswith((">", ";")))
    residues = [re.sub(r"[\d.]|(?<=\S{10}) ", "", line).strip() for line in lines]  # maybe numbered, in blocks of ten
    return rows[0].startswith(">") and all(map(_RESIDUES.match, residues)) and sum(map(len, residues)) > 4


def _is_tagged_sentence(row: str) -> bool:
    """Whether two of its cells hold several items, as words and their tags do."""
    return sum(" " in cell.strip() for cell in row.split("\t")) == 2


def _marks_spans(tags: list[str]) -> bool:
    """Not so for lines that merely end in B-12 or S-Bahn: real tags have an O, or a span that goes on."""
    goes_on = any(a[0] == "B" and b[0] in "IELM" and a[1:] == b[1:] for a, b in pairwise(tags))
    is_evident = goes_on or "O" in tags or any("*" in tag for tag in tags)
    return is_evident and sum(bool(_SPAN_TAG.match(tag)) for tag in tags) > 0.6 * len(tags)


def _has_a_word_a_line(head: Sequence[str]) -> bool:
    """With tags beside it. Prose whose lines happen to be of one length does not count."""
    kept = ["" if line.startswith("-DOCSTART-") else line.strip() for line in head if not line.startswith("#")]
    blocks = [[line.split(None, 200) for line in lines] for filled, lines in groupby(kept, bool) if filled]
    rows = [row for block in blocks for row in block]
    if not rows or sum(len(row) == len(block[0]) for block in blocks for row in block) <= 0.9 * len(rows):
        return False
    width, tags = Counter(map(len, rows)).most_common(1)[0][0], [row[-1] for row in rows]
    if any(line.startswith("-DOCSTART-") for line in head) and len({len(block[0]) for block in blocks}) < 3:
        return True
    if width == 1 or len(rows) < 2 * len(blocks):
        return False
    if all(len(cell) == 1 for row in rows for cell in row) and "\t" not in "".join(kept):  # a spaced-out protein
        return False
    if _marks_spans(tags) or (width == 2 and _marks_spans([row[0] for row in rows])):
        return True
    if all("\t" in line for line in kept if line):
        return len(blocks) > 2 or sum(len(row) == 2 and bool(_TAG.match(row[1])) for row in rows) > 1
    # Other tags are few beside the words, in sentences of several lengths.
    words = max(len({row[column] for row in rows if row[column:]}) for column in range(width - 1))
    is_short = width <= 3 or (width <= 15 and all(map(_TAG.match, tags[:5])))
    return is_short and len({len(block) for block in blocks}) > 2 and 2 * len(set(tags)) <= words
