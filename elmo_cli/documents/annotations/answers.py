"""The answers of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Answer

ANSWERS: Annotation[Sequence[Answer]] = Annotation("answers")
