"""A word in its context, and the nearest uses of words in a corpus: the work of `elmo neighbors`."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elmo_cli.embed.vectors import choose_layers, embed_lines, in_chunks
from elmo_cli.errors import ElmoError
from elmo_cli.kernels.backend import Backend
from elmo_cli.model.folder import Pretrained
from elmo_cli.text.corpus import is_data, lines_to_score
from elmo_cli.text.read import files_in, name_of
from elmo_cli.text.running import running_text
from elmo_cli.text.source import Layout
from elmo_cli.text.words import SPLITS

_SHOWN = 60  # characters on each side


class Query(NamedTuple):
    words: list[str]
    start: int  # of those that are marked
    end: int


class Passage(NamedTuple):
    file: str
    line: int
    text: str


def parse_query(text: str, split: str) -> Query:
    parts = re.split(r"\[([^][]*)\]", unicodedata.normalize("NFC", text))
    if len(parts) != 3 or not parts[1].strip():
        found = f"{len(parts) // 2} marked words" if len(parts) > 3 else "no marked word"
        raise ElmoError(f'The query {text[:80]!r} has {found}. Put one in square brackets, as in "a [bank] loan".')
    before, marked, after = map(SPLITS[split], parts)
    return Query(before + marked + after, len(before), len(before) + len(marked))


def passages(source: Path, model: Pretrained, owner: Path, encoding: str | None, layout: Layout) -> Iterator[Passage]:
    """Lines are numbered as the text is read, which for a plain file is as they stand in it."""
    for path in [source] if is_data([source]) else files_in([source]):
        if is_data([path]):
            lines = lines_to_score([path], None, model.tokenizer, owner, splits=("train",))[0]
        else:
            lines = running_text(path, encoding, layout)
        yield from (Passage(name_of(path), number, line) for number, line in enumerate(lines, 1) if line.strip())


def _use(passage: Passage, words: Sequence[str], first: int, count: int, cosine: float) -> dict[str, Any]:
    text, start, end = passage.text, 0, 0
    for place, word in enumerate(words[: first + count]):
        end = text.index(word, end) + len(word)
        start = end - len(word) if place == first else start
    before, after = text[max(start - _SHOWN, 0) : start], text[end : end + _SHOWN]
    context = f"{'…' * (start > _SHOWN)}{before}[{text[start:end]}]{after}{'…' * (len(text) > end + _SHOWN)}"
    found = {"word": text[start:end], "cosine": round(cosine, 4), "context": context}
    return found | {"file": passage.file, "line": passage.line, "start": start, "end": end}


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)


def nearest(
    model: Pretrained,
    query: Query,
    corpus: Iterable[Passage],
    backend: Backend,
    *,
    top: int = 5,
    same_word: bool = False,
    split: str = "unicode",
    batch_size: int = 64,
    advance: Callable[[int], None] = lambda _words: None,
) -> list[list[dict[str, Any]]]:
    """For each layer, the `top` uses by cosine. Several marked words are compared with as many in a row.

    A passage that is repeated counts once; so does a word in layer 0, which knows no context.
    """
    layers, span = choose_layers("all", model.config.layers + 1), query.end - query.start
    wanted = _unit(embed_lines(model, [query.words], layers, backend)[query.start : query.end].sum(0))
    marked = [word.casefold() for word in query.words[query.start : query.end]]
    useful = (own for own in corpus if not same_word or marked[0] in own.text.casefold())
    (ahead, behind), best = tee(useful), [dict[str, dict[str, Any]]() for _ in wanted]
    for chunk in in_chunks(model, (SPLITS[split](own.text) for own in ahead), layers, "line"):
        vectors, sources = (
            embed_lines(model, chunk, layers, backend, "line", batch_size),
            list(islice(behind, len(chunk))),
        )
        places = [(line, first) for line, words in enumerate(chunk) for first in range(len(words))]
        rows = [
            row
            for row, (line, first) in enumerate(places)
            if len(own := chunk[line][first : first + span]) == span
            and (not same_word or [w.casefold() for w in own] == marked)
        ]
        for depth, kept in enumerate(best):
            cosines = (
                _unit(np.sum([vectors[np.array(rows, int) + more, depth] for more in range(span)], 0)) @ wanted[depth]
            )
            found = dict[str, dict[str, Any]]()
            for index in np.argsort(-cosines, kind="stable"):
                line, first = places[rows[index]]
                use = _use(sources[line], chunk[line], first, span, float(cosines[index]))
                found.setdefault(use["context" if depth else "word"], use)
                if len(found) == top:
                    break
            ranked = sorted(
                [*kept.items(), *(pair for pair in found.items() if pair[0] not in kept)],
                key=lambda pair: -pair[1]["cosine"],
            )
            best[depth] = dict(ranked[:top])
        advance(len(places))
    if not best[0]:
        what = f"no use of {' '.join(query.words[query.start : query.end])!r}" if same_word else "no words to compare"
        raise ElmoError(f"The corpus has {what}. Give other text{', or leave out --same-word' * same_word}.")
    return [list(kept.values()) for kept in best]
