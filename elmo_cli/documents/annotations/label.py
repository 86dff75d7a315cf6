"""The label of a text."""

from elmo_cli.documents.annotations.base import Annotation

LABEL: Annotation[str] = Annotation("label")
