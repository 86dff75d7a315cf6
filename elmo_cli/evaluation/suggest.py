"""`elmo suggest`: the unlabelled examples that are most worth labelling, as they are uncertain and unlike each other.

An example's doubt is spread over its words. Examples are taken one at a time for their doubt, and each one taken
lowers the worth of its doubtful words wherever else they stand.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.files import files_of, open_source
from elmo_cli.documents.memory import Texts
from elmo_cli.documents.outputs import Output, writer_for
from elmo_cli.documents.source import Input, Layout
from elmo_cli.errors import counted, log
from elmo_cli.tasks import checks
from elmo_cli.tasks.pipeline import Pipeline, Running
from elmo_cli.tasks.predict import info_of
from elmo_cli.tokens.words import key_of

_CANDIDATES = 20  # for each one that is wanted, the most doubtful that are held in memory
_LENGTH_POWER = 0.3  # a long text teaches more, but also takes longer to label

Doubts = dict[str, float]  # by word


def _shares_of_doubt(
    document: Document, annotation: Annotation[Any], counts: dict[str, int]
) -> list[tuple[str, float]]:
    """Doubt about a whole text goes mostly to the words that training saw least. A number has no confidence, so there
    it is the words alone that count.
    """
    if by_word := annotation.word_confidences(document):
        return [(key_of(word), (1 - confidence) / len(by_word) ** _LENGTH_POWER) for word, confidence in by_word]
    keys = list(map(key_of, [*document.words, *(document.second.words if document.second else ())]))
    if not keys:
        return []
    novelties = [(1 + counts.get(key, 0)) ** -0.5 for key in keys]
    total, confidences = sum(novelties), annotation.confidences(document)
    doubt = (
        sum(1 - confidence for confidence in confidences) if confidences else total / len(keys) ** (1 - _LENGTH_POWER)
    )
    return [(key, doubt * novelty / total) for key, novelty in zip(keys, novelties, strict=True)]


def _doubts(document: Document, annotation: Annotation[Any], counts: dict[str, int]) -> Doubts:
    found: Doubts = {}
    for key, share in _shares_of_doubt(document, annotation, counts):
        found[key] = max(found.get(key, 0), share)
    return found


def choose(candidates: Sequence[Doubts], count: int) -> Iterator[int]:
    """Greedily, best first. A word counts for more if many candidates doubt it, and for less once it is covered."""
    spread, most = Counter[str](), dict[str, float]()
    for doubts in candidates:
        spread.update(doubts)
        most |= {key: max(most.get(key, 1e-12), doubt) for key, doubt in doubts.items()}
    worth = {key: min(spread[key] / most[key], 4) ** 0.5 for key in most}

    def gain(index: int) -> float:
        return sum(doubt * worth[key] for key, doubt in candidates[index].items())

    waiting = sorted((-gain(index), index) for index in range(len(candidates)))
    while waiting and count:
        _, index = heapq.heappop(waiting)
        if waiting and (-gain(index), index) > waiting[0]:  # gains only fall, so the others' are upper bounds
            heapq.heappush(waiting, (-gain(index), index))
            continue
        for key, doubt in candidates[index].items():
            worth[key] *= 1 - 0.8 * doubt / most[key]
        count -= 1
        yield index


def _unseen(task: Pipeline, documents: Iterable[Document]) -> Iterator[Document]:
    seen = set[str]()
    with Tally() as tally:
        for document in (document for document in documents if document.text.strip()):
            if checks.is_among(document, task.trained_on):
                tally.add("texts that the task was fitted on, passed over", document.place)
            elif (digest := checks.exact_digest(document)) in seen:
                tally.add("repeated texts, passed over", document.place)
            else:
                seen.add(digest)
                yield document


def suggest(
    task: Pipeline,
    pool: Input | Texts,
    count: int,
    layout: Layout,
    encoding: str | None,
    output: Output,
    running: Running,
) -> dict[str, Any]:
    """Without a target for the `output`, the result holds the suggestions, as `predictions`."""
    source = pool if isinstance(pool, Texts) else open_source(pool, layout, encoding, streamed=True)
    info = info_of(task)._replace(is_for_correcting=True)
    writer = writer_for(output, info, ["" if isinstance(source, Texts) else source.format, task.schema.tool])
    result = dict[str, Any](pool=0)

    def chosen() -> Iterator[Document]:
        held: list[tuple[float, int, Doubts, Document]] = []
        given = source.documents(task.wanted) if isinstance(source, Texts) else writer.inputs(source)
        with closing(task.predict(_unseen(task, given), running)) as found:
            for result["pool"], document in enumerate(found, 1):
                doubts = _doubts(document, task.kind.annotation, task.vocabulary.counts)
                push = heapq.heappush if len(held) < _CANDIDATES * count else heapq.heappushpop
                push(held, (sum(doubts.values()), -result["pool"], doubts, document))
        if len(held) < count:
            log.warning(f"{source.name} has only {counted(len(held), 'new text')}, fewer than --count {count:,}.")
        held.sort(reverse=True)
        documents = [held[index][3] for index in choose([doubts for _, _, doubts, _ in held], count)]
        result.update(examples=len(documents), words=sum(len(document.words) for document in documents))
        yield from documents

    delivered = writer.deliver(chosen(), files_of(pool) if isinstance(pool, Path) else [])
    return result | delivered | {"format": writer.name}
