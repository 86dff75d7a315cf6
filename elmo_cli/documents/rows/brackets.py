"""The bracket columns of the CoNLL-2005 and CoNLL-2012 shared tasks: semantic roles and coreference."""

import re
from collections.abc import Sequence

from elmo_cli.documents.annotations.clusters import Clusters, Mention
from elmo_cli.documents.annotations.frames import VERB, Frame
from elmo_cli.documents.document import Place, Span, Tally

_ROLE_CELL = re.compile(r"((?:\([^*()]+)*)\*((?:[^*()]*\))*)")
_CORE_ROLE = re.compile(rf"\(({VERB}|A(RG)?(\d|M-\w+))\*")
_MENTION_MARK = re.compile(r"(\(?)([^\s()|*]+)(\)?)")


def _roles(file: str, lines: Sequence[int], cells: Sequence[str], column: int) -> list[Span]:
    def place(index: int) -> Place:
        return Place(file, f"line {lines[index]}, column {column + 1}")

    spans: list[Span] = []
    opened: tuple[int, str] | None = None
    for index, cell in enumerate(cells):
        if not (match := _ROLE_CELL.fullmatch(cell)):
            raise place(index).error(f"{cell[:20]!r} is not a bracket such as (ARG0*, * or *). Mend it.")
        for label in match[1].split("(")[1:]:
            if opened:
                raise place(index).error(f"({label} opens before the ({opened[1]} above it is closed. Close that one.")
            opened = index, label
        for _ in range(match[2].count(")")):
            if not opened:
                raise place(index).error("this bracket closes, and none is open. Mend it.")
            spans.append(Span(opened[0], index + 1, opened[1]))
            opened = None
    if opened:
        raise place(opened[0]).error(f"the bracket ({opened[1]} is never closed. Close it within the sentence.")
    return spans


def read_frames(file: str, lines: Sequence[int], rows: Sequence[list[str]], words: int, tally: Tally) -> list[Frame]:
    """The columns of roles start at the first with a verb or an argument. Those before it hold syntax and names."""
    columns, frames = list(zip(*rows, strict=True)), []
    first = next((c for c in range(words + 1, len(columns)) if any(map(_CORE_ROLE.search, columns[c]))), len(columns))
    lemmas = columns[6] if words == 3 and first > 10 else columns[first - 1]  # as in 2012, and as in 2005
    for column in (c for c in range(first, len(columns)) if any("*" in cell for cell in columns[c])):
        spans = _roles(file, lines, columns[column], column)
        if verb := next((span for span in spans if span.label == VERB), None):
            lemma = lemmas[verb.start] if re.search(r"^\w", lemmas[verb.start]) else ""
            frames.append(Frame(verb, [span for span in spans if span.label != VERB], lemma=lemma))
        else:
            tally.add(
                f"columns of roles with no ({VERB}*, left out", Place(file, f"line {lines[0]}, column {column + 1}")
            )
    return frames


def frame_columns(frames: Sequence[Frame], words: Sequence[str]) -> list[list[str]]:
    """A column with each predicate's lemma, or else its word, and then a column of brackets for each predicate."""
    columns = [["-"] * len(words)]
    for frame in sorted(frames, key=lambda frame: frame.predicate):
        columns[0][frame.predicate.start] = frame.lemma or words[frame.predicate.start].replace(" ", "_")
        columns.append(cells := ["*"] * len(words))
        for start, end, label in [frame.predicate, *frame.arguments]:
            cells[start] = f"({label}*"
            cells[end - 1] += ")"
    return columns


def read_clusters(file: str, lines: Sequence[int], sentences: Sequence[Sequence[list[str]]], words: int) -> Clusters:
    """The last column has (7 where a mention of entity 7 starts, and 7) where it ends. It may be empty."""
    rows = [row for sentence in sentences for row in sentence]
    narrowest = [width for sentence in sentences for width in [min(map(len, sentence))] * len(sentence)]
    widths = {len(row) for row in rows if len(row) > words + 1 and re.fullmatch(r"\(\d+\)?", row[-1])}
    clusters, opened = dict[str, list[Mention]](), dict[str, list[int]]()
    for index, row in enumerate(rows):
        cell, place = row[-1] if len(row) > words + 1 else "-", Place(file, f"line {lines[index]}")
        is_marked = "*" not in cell and (re.search(r"[()]", cell) or (len(row) > narrowest[index] and cell not in "-_"))
        if not (is_marked or (len(row) in widths and re.fullmatch(r"\(?\d+\*?", cell))):
            continue
        for part in cell.split("|"):
            if not (match := _MENTION_MARK.fullmatch(part)) or not (match[1] or match[3]):
                raise place.error(f"{cell[:20]!r} is not a mention's bracket such as (7, 7) or (7). Mend it.")
            if match[1]:
                opened.setdefault(match[2], []).append(index)
            if match[3] and not opened.get(match[2]):
                raise place.error(f"{part} closes a mention that was never opened. Mend it.")
            if match[3]:
                clusters.setdefault(match[2], []).append((opened[match[2]].pop(), index + 1))
    for entity, starts in opened.items():
        if starts:
            place = Place(file, f"line {lines[starts[0]]}")
            raise place.error(f"the bracket ({entity} is never closed. Close it with {entity}).")
    return list(clusters.values())


def cluster_column(clusters: Clusters, length: int) -> list[str]:
    """Ends come before starts, so that two mentions of one entity can meet on a word."""
    marks: list[list[tuple[int, str]]] = [[] for _ in range(length)]
    for entity, cluster in enumerate(clusters):
        for start, end in cluster:
            marks[start].append((1, f"({entity})") if end - start == 1 else (2, f"({entity}"))
            marks[end - 1] += [] if end - start == 1 else [(0, f"{entity})")]
    return ["|".join(mark for _, mark in sorted(cell)) or "-" for cell in marks]
