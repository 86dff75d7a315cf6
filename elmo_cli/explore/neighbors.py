"""The uses of words in a corpus, or its whole lines, that are nearest to a query: the work of `elmo neighbors`."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmo_cli.documents.files import open_source
from elmo_cli.documents.reading.lines import files_in, name_of
from elmo_cli.documents.reading.markup import without_markup
from elmo_cli.documents.running import has_sequences, is_plain, lines_in
from elmo_cli.documents.source import Layout
from elmo_cli.errors import ElmoError, quietly
from elmo_cli.explore.line_vectors import line_vectors, unit
from elmo_cli.model.encoder import Encoder
from elmo_cli.model.folder import Pretrained
from elmo_cli.tokens.corpus import CorpusFiles, lines_to_score
from elmo_cli.tokens.words import SPLITS, clean, word_offsets

_CONTEXT = 60  # characters shown on each side of a word

Use = dict[str, Any]
Advance = Callable[[int], None]  # is called with each number of words done


class Query(NamedTuple):
    words: list[str]
    start: int  # words[start:end] are the marked ones
    end: int


class Passage(NamedTuple):
    file: str
    line: int | None
    text: str


@dataclass
class _Line:
    passage: Passage
    words: Sequence[str]

    @cached_property
    def offsets(self) -> list[tuple[int, int]]:
        """Computed once, since a long line may have a use at every word."""
        return word_offsets(self.passage.text, self.words)

    def use(self, first: int, count: int, cosine: float) -> Use:
        """Describe the `count` words from `first` on."""
        (file, line, text), start, end = self.passage, self.offsets[first][0], self.offsets[first + count - 1][1]
        before, after = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
        if start > _CONTEXT:
            before = "…" + before
        if len(text) > end + _CONTEXT:
            after += "…"
        found = {"word": text[start:end], "cosine": round(cosine, 4), "context": f"{before}[{text[start:end]}]{after}"}
        return found | {"file": file, "line": line, "start": start, "end": end}


def split_for(corpus: Path, encoding: str | None, layout: Layout, split: str) -> str:
    """FASTA is read with a residue for a word, so the query must be too. A pipe cannot be looked into beforehand."""
    with quietly():  # `passages` gives the warnings
        first = corpus if CorpusFiles([corpus]).is_data else files_in([corpus])[0]
        is_fasta = first.is_file() and has_sequences(open_source(first, layout, encoding, streamed=True))
    return "characters" if is_fasta else split


def parse_query(text: str, split: str, same_word: bool) -> Query | list[str]:
    """A text without brackets is a whole line, and gives only its words."""
    if re.search(r"[\ud800-\udfff]", text):
        raise ElmoError("The query has bytes that are not text in this locale. Use a UTF-8 terminal.")
    if not re.search(r"[][]", text) and not same_word:
        if words := SPLITS[split](clean(text)):
            return words
        raise ElmoError('The query has no words. Give a line of text, or mark a word in it, as in "a [bank] loan".')
    parts = re.split(r"\[([^][]*)\]", clean(text))
    if len(parts) != 3 or not parts[1].strip():
        found = f"{len(parts) // 2} marked words" if len(parts) > 3 else "no marked word"
        raise ElmoError(
            f'The query {text[:80]!r} has {found}. Put one in square brackets, as in "a [bank] loan". '
            f"To find whole lines, leave out {'--same-word and ' if same_word else ''}all brackets."
        )
    plain, words = "".join(parts), SPLITS[split]("".join(parts))
    bounds, start, end = word_offsets(plain, words), len(parts[0]), len(parts[0]) + len(parts[1])
    marked = [index for index, (left, right) in enumerate(bounds) if left < end and start < right]
    return Query(words, marked[0], marked[-1] + 1)


def passages(corpus: Path, model: Pretrained, owner: Path, encoding: str | None, layout: Layout) -> Iterator[Passage]:
    """The corpus's lines. Those of a plain text file are as written, and have line numbers."""
    for path in [corpus] if CorpusFiles([corpus]).is_data else files_in([corpus]):
        if CorpusFiles([path]).is_data:
            lines, is_numbered = lines_to_score(CorpusFiles([path]), model.tokenizer, owner, ["train"])[0], False
        else:
            opened = open_source(path, layout, encoding, streamed=True)
            source = without_markup(opened)
            is_numbered = source is opened and is_plain(source)
            lines = source.lines if is_numbered else lines_in(source)
        yield from (Passage(name_of(path), n if is_numbered else None, text) for n, text in enumerate(lines, 1))


def _candidates(lines: Iterable[_Line], span: int, wanted: list[str] | None) -> Iterator[tuple[int, int, int]]:
    """Each run of `span` words, or only those equal to `wanted`: its first word's row, line and index in the line."""
    row = 0
    for number, line in enumerate(lines):
        for first in range(len(line.words) - span + 1):
            if not wanted or [clean(word).casefold() for word in line.words[first : first + span]] == wanted:
                yield row + first, number, first
        row += len(line.words)


def _first_distinct(uses: Iterable[Use], key: str, count: int) -> list[Use]:
    """Spacing, invisible characters and the form of accents make no difference."""
    found = dict[str, Use]()
    for use in uses:
        found.setdefault(" ".join(clean(use[key]).split()), use)
        if len(found) == count:
            break
    return list(found.values())


def nearest(
    encoder: Encoder, query: Query, corpus: Iterable[Passage], split: str, top: int, same_word: bool, advance: Advance
) -> list[list[Use]]:
    """For each layer, the `top` uses by cosine. Several marked words are compared with as many in a row.

    A repeated passage counts once. So does a repeated word in layer 0, which has no context.
    """
    span = query.end - query.start
    wanted = unit(encoder.encode([query.words])[query.start : query.end].sum(0))
    marked = [word.casefold() for word in query.words[query.start : query.end]]
    relevant = (passage for passage in corpus if not same_word or marked[0] in clean(passage.text).casefold())
    split_lines = (_Line(passage, SPLITS[split](passage.text)) for passage in relevant)
    best = [list[Use]() for _ in wanted]
    for lines in encoder.chunks(split_lines, lambda line: len(line.words)):
        vectors = encoder.encode([line.words for line in lines])  # vectors: (words, L + 1, 2D)
        candidates = _candidates(lines, span, marked if same_word else None)
        rows, numbers, firsts = np.fromiter(candidates, np.dtype((np.int64, 3))).T
        for depth, kept in enumerate(best):
            summed = reduce(np.add, (vectors[rows + offset, depth] for offset in range(span)))
            cosines = unit(summed) @ wanted[depth]
            order = np.argsort(-cosines, kind="stable")
            uses = (lines[numbers[n]].use(firsts[n], span, float(cosines[n])) for n in order)
            ranked = heapq.merge(kept, uses, key=lambda use: -use["cosine"])
            best[depth] = _first_distinct(ranked, "context" if depth else "word", top)
        advance(len(vectors))
    if not best[0] and same_word:
        word = " ".join(query.words[query.start : query.end])
        raise ElmoError(f"The corpus has no use of {word!r}. Give other text, or leave out --same-word.")
    if not best[0]:
        raise ElmoError("The corpus has no words to compare. Give other text.")
    return best


def nearest_lines(
    encoder: Encoder, query: list[str], corpus: Iterable[Passage], split: str, top: int, advance: Advance
) -> list[Use]:
    """The `top` lines by cosine. A repeated line counts once."""
    wanted, best = line_vectors(encoder, [query])[0], list[Use]()
    split_lines = (_Line(passage, words) for passage in corpus if (words := SPLITS[split](passage.text)))
    for lines in encoder.chunks(split_lines, lambda line: len(line.words)):
        cosines = (line_vectors(encoder, [line.words for line in lines]) * wanted).sum(1)
        order = np.argsort(-cosines, kind="stable")
        found = (lines[n].passage._asdict() | {"cosine": round(float(cosines[n]), 4)} for n in order)
        best = _first_distinct(heapq.merge(best, found, key=lambda line: -line["cosine"]), "text", top)
        advance(sum(len(line.words) for line in lines))
    if not best:
        raise ElmoError("The corpus has no words to compare. Give other text.")
    return best
