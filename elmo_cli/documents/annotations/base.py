"""The base class of the kinds of annotation."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from elmo_cli.documents.document import Document

T = TypeVar("T")


@dataclass(frozen=True)
class Annotation(Generic[T]):
    """One kind of thing that a task learns and predicts. `T` is the type that a document holds of it."""

    name: str

    def of(self, document: Document) -> T | None:
        """None where it is not known."""
        value: T | None = getattr(document, self.name)
        return value

    def put(self, document: Document, value: T | None, **fields: Any) -> Document:
        """A copy with this value, and with any other `fields` of Document. None removes the value."""
        return replace(document, **{self.name: value, **fields})
