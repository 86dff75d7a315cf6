"""The scores of the CoNLL 2018 shared task (Zeman et al. 2018): F1 over words that are aligned by their characters."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from elmo_cli.documents.annotations.trees import EMPTY, TREES, Tree, Word
from elmo_cli.documents.reading.visible import clean
from elmo_cli.tasks import metrics
from elmo_cli.tasks.example import Example
from elmo_cli.tasks.kind import Predict
from elmo_cli.tasks.parse.data import TreesSchema
from elmo_cli.tasks.parse.running_text import raw_paragraphs

# Only these are scored.
_FEATURES = {
    *("PronType", "NumType", "Poss", "Reflex", "Foreign", "Abbr", "Gender", "Animacy", "Number", "Case", "Definite"),
    *("Degree", "VerbForm", "Mood", "Tense", "Aspect", "Voice", "Evident", "Polarity", "Person", "Polite"),
}


class _Placed(NamedTuple):
    """A word, with its token's place among the characters of the whole text, spaces apart."""

    start: int
    end: int
    is_part: bool  # of a multi-word token
    word: Word
    head: int | None  # an index into all the words, or -1 for the root
    sentence: int


def _size(form: str) -> int:
    return len("".join(clean(form).split()))


def _placed(trees: Sequence[Tree]) -> list[_Placed]:
    placed, end = list[_Placed](), 0
    for number, tree in enumerate(trees):
        first = len(placed)
        for token, words in tree.by_token():
            start, end = end, end + _size((token.row or words[0]).form)
            for word in words:
                head = None if word.head is None else first + word.head - 1 if word.head else -1
                placed.append(_Placed(start, end, token.words > 1, word, head, number))
    return placed


def _common(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The indices of a longest common subsequence."""
    best = [[0] * (len(right) + 1) for _ in range(len(left) + 1)]
    for a in reversed(range(len(left))):
        for b in reversed(range(len(right))):
            best[a][b] = best[a + 1][b + 1] + 1 if left[a] == right[b] else max(best[a + 1][b], best[a][b + 1])
    a = b = 0
    while a < len(left) and b < len(right):
        if left[a] == right[b]:
            yield a, b
            a, b = a + 1, b + 1
        else:
            a, b = (a + 1, b) if best[a][b] == best[a + 1][b] else (a, b + 1)


def _multi_word_stretch(sides: tuple[list[_Placed], list[_Placed]], at: list[int]) -> list[range]:
    """The words of each side in the stretch of text that overlapping multi-word tokens cover. Moves `at` past them."""
    opener = int(not sides[0][at[0]].is_part)
    opening, other = sides[opener][at[opener]], sides[1 - opener][at[1 - opener]]
    if not other.is_part and other.start < opening.start:
        at[1 - opener] += 1
    firsts, end = list(at), opening.end
    while True:
        nexts = [
            (words[n].start, side, words[n])
            for side, (words, n) in enumerate(zip(sides, at, strict=True))
            if n < len(words)
        ]
        if not any(word.start < end if word.is_part else word.end <= end for *_, word in nexts):
            return list(map(range, firsts, at))
        _, side, word = min(nexts)
        if word.is_part:
            end = max(end, word.end)
        at[side] += 1


def _aligned(gold: list[_Placed], found: list[_Placed]) -> dict[int, int]:
    """From the index of a predicted word to that of its gold word."""
    pairs, at = dict[int, int](), [0, 0]
    while at[0] < len(gold) and at[1] < len(found):
        a, b = gold[at[0]], found[at[1]]
        if a.is_part or b.is_part:
            left, right = _multi_word_stretch((gold, found), at)
            forms = ([words[n].word.form.lower() for n in part] for words, part in ((gold, left), (found, right)))
            pairs |= {right[j]: left[i] for i, j in _common(*forms)}
        elif a[:2] == b[:2]:
            pairs[at[1]], at = at[0], [at[0] + 1, at[1] + 1]
        else:
            at[a.start > b.start] += 1
    return pairs


@lru_cache(4096)
def _features(cell: str) -> frozenset[str]:
    return frozenset(pair for pair in cell.split("|") if pair.partition("=")[0] in _FEATURES)


def _relation(placed: _Placed) -> str:
    """Without its subtype."""
    return placed.word.deprel.partition(":")[0]


def _bounds_f1(gold: set[tuple[int, int]], found: set[tuple[int, int]]) -> float:
    return metrics.percent(2 * len(gold & found), len(gold) + len(found))


def _sentences(words: list[_Placed]) -> set[tuple[int, int]]:
    starts, ends = {word.sentence: word.start for word in reversed(words)}, {w.sentence: w.end for w in words}
    return {(starts[number], end) for number, end in ends.items()}


def _main_metric(schema: TreesSchema) -> str:
    if schema.has_heads:
        return "las" if schema.labels else "uas"
    return next(iter(schema.columns), "lemmas")


def compare(gold_trees: Sequence[Tree], found_trees: Sequence[Tree], schema: TreesSchema) -> metrics.Score:
    """The two must have the same characters. Gold words without a head are left out of UAS and LAS."""
    gold, found = _placed(gold_trees), _placed(found_trees)
    pairs = _aligned(gold, found)

    def has_right_head(a: _Placed, b: _Placed) -> bool:
        return a.head is not None and a.head == (pairs.get(b.head) if b.head not in (None, -1) else b.head)

    checks: dict[str, Callable[[_Placed, _Placed], bool]] = {
        "words": lambda _a, _b: True,
        "upos": lambda a, b: a.word.upos == b.word.upos,
        "xpos": lambda a, b: a.word.xpos == b.word.xpos,
        "feats": lambda a, b: _features(a.word.feats) == _features(b.word.feats),
        "lemmas": lambda a, b: a.word.lemma in (EMPTY, b.word.lemma),
        "uas": has_right_head,
        "las": lambda a, b: has_right_head(a, b) and _relation(a) == _relation(b),
    }
    right = {name: {a for b, a in pairs.items() if check(gold[a], found[b])} for name, check in checks.items()}
    wanted = [n for n, word in enumerate(gold) if word.head is not None]
    offered = [n for n in range(len(found)) if n not in pairs or gold[pairs[n]].head is not None]
    scores = {
        "tokens": _bounds_f1(*({word[:2] for word in words} for words in (gold, found))),
        "sentences": _bounds_f1(_sentences(gold), _sentences(found)),
    }
    for name in checks:
        total = len(wanted) + len(offered) if name in ("uas", "las") else len(gold) + len(found)
        scores[name] = metrics.percent(2 * len(right[name]), total)

    gold_arcs: metrics.Labelled = {(n, _relation(gold[n])) for n in wanted}
    found_arcs: metrics.Labelled = {
        (pairs[n] if pairs.get(n) in right["uas"] else -1 - n, _relation(found[n])) for n in offered
    }
    labels = metrics.span_f1(gold_arcs, found_arcs).labels if schema.labels else {}
    name_of: Callable[[_Placed], str] = _relation if schema.labels else lambda placed: placed.word.upos
    confusions = Counter[tuple[str | None, str | None]]((name_of(gold[a]), name_of(found[b])) for b, a in pairs.items())
    metric = _main_metric(schema)
    # A predicted word is counted with the gold sentence in which it starts.
    starts, is_arc = [start for start, _ in sorted(_sentences(gold))], metric in ("uas", "las")
    counted = [*(gold[n] for n in wanted), *(found[n] for n in offered)] if is_arc else gold + found
    wholes = metrics.counts_of((bisect.bisect(starts, word.start) - 1 for word in counted), len(gold_trees))
    of_sample = metrics.ratio(2 * metrics.counts_of((gold[n].sentence for n in right[metric]), len(gold_trees)), wholes)
    return metrics.Score(metric, scores[metric], {"scores": scores}, labels, confusions, of_sample=of_sample)


def score(examples: Sequence[Example[Tree]], predictions: Sequence[Tree | None], schema: TreesSchema) -> metrics.Score:
    """Given the gold words."""
    return compare([example.gold for example in examples], [tree for tree in predictions if tree], schema)


def score_from_raw_text(examples: Sequence[Example[Tree]], predict: Predict, schema: TreesSchema) -> metrics.Score:
    found = [tree for document in predict(raw_paragraphs(examples)) for tree in TREES.of(document) or ()]
    return compare([example.gold for example in examples], found, schema)
