"""POST /predict: the records of `Task.predict`."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from fastapi import Request, Response
from msgspec import Raw, Struct, json

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.annotations.frames import FRAMES
from elmo_cli.documents.document import Document, Place
from elmo_cli.documents.memory import document_of
from elmo_cli.documents.rows.records import record_of
from elmo_cli.errors import ElmoError, quietly
from elmo_cli.kernels.backend import Backend
from elmo_cli.serving.server.batching import Batcher
from elmo_cli.serving.server.messages import MOST_CHARACTERS, Refused, checked_sizes, read, reply
from elmo_cli.tasks.pipeline import Pipeline, Running
from elmo_cli.tasks.predict import documents_in

_OFFSETS = ("start", "end", "offsets", "answer_start")  # the keys whose numbers count characters
_WARM_UP = "Dr. Jo ran, and it's 1.5 km. Then she rested."
_LONGEST_FOR_FRAMES = 2000  # characters: it is read once for each predicate, so its cost grows with its square
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class _Asked(Struct, forbid_unknown_fields=True):
    """{"inputs": ["A text."], "offsets": "code-points"}, or "utf-16" offsets."""

    inputs: str | list[str | list[str | list[str]] | dict[str, Any]]  # doccano cannot put its text into a list
    offsets: Literal["code-points", "utf-16"] = "code-points"


def _in_utf16(value: Any, wide: list[int], key: str = "") -> Any:
    """`wide` has the places of the characters that are two units long."""
    if isinstance(value, dict):
        return {name: _in_utf16(item, wide, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_in_utf16(item, wide, key) for item in value]
    return value + bisect_left(wide, value) if key in _OFFSETS and isinstance(value, int) else value


def _record(annotation: Annotation[Any], unit: str, document: Document) -> bytes:
    record = record_of(document, annotation)
    if unit == "utf-16" and annotation.has_offsets:
        wide = [match.start() for match in _TWO_UNITS.finditer(document.text)]
        # Only the prediction's own keys: the input's other columns stay as they are.
        record |= _in_utf16(annotation.record(document), wide) if wide else {}
    return json.encode(record)


class Predictions:
    def __init__(self, task: Pipeline, backend: Backend) -> None:
        self.task, self.batcher = task, Batcher(self._predict, backend)
        self.keys = task.wanted.annotation.pair_keys if task.wanted.texts == 2 else ("text",)
        with quietly():
            self._predict(["\t".join([_WARM_UP] * len(self.keys))], backend)

    def _predicted(self, documents: Iterable[Document], backend: Backend) -> list[Document]:
        with backend.pool() as pool:  # with one open, no further process is started
            return list(self.task.predict(documents, Running(replace(backend, open_pool=pool))))

    def _predict(self, inputs: list[Any], backend: Backend) -> list[Document]:
        return self._predicted(documents_in(self.task, inputs), backend)

    def _check(self, number: int, value: Any) -> None:
        try:
            document_of(value, self.task.wanted, Place())
        except ElmoError:
            needed = f"a list of two texts, {' and '.join(self.keys)}" if self.keys[1:] else "a text or a list of words"
            raise Refused(f"inputs[{number}] must be {needed}.") from None

    def _of_rows(self, rows: list[Any], finish: Callable[[Document], bytes]) -> list[bytes]:
        """Rows are read as one table, whose neighbours can be each other's context. So no other request joins them."""
        documents = list[Document]()
        with suppress(ElmoError):  # it quotes cells, and names the flags of `predict`
            documents = list(documents_in(self.task, rows))
        # A row with its text under another key would get the reply that nothing was found.
        if not documents or any(not each.text and [*each.rows] == [each.fields] for each in documents):
            example = json.encode(dict.fromkeys(self.keys, "...")).decode()
            raise Refused(f"It is not clear where the rows of inputs have their text. Write {example} in each.")
        return list(map(finish, self._predicted(documents, self.batcher.backend)))

    async def answer(self, request: Request) -> Response:
        asked = read(request, _Asked)
        inputs: list[Any] = [asked.inputs] if isinstance(asked.inputs, str) else asked.inputs
        annotation = self.task.kind.annotation
        sizes = checked_sizes(
            inputs, "inputs", longest=_LONGEST_FOR_FRAMES if annotation == FRAMES else MOST_CHARACTERS
        )
        finish = partial(_record, annotation, asked.offsets)
        if any(isinstance(value, dict) for value in inputs):
            records = await self.batcher.call(len(request.scope["body"]), self._of_rows, inputs, finish)
        else:
            for number, value in enumerate(inputs):
                self._check(number, value)
            records = await self.batcher.run(request, inputs, sizes, finish)
        return reply({"predictions": list(map(Raw, records))})
