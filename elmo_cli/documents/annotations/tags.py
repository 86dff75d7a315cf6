"""The tags of a text."""

from collections.abc import Sequence

from elmo_cli.documents.annotations.base import Annotation

TAGS: Annotation[Sequence[str]] = Annotation("tags")
