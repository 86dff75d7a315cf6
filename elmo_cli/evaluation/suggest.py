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

from elmo_cli.documents import outputs
from elmo_cli.documents.document import Document, Tally
from elmo_cli.documents.files import open_source
from elmo_cli.documents.formats.memory import Texts
from elmo_cli.documents.source import Input, Layout
from elmo_cli.errors import counted, log
from elmo_cli.tasks import checks
from elmo_cli.tasks.pipeline import Pipeline, Running
from elmo_cli.tasks.predict import Output, deliver, files_of, fits_tool, inputs_for
from elmo_cli.tokens.words import key_of

_CANDIDATES = 20  # for each one that is wanted, the most doubtful that are held in memory
_LENGTH_POWER = 0.3  # a long text teaches more, but also takes longer to label

Doubts = dict[str, float]  # by word


def _doubts(document: Document, counts: dict[str, int]) -> Doubts:
    """Doubt about a whole text goes mostly to the words that training saw least. A number has no confidence, so there
    it is the words alone that count.
    """
    words = [*document.words, *(document.second.words if document.second else ())]
    by_word: Sequence[float] = document.confidences if document.answers is None else ()
    if document.trees:
        words = [word.form for tree in document.trees for word in tree.words]
        by_word = [sure for tree in document.trees for sure in tree.confidences]
    keys = list(map(key_of, words))
    if len(by_word) == len(keys):
        shares = [(1 - sure) / len(keys) ** _LENGTH_POWER for sure in by_word]
    else:
        novelty, chances = [(1 + counts.get(key, 0)) ** -0.5 for key in keys], document.probabilities.values()
        sureness = [*document.confidences, *(sure for frame in document.frames or () for sure in frame.confidences)]
        if document.labels is not None:
            sureness = [max(chance, 1 - chance) for chance in chances]
        elif chances:
            sureness = [max(chances)]
        doubt = sum(1 - sure for sure in sureness) if sureness else sum(novelty) / len(keys) ** (1 - _LENGTH_POWER)
        shares = [doubt * own / total for total in [sum(novelty)] for own in novelty]
    found: Doubts = {}
    for key, share in zip(keys, shares, strict=True):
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
            if (digest := checks.digest(document)) in task.trained_on:
                tally.add("texts that the task was fitted on, passed over", document.place)
            elif digest in seen:
                tally.add("repeated texts, passed over", document.place)
            else:
                seen.add(digest)
                yield document


def _format_for(task: Pipeline, pool_format: str, out: object, stated: str) -> str:
    """That of the pool's tool, or of the training file's, if `out` has a name that suits it."""
    chosen = outputs.format_for(out, stated)
    for tool in (pool_format, task.schema.tool) if stated == "auto" and isinstance(out, Path) else ():
        if chosen in outputs.TOOLS.get(tool, ()) and fits_tool(task, tool):
            return tool
    return chosen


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
    format = _format_for(task, "" if isinstance(source, Texts) else source.format, output.target, output.format)
    result = dict[str, Any](pool=0)

    def chosen() -> Iterator[Document]:
        held: list[tuple[float, int, Doubts, Document]] = []
        given = source.documents(task.wanted) if isinstance(source, Texts) else inputs_for(task, source, format)
        with closing(task.predict(_unseen(task, given), running)) as found:
            for result["pool"], document in enumerate(found, 1):
                doubts = _doubts(document, task.vocabulary.counts)
                push = heapq.heappush if len(held) < _CANDIDATES * count else heapq.heappushpop
                push(held, (sum(doubts.values()), -result["pool"], doubts, document))
        if len(held) < count:
            log.warning(f"{source.name} has only {counted(len(held), 'new text')}, fewer than --count {count:,}.")
        held.sort(reverse=True)
        documents = [held[index][3] for index in choose([doubts for _, _, doubts, _ in held], count)]
        result.update(examples=len(documents), words=sum(len(document.words) for document in documents))
        yield from documents

    delivered = deliver(task, chosen(), output, format, files_of(pool) if isinstance(pool, Path) else [])
    return result | delivered | {"format": format.removeprefix(".") or "jsonl"}
