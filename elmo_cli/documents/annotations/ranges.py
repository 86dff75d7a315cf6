"""The ranges of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation
from elmo_cli.documents.document import Range

RANGES: Annotation[Sequence[Range]] = Annotation("ranges")
