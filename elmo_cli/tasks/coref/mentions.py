"""The spans of one document that could be mentions, and pruning them. `facts` are those of `data.word_facts`."""

from collections.abc import Sequence

import numpy as np

from elmo_cli.tasks.arrays import ranges

_LOWEST_LOGIT = -2.0  # spans that score less are pruned

Mention = tuple[int, int]


def candidates(facts: np.ndarray, longest: int) -> np.ndarray:
    """(S, 2): the start and end of every span within a sentence, in order."""
    words, sentences = np.arange(len(facts)), facts[:, 0]
    room = np.minimum(np.searchsorted(sentences, sentences, "right") - words, longest)
    return np.column_stack([np.repeat(words, room), ranges(words + 1, room)])


def _pruned(spans: np.ndarray, logits: np.ndarray, most: int, kept: Sequence[Mention]) -> list[int]:
    """Indices of at most `most` top-scoring spans (S, 2) that cross neither a better one nor one of `kept`."""
    last_end, first_start, chosen = dict[int, int](), dict[int, int](), list[int]()

    def keep(start: int, end: int) -> None:
        last_end[start], first_start[end] = max(last_end.get(start, 0), end), min(first_start.get(end, start), start)

    for start, end in kept:
        keep(start, end)
    for index in np.argsort(-logits, kind="stable")[: 2 * most].tolist():
        start, end = spans[index].tolist()
        if logits[index] < _LOWEST_LOGIT or len(chosen) >= most:
            break
        if not any(last_end.get(w, 0) > end or first_start.get(w, start) < start for w in range(start + 1, end)):
            keep(start, end)
            chosen.append(index)
    return chosen


def likeliest(
    spans: np.ndarray, logits: np.ndarray, facts: np.ndarray, density: float, gold: Sequence[Mention] = ()
) -> np.ndarray:
    """(M, 2): the mentions to link, in text order. In training they include the `gold` ones."""
    likely = _pruned(spans, logits, int(density * len(facts)) + 10, gold)
    kept = sorted({*gold, *map(tuple, spans[likely].tolist())}, key=lambda span: (span[0], -span[1]))
    return np.array(kept, np.int64).reshape(-1, 2)


def mention_facts(spans: np.ndarray, facts: np.ndarray) -> np.ndarray:
    """(M, 6): ids of each mention's sentence, quotation, text, first word, last word and last name."""
    seen: dict[object, int] = {}
    rows, (sentences, quotations, word_keys, are_names) = [], facts.T.tolist()
    for start, end in spans.tolist():
        keys = tuple(word_keys[start:end])
        names = [key for key, is_name in zip(keys, are_names[start:end], strict=True) if is_name]
        forms = keys, keys[0], keys[-1], names[-1] if names else (start, end)
        rows.append([sentences[start], quotations[start], *(seen.setdefault(form, len(seen)) for form in forms)])
    return np.array(rows, np.int64).reshape(-1, 6)
