"""The labels of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation

LABELS: Annotation[Sequence[str]] = Annotation("labels")
